// Package demo holds the few lines that every example would otherwise repeat. Any error
// ends the program, which suits an example and not a service.
package demo

import (
	"cmp"
	"fmt"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

// URL is the broker's address: AMQP_URL, or a broker on this machine.
var URL = cmp.Or(os.Getenv("AMQP_URL"), "amqp://guest:guest@localhost:5672/")

// Check ends the program if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must returns value, or ends the program if err is not nil.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Connect opens a connection and a channel on it.
func Connect() (*amqp.Connection, *amqp.Channel) {
	conn := Must(amqp.Dial(URL))
	return conn, Must(conn.Channel())
}

// TemporaryQueue declares a queue that the broker names, that only this connection may
// use, and that goes when the connection does.
func TemporaryQueue(ch *amqp.Channel) string {
	return Must(ch.QueueDeclare("", false, false, true /* exclusive */, false, nil)).Name
}

// Send publishes a text.
func Send(ch *amqp.Channel, exchange, key, text string) {
	Check(ch.Publish(exchange, key, false, false, amqp.Publishing{Body: []byte(text)}))
}

// Drain empties a queue and prints each message after the label.
func Drain(ch *amqp.Channel, queue, label string) {
	for {
		message, ok, err := ch.Get(queue, true /* auto-ack */)
		Check(err)
		if !ok {
			return
		}
		fmt.Printf("%s got \"%s\"\n", label, message.Body)
	}
}
