// Confirms waits in three ways, from slowest to fastest, for the broker to say that
// persistent messages are on disk.
package main

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const (
	queue    = "example.confirms"
	messages = 500
)

func main() {
	report("one by one", func(ch *amqp.Channel) int { return inBatches(ch, 1) })
	report("in batches of 100", func(ch *amqp.Channel) int { return inBatches(ch, 100) })
	report("asynchronously", asynchronously)
}

func report(way string, publishAll func(*amqp.Channel) (confirmed int)) {
	conn, ch := demo.Connect()
	defer conn.Close()
	demo.Must(ch.QueueDeclare(queue, true /* durable */, false, false, false, nil))
	demo.Check(ch.Confirm(false))
	confirmed := publishAll(ch)
	queued := demo.Must(ch.QueueDelete(queue, false, false, false))
	fmt.Printf("%s: %d confirmed, %d queued\n", way, confirmed, queued)
}

func publish(ch *amqp.Channel) *amqp.DeferredConfirmation {
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("keep me")}
	return demo.Must(ch.PublishWithDeferredConfirm("", queue, false, false, message))
}

// inBatches stops after each batch until all of it is confirmed.
func inBatches(ch *amqp.Channel, size int) (confirmed int) {
	batch := make([]*amqp.DeferredConfirmation, size)
	for range messages / size {
		for i := range batch {
			batch[i] = publish(ch)
		}
		for _, confirmation := range batch {
			if confirmation.Wait() {
				confirmed++
			}
		}
	}
	return confirmed
}

// asynchronously never stops publishing: confirms are handled as they arrive.
func asynchronously(ch *amqp.Channel) (confirmed int) {
	confirmations := ch.NotifyPublish(make(chan amqp.Confirmation, messages))
	go func() {
		for range messages {
			publish(ch)
		}
	}()
	for range messages {
		if confirmation := <-confirmations; confirmation.Ack {
			confirmed++
		}
	}
	return confirmed
}
