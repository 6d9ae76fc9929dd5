//go:build soak

package soak

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	exchange  = "events"
	idleQueue = "idle"
	slowQueue = "slow"
	deadQueue = "dead"
)

// Every queue is bounded, so that growth is the broker's own.
var workQueues = map[string]amqp.Table{
	"plain":    {"x-max-length": 2000},
	"priority": {"x-max-length": 2000, "x-max-priority": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": deadQueue},
	"expiring": {"x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": deadQueue},
	"quorum":   {"x-max-length": 2000, "x-queue-type": "quorum", "x-delivery-limit": 2},
}

func declareTopology(ch *amqp.Channel) error {
	declare := func(name string, arguments amqp.Table) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	}
	err := errors.Join(
		ch.ExchangeDeclare(exchange, amqp.ExchangeTopic, true, false, false, false, nil),
		declare(idleQueue, nil),
		declare(deadQueue, amqp.Table{"x-max-length": 500}),
		declare(slowQueue, amqp.Table{"x-max-length": 500}), // its messages are spread over many segments
		ch.QueueBind(slowQueue, "*.0.#", exchange, false, nil),
		ch.Publish("", idleQueue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("idle")}),
	)
	for name, arguments := range workQueues {
		err = errors.Join(err, declare(name, arguments), ch.QueueBind(name, name+".#", exchange, false, nil))
	}
	return err
}

// A role runs until it is killed. Each is paced, to leave the machine usable.
var roles = map[string]func(*amqp.Connection, *amqp.Channel) error{
	"publisher":       func(_ *amqp.Connection, ch *amqp.Channel) error { return publish(ch, 20*time.Millisecond, 10, 2<<10) },
	"large publisher": func(_ *amqp.Connection, ch *amqp.Channel) error { return publish(ch, time.Second, 1, 600<<10) },
	"transactor":      transact,
	"consumer":        consume,
	"hoarder":         hoard,
	"caller":          call,
	"churner":         churn,
}

func play(role, url string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return roles[role](conn, ch)
}

func every(interval time.Duration, step func() error) (err error) {
	for tick := time.Tick(interval); err == nil; <-tick {
		err = step()
	}
	return err
}

func anyWorkQueue() (name string) {
	for name = range workQueues {
		break
	}
	return name
}

func send(ch *amqp.Channel, maxBodyBytes int) (*amqp.DeferredConfirmation, error) {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: rand.N[uint8](6), Body: make([]byte, rand.N(maxBodyBytes))}
	cryptorand.Read(m.Body)
	if rand.N(4) == 0 {
		m.DeliveryMode = amqp.Transient
	}
	if rand.N(10) == 0 {
		m.Expiration = "5000"
	}
	key := fmt.Sprintf("%s.%d.%d", anyWorkQueue(), rand.N(200), rand.Uint64())
	return ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
}

func publish(ch *amqp.Channel, interval time.Duration, burst, maxBodyBytes int) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	return every(interval, func() (err error) {
		var last *amqp.DeferredConfirmation
		for range burst {
			if last, err = send(ch, maxBodyBytes); err != nil {
				return err
			}
		}
		if !last.Wait() {
			return errors.New("a publish was not confirmed")
		}
		return nil
	})
}

func transact(_ *amqp.Connection, ch *amqp.Channel) error {
	if err := ch.Tx(); err != nil {
		return err
	}
	return every(20*time.Millisecond, func() error {
		if _, err := send(ch, 1<<10); err != nil {
			return err
		}
		d, found, err := ch.Get(deadQueue, false)
		if found {
			err = d.Ack(false)
		}
		switch rand.N(20) {
		case 0:
			return errors.Join(err, ch.TxRollback())
		case 1, 2:
			return errors.Join(err, ch.TxCommit())
		}
		return err
	})
}

func consume(_ *amqp.Connection, ch *amqp.Channel) error {
	if err := ch.Qos(50, 0, false); err != nil {
		return err
	}
	ended := make(chan error)
	for name := range workQueues {
		deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		go func() {
			var err error
			for d := range deliveries {
				if n := rand.N(20); n < 2 {
					err = d.Reject(n == 0)
				} else {
					err = d.Ack(false)
				}
			}
			ended <- errors.Join(errors.New("the deliveries stopped"), err)
		}()
	}
	return <-ended
}

// hoard takes deliveries without limit, and answers none.
func hoard(_ *amqp.Connection, ch *amqp.Channel) error {
	deliveries, err := ch.Consume(anyWorkQueue(), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for range deliveries {
	}
	return errors.New("the deliveries stopped")
}

func call(_ *amqp.Connection, ch *amqp.Channel) error {
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	if err != nil {
		return err
	}
	replies, err := ch.Consume(q.Name, "", true, false, false, false, nil)
	if err != nil {
		return err
	}
	return every(50*time.Millisecond, func() error {
		err := ch.Publish("", q.Name, false, false, amqp.Publishing{CorrelationId: cryptorand.Text()})
		<-replies
		return err
	})
}

// churn leaves behind queues, bindings and consumers that the broker must remove by itself.
func churn(conn *amqp.Connection, _ *amqp.Channel) error {
	return every(100*time.Millisecond, func() error {
		ch, err := conn.Channel()
		if err != nil {
			return err
		}
		name := cryptorand.Text()
		_, err = ch.QueueDeclare(name, rand.N(2) == 0, true, false, false, amqp.Table{"x-expires": 10_000})
		err = errors.Join(err, ch.QueueBind(name, fmt.Sprintf("*.%d.#", rand.N(200)), exchange, false, nil), ch.QueueBind(name, name+".*", exchange, false, nil))
		if err == nil && rand.N(2) == 0 {
			_, err = ch.Consume(name, "", false, false, false, false, nil)
		}
		return errors.Join(err, ch.Close())
	})
}
