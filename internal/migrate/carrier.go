package migrate

import (
	"errors"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"
)

// carrierExchange is a fanout exchange bound to nothing but the queue being filled. Through it a
// message keeps its routing key and CC header, and neither can lead it to any other queue.
const carrierExchange = "leveret.migrate"

// carrier publishes into one queue at the destination.
type carrier struct {
	queue
	channel *amqp.Channel
	returns chan amqp.Return
	closed  chan *amqp.Error
	// held is how many messages the queue had at the start.
	held int
}

func openCarrier(to *amqp.Connection, q queue) (*carrier, error) {
	channel, err := to.Channel()
	if err != nil {
		return nil, err
	}
	c := &carrier{
		queue:   q,
		channel: channel,
		returns: channel.NotifyReturn(make(chan amqp.Return, maxWindow)),
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
	}
	state, err := channel.QueueDeclarePassive(q.Name, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	c.held = state.Messages
	// Deleting the exchange drops its binding to the queue before.
	if err := channel.ExchangeDelete(carrierExchange, false, false); err != nil {
		return nil, err
	}
	// Being its own alternate keeps a policy from giving it one that would swallow what should be returned.
	if err := channel.ExchangeDeclare(carrierExchange, amqp.ExchangeFanout, false, false, false, false, amqp.Table{"alternate-exchange": carrierExchange}); err != nil {
		return nil, err
	}
	if err := channel.QueueBind(q.Name, "", carrierExchange, false, nil); err != nil {
		return nil, err
	}
	return c, channel.Confirm(false)
}

// carry publishes a batch, and returns how many messages from its start are safely in the queue.
func (c *carrier) carry(batch []amqp.Delivery) (stored int, err error) {
	confirms := make([]*amqp.DeferredConfirmation, 0, len(batch))
	for i := range batch {
		var confirm *amqp.DeferredConfirmation
		if confirm, err = c.publish(&batch[i]); err != nil {
			break
		}
		confirms = append(confirms, confirm)
	}
	for stored < len(confirms) && confirms[stored].Wait() {
		stored++
	}
	// A return comes before its confirm, and does not say which message it is.
	if len(c.returns) > 0 {
		return 0, errors.New("the queue is gone from the destination")
	}
	switch {
	case stored == len(batch):
		return stored, nil
	case c.channel.IsClosed():
		return stored, fmt.Errorf("at the destination: %w", closeReason(c.closed))
	case err != nil:
		return stored, fmt.Errorf("publishing: %w", err)
	}
	return stored, errors.New("the destination refused a message; the queue may be at its length limit")
}

func (c *carrier) publish(d *amqp.Delivery) (*amqp.DeferredConfirmation, error) {
	exchange := carrierExchange
	if _, copied := d.Headers["CC"]; d.Exchange == "" && d.RoutingKey == c.Name && !copied {
		exchange = ""
	}
	// These headers describe the delivery to this program, not the message.
	headers := d.Headers
	if c.isStream() {
		headers = maps.Clone(headers) // the bookmark still needs the offset
		delete(headers, streamOffset)
	} else if c.Type == "quorum" {
		delete(headers, "x-delivery-count")
		delete(headers, "x-acquired-count")
	}
	return c.channel.PublishWithDeferredConfirm(exchange, d.RoutingKey, true, false, amqp.Publishing{
		Headers:         headers,
		ContentType:     d.ContentType,
		ContentEncoding: d.ContentEncoding,
		DeliveryMode:    d.DeliveryMode,
		Priority:        d.Priority,
		CorrelationId:   d.CorrelationId,
		ReplyTo:         d.ReplyTo,
		Expiration:      d.Expiration,
		MessageId:       d.MessageId,
		Timestamp:       d.Timestamp,
		Type:            d.Type,
		UserId:          d.UserId,
		AppId:           d.AppId,
		Body:            d.Body,
	})
}

// closeReason waits for the notice of a channel that is closing.
func closeReason(closed <-chan *amqp.Error) error {
	if reason := <-closed; reason != nil {
		return reason
	}
	return amqp.ErrClosed
}
