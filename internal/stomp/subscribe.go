package stomp

import (
	"bytes"
	"crypto/rand"
	"errors"
	"math"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// A consumer's tag is one of these, and then the subscription's id or, without one, its destination.
const (
	namedPrefix   = "T_"
	unnamedPrefix = "Q_"
	maxIDBytes    = 1024
)

type subscriptions struct {
	byTag       map[string]*subscription
	replyQueues map[string]string          // by the destination that the client calls them
	channels    map[uint16]*broker.Channel // of those that are acknowledged
	lastNumber  uint16
	cancelled   []*subscription // by the broker, with their channels yet to close
	delivered   uint64
}

// subscription is a consumer. If it is acknowledged it has a channel to itself, so that an ACK
// covers only its own messages, and they go back when it ends.
type subscription struct {
	tag   string
	named bool
	topic []byte // if it is to one

	channel    *broker.Channel
	number     uint16
	cumulative bool
	// before is added to its delivery tags, so that no message's id is that of an earlier subscription's.
	before uint64
}

func (sub *subscription) acknowledged() bool { return sub.number != 0 }

func (sub *subscription) id() string { return sub.tag[len(namedPrefix):] }

func (sub *subscription) describe() string {
	if sub.named {
		return "id='" + sub.id() + "'"
	}
	return "destination='" + sub.id() + "'"
}

// subscription returns a blank of the one that a frame names.
func (f *frame) subscription() (*subscription, error) {
	switch id := f.text("id"); {
	case len(id) > maxIDBytes:
		return nil, passingf("Invalid id", "An 'id' has at most %d bytes", maxIDBytes)
	case strings.HasPrefix(id, tempPrefix):
		return nil, passingf("Invalid id", "%s 'id' may not start with %s\n", f.command, tempPrefix)
	case f.has("id"):
		return &subscription{tag: namedPrefix + id, named: true}, nil
	case f.durable():
		return nil, passingf("Missing Header", "Header 'id' is required for durable subscriptions")
	case f.has("destination"):
		return &subscription{tag: unnamedPrefix + f.text("destination")}, nil
	}
	return nil, passingf("Missing destination or id", "%s must include a 'destination' or 'id' header", f.command)
}

// subscribe sets the steps of a SUBSCRIBE.
func (s *Session) subscribe(f *frame) error {
	d, err := f.destination()
	if err != nil {
		return err
	}
	sub, err := f.subscription()
	if err != nil {
		return err
	}
	if s.byTag[sub.tag] != nil {
		return fatalf("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", sub.tag)
	}
	spec, prefetch, err := f.consumer(sub)
	if err != nil {
		return err
	}
	binds := d.kind == topicKind || d.kind == exchangeKind
	switch {
	case !binds:
		spec.Queue = string(d.key)
	case f.durable():
		spec.Queue = f.subscriptionQueue(d.key, sub.id())
	default:
		spec.Queue = f.subscriptionQueue(d.key, rand.Text())
	}
	if d.kind == topicKind {
		sub.topic = bytes.Clone(d.key)
	}
	queue, err := f.declaration(d.kind, spec.Queue)
	if err != nil {
		return err
	}
	declares := binds || d.kind == queueKind && !s.hasDeclared(d.key)
	binding := broker.BindingSpec{Source: string(d.exchange), RoutingKey: string(d.key)}
	sub.channel = s.main
	if !spec.NoAck {
		if err := s.openChannel(sub); err != nil {
			return err
		}
		s.steps.Add(func() error { return sub.channel.SetPrefetch(prefetch, false) })
	}

	var status broker.QueueStatus
	if declares {
		s.steps.Add(func() (err error) {
			if status, err = s.link.DeclareQueue(queue.QueueSpec, queue.exclusive); err != nil {
				return err
			}
			if spec.Queue = status.Name; !binds {
				s.noteDeclared(status.Name)
			}
			return nil
		})
	}
	// attempt is a step whose failure takes away a queue that was made for this subscription alone.
	attempt := func(step func() error) {
		var failure error
		s.steps.Add(func() error {
			if failure == nil {
				failure = step()
			}
			if errors.Is(failure, broker.ErrLater) {
				failure = nil
				return broker.ErrLater
			}
			if failure != nil && binds && status.Created {
				if _, err := s.link.DeleteQueue(status.Name, false, true); errors.Is(err, broker.ErrLater) {
					return err
				}
			}
			return failure
		})
	}
	if binds {
		attempt(func() error {
			binding.Destination = spec.Queue
			return s.link.Bind(binding)
		})
	}
	attempt(func() error { return s.consume(sub, spec) })
	return nil
}

func (s *Session) consume(sub *subscription, spec broker.ConsumerSpec) error {
	if _, err := sub.channel.Consume(spec); err != nil {
		return err
	}
	if s.byTag == nil {
		s.byTag = make(map[string]*subscription)
	}
	s.byTag[sub.tag], sub.before = sub, s.delivered
	return nil
}

func (s *Session) openChannel(sub *subscription) (err error) {
	if most := int(s.options.ChannelMax) - transactionChannel; len(s.channels) >= most {
		return refusal.New(refusal.NotAllowed, "channel-max allows a connection %d subscriptions that are acknowledged", max(most, 0))
	}
	for s.lastNumber <= transactionChannel || s.channels[s.lastNumber] != nil {
		s.lastNumber = s.lastNumber%s.options.ChannelMax + 1
	}
	if sub.channel, err = s.link.OpenChannel(s.lastNumber); err != nil {
		return err
	}
	if s.channels == nil {
		s.channels = make(map[uint16]*broker.Channel)
	}
	sub.number, s.channels[s.lastNumber] = s.lastNumber, sub.channel
	return nil
}

func (s *Session) closeChannel(sub *subscription) {
	sub.channel.Close()
	delete(s.channels, sub.number)
}

func (s *Session) closeCancelled() {
	for _, sub := range s.cancelled {
		s.closeChannel(sub)
	}
	s.cancelled = nil
}

// consumer reads how a SUBSCRIBE wants its messages.
func (f *frame) consumer(sub *subscription) (spec broker.ConsumerSpec, prefetch int, err error) {
	mode := f.textOr("ack", "auto")
	if mode != "auto" && mode != "client" && mode != "client-individual" {
		return spec, 0, fatalf("Invalid header", "'ack' must be auto, client or client-individual, not %.40q", mode)
	}
	spec.Tag, spec.NoAck, sub.cumulative = sub.tag, mode == "auto", mode == "client"
	for _, h := range f.headers {
		var n int64
		switch name := string(h.name); name {
		case "prefetch-count":
			n, err = number(name, h.value, 0, math.MaxUint16)
			prefetch = int(n)
		case "x-priority":
			n, err = number(name, h.value, math.MinInt32, math.MaxInt32)
			spec.Arguments = spec.Arguments.Append(name, proto.Int64(n))
		case "x-stream-offset":
			var offset proto.Value
			offset, err = streamOffset(h.value)
			spec.Arguments = spec.Arguments.Append(name, offset)
		case "x-stream-filter":
			var values proto.Array
			for value := range strings.SplitSeq(string(h.value), ",") {
				values = values.Append(proto.String(value))
			}
			spec.Arguments = spec.Arguments.Append(name, proto.ArrayValue(values))
		case "x-stream-match-unfiltered":
			spec.Arguments = spec.Arguments.Append(name, proto.Bool(f.flag(name, false)))
		}
		if err != nil {
			return spec, 0, err
		}
	}
	return spec, prefetch, nil
}

// streamOffset leaves it to the broker to refuse a word that it does not know.
func streamOffset(text []byte) (proto.Value, error) {
	unit, value, _ := bytes.Cut(text, []byte("="))
	if string(unit) != "offset" && string(unit) != "timestamp" {
		return proto.String(string(text)), nil
	}
	n, err := number("x-stream-offset", value, 0, math.MaxInt64)
	if string(unit) == "timestamp" {
		return proto.Timestamp(uint64(n)), err
	}
	return proto.Int64(n), err
}

func (s *Session) unsubscribe(f *frame) error {
	named, err := f.subscription()
	if err != nil {
		return err
	}
	sub := s.byTag[named.tag]
	if sub == nil {
		return passingf("No subscription found",
			"UNSUBSCRIBE must refer to an existing subscription.\nSubscription to %.300q not found.\n", named.describe())
	}
	if sub.acknowledged() {
		s.closeChannel(sub)
	} else if err := s.main.Cancel(sub.tag); err != nil {
		return err
	}
	delete(s.byTag, sub.tag)
	if sub.topic != nil && f.durable() {
		queue := f.subscriptionQueue(sub.topic, sub.id())
		s.steps.Add(func() error {
			_, err := s.link.DeleteQueue(queue, false, false)
			return err
		})
	}
	return nil
}

// replyQueue returns the queue that stands behind a /temp-queue/ destination. The first use makes it, and subscribes to it.
func (s *Session) replyQueue(destination string) (string, error) {
	name := s.replyQueues[destination]
	if name == "" || s.vhost.Queue(name) == nil {
		status, err := s.link.DeclareQueue(broker.QueueSpec{AutoDelete: true}, true)
		if err != nil {
			return "", err
		}
		if s.replyQueues == nil {
			s.replyQueues = make(map[string]string)
		}
		name, s.replyQueues[destination] = status.Name, status.Name
	}
	tag := namedPrefix + destination
	if s.byTag[tag] != nil {
		return name, nil
	}
	return name, s.consume(&subscription{tag: tag, named: true, channel: s.main}, broker.ConsumerSpec{Queue: name, Tag: tag, NoAck: true})
}
