package leveret_test

import (
	"fmt"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func openChannel(url string) *amqp.Channel {
	conn, err := amqp.Dial(url)
	check(err)
	ch, err := conn.Channel()
	check(err)
	return ch
}

// The zero Config is a broker on a free port, in a temporary directory that Close removes.
func Example() {
	server, err := leveret.Start(leveret.Config{})
	check(err)
	defer server.Close()

	ch := openChannel(server.URL())
	_, err = ch.QueueDeclare("greetings", true, false, false, false, nil)
	check(err)
	check(ch.Publish("", "greetings", false, false, amqp.Publishing{Body: []byte("hello")}))
	message, _, err := ch.Get("greetings", true)
	check(err)
	fmt.Println(string(message.Body))
	// Output: hello
}

// With a DataDir, a second broker finds what the first one stored.
func ExampleStart_restart() {
	dir, err := os.MkdirTemp("", "orders")
	check(err)
	defer os.RemoveAll(dir)

	server, err := leveret.Start(leveret.Config{DataDir: dir})
	check(err)
	ch := openChannel(server.URL())
	_, err = ch.QueueDeclare("orders", true, false, false, false, nil)
	check(err)
	check(ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", "orders", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
	check(err)
	fmt.Println("confirmed:", confirm.Wait())
	check(server.Close())

	server, err = leveret.Start(leveret.Config{DataDir: dir})
	check(err)
	defer server.Close()
	queue, err := openChannel(server.URL()).QueueDeclarePassive("orders", true, false, false, false, nil)
	check(err)
	fmt.Println("messages:", queue.Messages)
	// Output:
	// confirmed: true
	// messages: 1
}
