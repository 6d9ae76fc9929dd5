// Package ctl_test drives the built leveretctl against the built broker.
package ctl_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

var (
	must     = ctltest.Must
	contains = ctltest.Contains
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func start(t *testing.T) (*brokertest.Broker, ctltest.Ctl) {
	t.Helper()
	t.Parallel()
	b := brokertest.Start(t)
	return b, ctltest.Local(t, b)
}

func connects(b *brokertest.Broker, user, password, vhost string) bool {
	login := &amqp.PlainAuth{Username: user, Password: password}
	conn, err := amqp.DialConfig("amqp://"+b.AMQPAddr, amqp.Config{Vhost: vhost, SASL: []amqp.Authentication{login}})
	return err == nil && conn.Close() == nil
}

// fill declares a queue and publishes a message for each body.
func fill(t *testing.T, ch *amqp.Channel, queue string, arguments amqp.Table, bodies ...string) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	must(t, err)
	must(t, ch.Confirm(false))
	for _, body := range bodies {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"word": body}})
		must(t, err)
		if !confirm.Wait() {
			t.Fatalf("%q was refused", body)
		}
	}
}
