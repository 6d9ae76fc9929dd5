// Fanout gives every bound queue a copy of each message, whatever its routing key.
package main

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const exchange = "example.fanout"

func main() {
	conn, ch := demo.Connect()
	defer conn.Close()
	demo.Check(ch.ExchangeDeclare(exchange, amqp.ExchangeFanout, false, true /* auto-delete */, false, false, nil))
	screen, file := demo.TemporaryQueue(ch), demo.TemporaryQueue(ch)

	// An exchange stores nothing, so this one is dropped.
	demo.Send(ch, exchange, "", "sent with no queue bound")

	demo.Check(ch.QueueBind(screen, "", exchange, false, nil))
	demo.Send(ch, exchange, "", "sent with one queue bound")

	demo.Check(ch.QueueBind(file, "", exchange, false, nil))
	demo.Send(ch, exchange, "ignored", "sent with two queues bound")

	demo.Drain(ch, screen, "screen")
	demo.Drain(ch, file, "file")
}
