// Headers routes by a message's headers: a binding asks for all of its pairs, or for any.
package main

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const exchange = "example.headers"

func main() {
	conn, ch := demo.Connect()
	defer conn.Close()
	demo.Check(ch.ExchangeDeclare(exchange, amqp.ExchangeHeaders, false, true /* auto-delete */, false, false, nil))

	subscribe := func(match string) string {
		queue := demo.TemporaryQueue(ch)
		demo.Check(ch.QueueBind(queue, "", exchange, false, amqp.Table{"x-match": match, "format": "pdf", "type": "report"}))
		return queue
	}
	matchAll, matchAny := subscribe("all"), subscribe("any")

	send := func(text string, headers amqp.Table) {
		demo.Check(ch.Publish(exchange, "", false, false, amqp.Publishing{Headers: headers, Body: []byte(text)}))
	}
	send("pdf report", amqp.Table{"format": "pdf", "type": "report", "pages": 12})
	send("pdf invoice", amqp.Table{"format": "pdf", "type": "invoice"})
	send("report", amqp.Table{"type": "report"})
	send("csv invoice", amqp.Table{"format": "csv", "type": "invoice"})
	send("no headers", nil)

	demo.Drain(ch, matchAll, "all")
	demo.Drain(ch, matchAny, "any")
}
