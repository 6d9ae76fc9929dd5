// Hello sends one message from a producer to a consumer through a named queue.
package main

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const queue = "example.hello"

func main() {
	produce()
	consume()
}

func produce() {
	conn := demo.Must(amqp.Dial(demo.URL))
	defer conn.Close()
	ch := demo.Must(conn.Channel())
	demo.Must(ch.QueueDeclare(queue, true /* durable */, false, false, false, nil))

	// The default exchange, "", routes to the queue that the routing key names.
	message := amqp.Publishing{ContentType: "text/plain", Body: []byte("Hello, world!")}
	demo.Check(ch.Publish("", queue, false, false, message))
	fmt.Printf("sent %q\n", message.Body)
}

func consume() {
	conn := demo.Must(amqp.Dial(demo.URL))
	defer conn.Close()
	ch := demo.Must(conn.Channel())

	message := <-demo.Must(ch.Consume(queue, "", true /* auto-ack */, false, false, false, nil))
	fmt.Printf("received %q as %s\n", message.Body, message.ContentType)
	demo.Must(ch.QueueDelete(queue, false, false, false))
}
