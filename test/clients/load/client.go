package main

import (
	"errors"
	"fmt"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

// goClient is one process of the load, with amqp091-go.
type goClient struct {
	Queue string `arg:""`
}

const (
	prefetch        = 1000
	batch           = 500
	maxUndelivered  = 5000
	deliveriesAMark = 100
)

func (c *goClient) Run() error {
	consumer, err := openChannel(os.Getenv("AMQP_URL"))
	if err != nil {
		return err
	}
	if err := consumer.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := consumer.Consume(c.Queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	undelivered, failed := make(chan struct{}, maxUndelivered/batch), make(chan error)
	go func() { failed <- consume(deliveries, undelivered) }()
	go func() { failed <- c.publish(undelivered) }()
	return <-failed
}

func consume(deliveries <-chan amqp.Delivery, undelivered <-chan struct{}) error {
	for d := range deliveries {
		if err := d.Ack(false); err != nil {
			return err
		}
		if d.DeliveryTag%deliveriesAMark == 0 {
			fmt.Print(".")
		}
		if d.DeliveryTag%batch == 0 {
			<-undelivered
		}
	}
	return errors.New("the broker ended the consumer")
}

func (c *goClient) publish(undelivered chan<- struct{}) error {
	publisher, err := openChannel(os.Getenv("AMQP_URL"))
	if err != nil {
		return err
	}
	if err := publisher.Confirm(false); err != nil {
		return err
	}
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, batch))
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 256)}
	for {
		undelivered <- struct{}{}
		for range batch {
			if err := publisher.Publish("", c.Queue, false, false, message); err != nil {
				return err
			}
		}
		for range batch {
			if confirm := <-confirms; !confirm.Ack {
				return errors.New("the broker did not confirm a message")
			}
		}
	}
}

// openChannel opens a connection of its own, which lasts as long as the process.
func openChannel(url string) (*amqp.Channel, error) {
	connection, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	return connection.Channel()
}
