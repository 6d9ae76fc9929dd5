package federation

import (
	"bytes"
	"context"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

const visitCount = "visit-count"

// lowPriority puts a link behind the upstream's own consumers. It also keeps the link from counting as demand
// there, so that no message goes round queues that federate each other.
var lowPriority = proto.Table(nil).Append("x-priority", proto.Int64(-1))

// queueLink consumes from the upstream's queue while this one's consumers have nothing to do.
type queueLink struct {
	*link
	spec      broker.QueueSpec // of the upstream's queue, should it be missing
	name      []byte           // of this one
	consuming bool
}

func newQueueLink(l *link) *queueLink {
	info := l.plan.queue.Info()
	spec := broker.QueueSpec{Name: l.key.upstreamName, Durable: info.Durable, AutoDelete: info.AutoDelete, Arguments: l.plan.queue.Arguments()}
	return &queueLink{link: l, spec: spec, name: []byte(l.key.name)}
}

func (q *queueLink) PrepareSource(ctx context.Context, l relay.Link) error {
	q.consuming = false
	_, _, err := relay.EnsureQueue(ctx, l, q.spec, false)
	return err
}

func (q *queueLink) Tend(ctx context.Context) error {
	switch wanted := q.plan.queue.HasDemand(); {
	case wanted && !q.consuming:
		q.consuming = true
		from := &q.relay.From
		return from.Consume(ctx, broker.ConsumerSpec{Queue: q.spec.Name, Tag: q.tag(), Arguments: lowPriority}, q.plan.prefetch.At(from.Address))
	case !wanted && q.consuming && !q.spec.AutoDelete: // an auto-delete queue would go with its consumer, and its messages too
		q.consuming = false
		return q.relay.From.Cancel(ctx, q.tag())
	}
	return nil
}

func (q *queueLink) Address(m *amqpclient.Message, p *amqpclient.Publication) (err error) {
	p.Exchange, p.RoutingKey, p.Mandatory = nil, q.name, true
	p.Properties, err = relay.EditProperties(m.Properties, func(fields *proto.PropertyFields) {
		var visits int64
		headers := fields.Headers.Without(message.OriginHeader) // the default exchange would act on it
		if path, travelled := field.Get(headers, message.ReceivedFromHeader).Array(); travelled {
			path, visits = q.withoutVisit(path)
			headers = headers.With(message.ReceivedFromHeader, proto.ArrayValue(path))
		} else {
			headers = headers.With("x-original-exchange", proto.String(string(m.Exchange))).
				With("x-original-routing-key", proto.String(string(m.RoutingKey)))
		}
		if copies, given := headers.Get("CC"); given { // the upstream has made them
			headers = headers.Without("CC").With("x-original-cc", copies)
		}
		fields.Headers = headers
		q.stamp(fields, m, proto.Table(nil).Append(visitCount, proto.Int64(visits+1)))
	})
	return err
}

// withoutVisit takes this link's entry out of a message's path, and returns its count. A path so has one entry for each link.
func (q *queueLink) withoutVisit(path proto.Array) (rest proto.Array, visits int64) {
	same := func(entry proto.Table, key string) bool {
		return bytes.Equal(field.Get(entry, key).Data, field.Get(q.origin, key).Data)
	}
	for value := range path.All() {
		if entry, _ := value.Table(); same(entry, "uri") && same(entry, typeQueue) {
			visits = field.Int(entry, visitCount)
		} else {
			rest = rest.Append(value)
		}
	}
	return rest, visits
}
