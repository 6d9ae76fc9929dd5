// Topic routes by patterns over the dotted words of the routing key: * stands for exactly
// one word and # for any number.
package main

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const exchange = "example.topic"

func main() {
	conn, ch := demo.Connect()
	defer conn.Close()
	demo.Check(ch.ExchangeDeclare(exchange, amqp.ExchangeTopic, false, true /* auto-delete */, false, false, nil))

	first, second := demo.TemporaryQueue(ch), demo.TemporaryQueue(ch)
	demo.Check(ch.QueueBind(first, "*.a.*", exchange, false, nil))
	demo.Check(ch.QueueBind(second, "*.*.b", exchange, false, nil))
	demo.Check(ch.QueueBind(second, "c.#", exchange, false, nil))

	for _, key := range []string{
		"x.a.y",   // first
		"x.a.b",   // both
		"c.x.b",   // second, once, though both of its patterns match
		"c",       // second: # matches no words
		"c.x.y.z", // or many
		".a.",     // first: an empty word is a word
		"..b",     // second, likewise
		"x.a",     // neither: too few words
		"x.a.y.b", // neither: too many
		"",        // neither
	} {
		demo.Send(ch, exchange, key, key)
	}
	demo.Drain(ch, first, "*.a.*")
	demo.Drain(ch, second, "*.*.b or c.#")
}
