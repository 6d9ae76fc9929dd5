package relay

import (
	"cmp"
	"context"
	"errors"

	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
)

// local is an end in this broker. It is an ordinary client, so the broker holds it to its user's permissions.
type local struct {
	broker  *broker.Broker
	client  *front.Local
	channel *broker.Channel
	events  amqpclient.Events
	paused  bool
	editor  message.Editor

	// What the broker has not taken yet.
	unpublished []amqpclient.Publication
	unacked     uint64
}

func connectLocal(b *broker.Broker, identity broker.Identity, wake amqpclient.Signal) (End, error) {
	l := &local{broker: b}
	var err error
	if l.client, err = front.Connect(b, identity, l, wake); err != nil {
		b.RecordRefusal(identity.Actor(), identity.VHost, err)
		return nil, asAMQPError(err)
	}
	err = l.client.Turn(func() (err error) {
		l.channel, err = l.client.OpenChannel(amqpclient.Channel)
		return err
	})
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// asAMQPError makes a refusal read as it would from another broker.
func asAMQPError(err error) error {
	if err == nil {
		return nil
	}
	return amqp091.Reply(err)
}

func (l *local) do(ctx context.Context, operation func() error) error {
	return l.refused(l.client.Do(ctx, operation))
}

func (l *local) refused(err error) error {
	l.client.RecordRefusal(err)
	return asAMQPError(err)
}

func (l *local) ClusterName() string { return l.broker.ClusterName() }

func (l *local) FindQueue(ctx context.Context, name string) (QueueCounts, error) {
	var status broker.QueueStatus
	err := l.do(ctx, func() (err error) {
		status, err = l.client.FindQueue(name)
		return err
	})
	return QueueCounts{status.Messages, status.Consumers}, err
}

func (l *local) DeclareQueue(ctx context.Context, spec broker.QueueSpec) (string, error) {
	var status broker.QueueStatus
	err := l.do(ctx, func() (err error) {
		status, err = l.client.DeclareQueue(spec, spec.Name == "")
		return err
	})
	return status.Name, err
}

func (l *local) DeleteQueue(ctx context.Context, name string) error {
	return l.do(ctx, func() error {
		_, err := l.client.DeleteQueue(name, false, false)
		return err
	})
}

func (l *local) FindExchange(ctx context.Context, name string) error {
	return l.do(ctx, func() error { return l.client.FindExchange(name) })
}

func (l *local) DeclareExchange(ctx context.Context, spec broker.ExchangeSpec) error {
	return l.do(ctx, func() error {
		_, err := l.client.DeclareExchange(spec)
		return err
	})
}

func (l *local) DeleteExchange(ctx context.Context, name string) error {
	return l.do(ctx, func() error { return l.client.DeleteExchange(name, false) })
}

func (l *local) Bind(ctx context.Context, specs ...broker.BindingSpec) error {
	return l.do(ctx, func() error {
		for ; len(specs) > 0; specs = specs[1:] { // a later turn goes on where this one stops
			if err := l.client.Bind(specs[0]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *local) Unbind(ctx context.Context, spec broker.BindingSpec) error {
	return l.do(ctx, func() error { return l.client.Unbind(spec) })
}

func (l *local) Consume(ctx context.Context, spec broker.ConsumerSpec, prefetch int) error {
	l.paused = true // until the next poll
	return l.do(ctx, func() error {
		if err := l.channel.SetPrefetch(prefetch, false); err != nil {
			return err
		}
		_, err := l.channel.Consume(spec)
		return err
	})
}

func (l *local) Cancel(ctx context.Context, tag string) error {
	return l.do(ctx, func() error { return l.channel.Cancel(tag) })
}

func (l *local) selectConfirms(ctx context.Context) error { return l.do(ctx, l.channel.SelectConfirms) }

func (l *local) Poll(wantMessages bool) (events amqpclient.Events, recheck bool) {
	if reason := l.client.Kicked(); reason != nil {
		l.events.Fail(asAMQPError(reason))
	}
	l.paused = !wantMessages
	l.turn()
	return l.events.Take(wantMessages), wantMessages && l.client.Backlogged()
}

func (l *local) publish(batch []amqpclient.Publication) {
	l.unpublished = append(l.unpublished, batch...)
	l.turn()
	l.client.Wake() // for a poll of what the turn has brought
}

func (l *local) AckUpTo(tag uint64) {
	l.unacked = tag
	l.turn()
	l.client.Wake()
}

// turn gives the broker as much as it will take. It wakes the relay for the rest.
func (l *local) turn() {
	err := l.client.Turn(func() error {
		l.events.Blocked = cmp.Or(l.client.HeldBack(), l.broker.Blocked())
		if l.unacked != 0 {
			if err := l.channel.Answer(l.unacked, true, broker.Ack); err != nil {
				return err
			}
			l.unacked = 0
		}
		for len(l.unpublished) > 0 && l.events.Err == nil {
			if err := l.publishOne(&l.unpublished[0]); err != nil {
				return err
			}
			l.unpublished = l.unpublished[1:]
		}
		l.unpublished = nil
		return nil
	})
	if !errors.Is(err, broker.ErrLater) && l.events.Err == nil {
		l.events.Fail(l.refused(err))
	}
}

func (l *local) publishOne(p *amqpclient.Publication) error {
	if p.Original != nil {
		return l.channel.PublishAMQP10(p.Exchange, p.RoutingKey, p.Original, p.Mandatory)
	}
	return l.channel.Publish(&broker.Publication{Exchange: p.Exchange, RoutingKey: p.RoutingKey, Properties: p.Properties, Body: p.Body, Mandatory: p.Mandatory})
}

func (l *local) Close() {
	if l.unacked != 0 { // or its messages would be moved again
		_ = l.client.Do(context.Background(), func() error { return l.channel.Answer(l.unacked, true, broker.Ack) })
	}
	l.client.Close()
}

// Full implements broker.Output, as do the methods below.
func (l *local) Full() bool { return l.paused || l.events.Full() }

func (l *local) Deliver(d *broker.Delivery) {
	m := l.copyMessage(d)
	m.Original = message.CopyAMQP10(d.Message)
	l.events.AddMessage(m)
}

func (l *local) Return(d *broker.Delivery) {
	l.events.AddAnswer(amqpclient.Answer{Returned: l.copyMessage(d)})
}

func (l *local) Confirm(c broker.Confirm) {
	l.events.AddAnswer(amqpclient.Answer{Tag: c.Tag, Multiple: c.Multiple, Refused: c.Refused})
}

func (l *local) Cancelled(uint16, string) { l.events.Fail(amqpclient.ErrCancelled) }

// copyMessage converts a return as it does a delivery, since the two are matched by their bodies.
func (l *local) copyMessage(d *broker.Delivery) *amqpclient.Message {
	converted := *d.Message
	l.editor.Reset()
	l.editor.To091(&converted)
	m := l.events.NewMessage(d.Tag, d.Exchange, d.RoutingKey, converted.Properties, len(converted.Body))
	m.Body, m.Redelivered = append(m.Body, converted.Body...), d.Redelivered
	return m
}
