package api

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret"
)

func TestPublishingAndClosingDoesNotEscapeTheDiskAlarm(t *testing.T) {
	t.Parallel()
	const bodyBytes, fit = 100_000, 168 // into what closing clients may add
	n := startWith(t, leveret.Config{DiskReserve: 1 << 60})
	n.want(201, "PUT /api/queues/%2F/q", `{}`)
	send := func() *amqp.Connection {
		connection, err := amqp.Dial("amqp://" + n.amqp)
		must(t, err)
		ch, err := connection.Channel()
		must(t, err)
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: make([]byte, bodyBytes)}))
		return connection
	}
	for range fit {
		must(t, send().Close())
	}
	go send().Close() //nolint:errcheck // it waits until the broker stops
	n.comesToShow("/api/connections?columns=state", `[{"state":"blocked"}]`)
	n.shows("/api/queues?columns=messages", `[{"messages":168}]`)
}
