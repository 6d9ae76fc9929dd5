// Direct routes by the exact routing key. A queue may have several keys, and a key
// several queues.
package main

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const exchange = "example.direct"

func main() {
	conn, ch := demo.Connect()
	defer conn.Close()
	demo.Check(ch.ExchangeDeclare(exchange, amqp.ExchangeDirect, false, true /* auto-delete */, false, false, nil))

	pager, journal := demo.TemporaryQueue(ch), demo.TemporaryQueue(ch)
	demo.Check(ch.QueueBind(pager, "error", exchange, false, nil))
	for _, key := range []string{"info", "warning", "error"} {
		demo.Check(ch.QueueBind(journal, key, exchange, false, nil))
	}

	for _, key := range []string{"debug", "info", "warning", "error"} {
		demo.Send(ch, exchange, key, key)
	}
	demo.Drain(ch, pager, "pager")
	demo.Drain(ch, journal, "journal")
}
