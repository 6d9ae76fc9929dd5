// Workqueue shares tasks among workers: in turn, then by who is free, and takes back the
// task of a worker that dies.
package main

import (
	"fmt"
	"net"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/examples/internal/demo"
)

const queue = "example.tasks"

func main() {
	conn, ch := demo.Connect()
	defer conn.Close()
	for _, dispatch := range []func(*amqp.Channel){roundRobin, fairDispatch} {
		demo.Must(ch.QueueDeclare(queue, true /* durable */, false, false, false, nil))
		dispatch(ch)
		demo.Must(ch.QueueDelete(queue, false, false, false))
	}
}

func roundRobin(ch *amqp.Channel) {
	fmt.Println("without prefetch, workers take turns")
	a, b := hire("a", 0), hire("b", 0)
	submit(ch, 6)
	for _, w := range []worker{a, b} {
		for range 3 {
			demo.Check(w.take().Ack(false))
		}
		demo.Check(w.conn.Close())
	}
}

func fairDispatch(ch *amqp.Channel) {
	fmt.Println("with prefetch 1, a busy worker is passed over")
	slow, fast := hire("slow", 1), hire("fast", 1)
	submit(ch, 5)
	slow.take() // and never finishes
	for range 4 {
		demo.Check(fast.take().Ack(false))
	}

	fmt.Println("slow dies without acking")
	demo.Check(slow.socket.Close())
	demo.Check(fast.take().Ack(false))
	demo.Check(fast.conn.Close())
}

func submit(ch *amqp.Channel, tasks int) {
	for n := range tasks {
		demo.Send(ch, "", queue, fmt.Sprint("task ", n+1))
	}
}

type worker struct {
	name   string
	conn   *amqp.Connection
	socket net.Conn // kept so that the worker can vanish as a crashed process does
	tasks  <-chan amqp.Delivery
}

// hire starts a worker that is sent at most prefetch unacked tasks; 0 means no limit.
func hire(name string, prefetch int) worker {
	w := worker{name: name}
	dial := func(network, addr string) (socket net.Conn, err error) {
		w.socket, err = net.Dial(network, addr)
		return w.socket, err
	}
	w.conn = demo.Must(amqp.DialConfig(demo.URL, amqp.Config{Dial: dial}))
	ch := demo.Must(w.conn.Channel())
	demo.Check(ch.Qos(prefetch, 0, false))
	w.tasks = demo.Must(ch.Consume(queue, "", false /* ack by hand */, false, false, false, nil))
	return w
}

func (w worker) take() amqp.Delivery {
	task := <-w.tasks
	note := ""
	if task.Redelivered {
		note = " (redelivered)"
	}
	fmt.Printf("%s got %q%s\n", w.name, task.Body, note)
	return task
}
