// RPC calls a server through a queue. Replies come to an exclusive callback queue, and a
// correlation id says which call each one answers.
package main

import (
	"bytes"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const queue = "example.rpc"

func main() {
	server, serverCh := demo.Connect()
	defer server.Close()
	demo.Must(serverCh.QueueDeclare(queue, true, true /* auto-delete */, false, false, nil))
	go serve(serverCh, demo.Must(serverCh.Consume(queue, "", true, false, false, false, nil)))

	client, ch := demo.Connect()
	defer client.Close()
	callback := demo.TemporaryQueue(ch)
	replies := demo.Must(ch.Consume(callback, "", true, false, false, false, nil))

	calls := map[string]string{}
	for n, word := range []string{"hare", "rabbit", "leveret"} {
		id := fmt.Sprint("call-", n+1)
		calls[id] = word
		demo.Check(ch.Publish("", queue, false, false, amqp.Publishing{ReplyTo: callback, CorrelationId: id, Body: []byte(word)}))
	}
	for range calls {
		reply := <-replies
		fmt.Printf("%s: upper(%s) = %s\n", reply.CorrelationId, calls[reply.CorrelationId], reply.Body)
	}

	// Anyone may publish to the callback queue, but only its owner may read it.
	_, _, err := demo.Must(server.Channel()).Get(callback, true)
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		fmt.Println("another connection reading the callback queue is refused with", refusal.Code)
	}
}

func serve(ch *amqp.Channel, requests <-chan amqp.Delivery) {
	for request := range requests {
		reply := amqp.Publishing{CorrelationId: request.CorrelationId, Body: bytes.ToUpper(request.Body)}
		demo.Check(ch.Publish("", request.ReplyTo, false, false, reply))
	}
}
