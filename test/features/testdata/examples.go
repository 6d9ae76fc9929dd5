// This is what the examples in docs/features.md and docs/streams.md take as given. The test appends
// them, and runs one with its title and the broker's HTTP address as arguments.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	examples = map[string]func(){}
	ch       = must(must(amqp.Dial(os.Getenv("AMQP_URL"))).Channel())
)

func main() { examples[os.Args[1]]() }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func declare(queue string, arguments amqp.Table) {
	must(ch.QueueDeclare(queue, true, false, false, false, arguments))
}

// publish returns when the broker has the message, so that a request over HTTP finds it.
func publish(exchange, key, body string, headers amqp.Table) {
	must(0, ch.Confirm(false))
	m := amqp.Publishing{Body: []byte(body), Headers: headers, DeliveryMode: amqp.Persistent}
	must(ch.PublishWithDeferredConfirm(exchange, key, false, false, m)).Wait()
}

func consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	return must(ch.Consume(queue, "", false, false, false, false, arguments))
}

func drain(queue string) (bodies []string) {
	for {
		d, ok, err := ch.Get(queue, true)
		if !must(ok, err) {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

func api(method, path, body string) (answer map[string]any) {
	request := must(http.NewRequest(method, os.Args[2]+path, strings.NewReader(body)))
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(request))
	data := must(io.ReadAll(response.Body))
	if response.StatusCode >= http.StatusMultipleChoices {
		fmt.Println(response.Status, string(data))
	} else if len(data) > 0 {
		must(0, json.Unmarshal(data, &answer))
	}
	return answer
}
