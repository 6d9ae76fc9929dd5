package migrate

import (
	"errors"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// deliveryHeaders describe the delivery to this program, not the message.
var deliveryHeaders = map[policy.QueueType][]string{
	policy.Quorum: {"x-delivery-count", "x-acquired-count"},
	policy.Stream: {amqpclient.StreamOffset},
}

// carrier publishes into one queue at the destination.
type carrier struct {
	*run
	to    *amqpclient.Conn
	queue []byte
	// unwanted are the headers to take off.
	unwanted  []string
	published uint64
	blocked   string
}

func openCarrier(r *run, to *amqpclient.Conn, q queue) (*carrier, error) {
	c := &carrier{run: r, to: to, queue: []byte(q.Name), unwanted: deliveryHeaders[q.kind()]}
	return c, to.Call(r.ctx, &proto.ConfirmSelect{}, &proto.ConfirmSelectOk{})
}

// carry publishes a batch, and returns how many messages from its start are safely in the queue.
func (c *carrier) carry(batch []*amqpclient.Message) (stored int, err error) {
	publications := make([]amqpclient.Publication, len(batch))
	for i, m := range batch {
		if publications[i], err = c.publication(m); err != nil {
			return 0, c.source.blame(err)
		}
	}
	c.to.Publish(publications...)
	confirmed := confirms{first: c.published + 1, answered: make([]bool, len(batch)), refused: len(batch)}
	c.published += uint64(len(batch))
	for {
		events := c.to.Poll(true)
		for _, answer := range events.Answers {
			// A return comes before its confirm, and does not say which message it is.
			if answer.Returned != nil {
				return confirmed.stored(), errors.New("the queue is gone from the destination")
			}
			confirmed.add(answer)
		}
		switch stored := confirmed.stored(); {
		case stored == len(batch):
			return stored, nil
		case stored == confirmed.refused:
			return stored, errors.New("the destination refused a message; the queue may be at its length limit")
		case events.Err != nil:
			return stored, c.destination.blame(events.Err)
		}
		if events.Blocked != "" && c.blocked == "" {
			c.Notice("Waiting: the destination has blocked publishers: " + events.Blocked)
		}
		c.blocked = events.Blocked
		<-c.to.Ready()
	}
}

// publication addresses a message straight to the queue. Its origin header makes Leveret store it with the
// exchange and routing key that it had, and follow no CC header.
func (c *carrier) publication(m *amqpclient.Message) (amqpclient.Publication, error) {
	origin := proto.Table(nil).Append("exchange", proto.String(string(m.Exchange))).Append("routing-key", proto.String(string(m.RoutingKey)))
	properties, err := relay.EditProperties(m.Properties, func(p *proto.PropertyFields) {
		p.Headers = p.Headers.Without(c.unwanted...).With(message.OriginHeader, proto.TableValue(origin))
	})
	return amqpclient.Publication{RoutingKey: c.queue, Properties: properties, Body: m.Body, Mandatory: true}, err
}

// confirms follows the answers to one batch, which may come in any order.
type confirms struct {
	first    uint64 // the number of the batch's first publish
	answered []bool
	// prefix is how many from the start are answered, and refused is the index of the first nack, or the batch's length.
	prefix, refused int
}

func (c *confirms) add(answer amqpclient.Answer) {
	last := min(int(answer.Tag-c.first), len(c.answered)-1)
	start := last
	if answer.Multiple {
		start = c.prefix
	}
	for i := max(start, 0); i <= last; i++ {
		if answer.Refused && !c.answered[i] {
			c.refused = min(c.refused, i)
		}
		c.answered[i] = true
	}
	for c.prefix < len(c.answered) && c.answered[c.prefix] {
		c.prefix++
	}
}

func (c *confirms) stored() int { return min(c.prefix, c.refused) }
