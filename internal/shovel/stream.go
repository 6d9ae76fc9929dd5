package shovel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// saveInterval is how often a position that moves is saved. A crash repeats what was moved since.
const saveInterval = time.Second

var errStreamReplaced = errors.New("the stream is not the one that was read before, so it is read from its start")

// streamPosition is where a shovel is in its source, should that be a stream. A stream does not remember that
// for its consumers, and AMQP does not tell whether a queue is one, or which offset comes next.
type streamPosition struct {
	// Last is the last message that was moved or, before any was, the first that was delivered.
	Last *streamMark `json:"last,omitempty"`
	// Since is when the shovel first consumed. It stands in for Last until there is a delivery.
	Since time.Time `json:"since,omitzero"`
	// FromStart says that the queue has been made anew, so nothing in it has been moved.
	FromStart bool `json:"from_start,omitempty"`
	// NoStream says that the queue has shown itself to be of another type.
	NoStream bool `json:"no_stream,omitempty"`
}

// streamMark identifies a message. Its checksum tells it from one at that offset in another stream of the same name.
type streamMark struct {
	Offset   int64  `json:"offset"`
	Checksum uint32 `json:"checksum"`
	Moved    bool   `json:"moved"`
}

// markOf returns nil for a message that is not from a stream.
func markOf(m *amqpclient.Message) *streamMark {
	var properties proto.Properties
	if properties.Parse(m.Properties) != nil {
		return nil
	}
	offset, ok := amqpclient.Offset(&properties)
	if !ok {
		return nil
	}
	identity := fmt.Appendf(nil, "%q %d", properties.MessageID(), properties.Timestamp())
	return &streamMark{Offset: offset, Checksum: crc32.Update(crc32.ChecksumIEEE(identity), crc32.IEEETable, m.Body)}
}

func (p *streamPosition) startOver() {
	p.Last, p.FromStart = nil, !p.Since.IsZero()
}

// start returns the x-stream-offset that takes the place of the configured one, if any should.
func (p *streamPosition) start(configured proto.Value) (proto.Value, bool) {
	text, _ := configured.Text()
	_, isOffset := configured.Int()
	switch {
	case p.NoStream:
		return proto.Value{}, false
	case p.Last != nil:
		return proto.Int64(p.Last.Offset), true
	case p.FromStart:
		return proto.String("first"), true
	case p.Since.IsZero() || isOffset || text == "first":
		return proto.Value{}, false
	}
	// An age, unlike a time, does not depend on the two clocks agreeing. It is rounded up, with time for the request to arrive.
	return proto.String(fmt.Sprintf("%ds", max(time.Since(p.Since), 0)/time.Second+2)), true
}

// streamReader is the part of a shovel that follows its position on the present connection.
type streamReader struct {
	// tracking is false for a source that is known not to be a stream.
	tracking bool
	// awaitingFirst is true until the first delivery, which is due by deadline if the position has a Last.
	awaitingFirst bool
	deadline      time.Time
	unsaved       bool
	saveAt        time.Time // zero unless a save is due
}

// consume starts the source's consumer where the shovel left off.
func (s *shovel) consume(ctx context.Context, l relay.Link, prefetch int) error {
	queue, position := s.sourceQueue(), &s.saved.Stream
	s.stream = streamReader{}
	consumeWith := func(arguments proto.Table) error {
		return l.Consume(ctx, broker.ConsumerSpec{Queue: queue, Arguments: arguments, AMQP10: s.keepsOriginals()}, prefetch)
	}
	if l.Address.Local() {
		if q := s.localQueue(l.Address.VHost, queue); q == nil || q.Type() != "stream" {
			return consumeWith(s.consumerArguments)
		}
		position.NoStream = false
	}
	arguments := s.consumerArguments
	configured, _ := arguments.Get(amqpclient.StreamOffset)
	start, resumes := position.start(configured)
	if resumes {
		arguments = arguments.With(amqpclient.StreamOffset, start)
	}
	began := time.Now()
	err := consumeWith(arguments)
	if resumes && amqpclient.HasCode(err, proto.PreconditionFailed) && strings.Contains(err.Error(), amqpclient.StreamOffset) {
		*position = streamPosition{NoStream: true}
		err = consumeWith(s.consumerArguments)
	}
	if err != nil {
		return err
	}
	if position.Since.IsZero() {
		position.Since = began
	}
	s.stream = streamReader{tracking: true, awaitingFirst: true, deadline: time.Now().Add(l.Address.Timeout), unsaved: true}
	s.savePosition()
	return nil
}

func (s *shovel) Take(wanted bool) (amqpclient.Events, bool) {
	from := &s.relay.From
	events, recheck := from.Poll(wanted)
	switch {
	case !s.stream.awaitingFirst:
		return events, recheck
	case !wanted || recheck: // the delay is not the stream's
		s.stream.deadline = time.Now().Add(from.Address.Timeout)
	}
	if wanted && (len(events.Messages) > 0 || events.Err == nil) {
		messages, err := s.checkFirstDelivery(events.Messages)
		events.Messages, events.Err = messages, cmp.Or(err, events.Err)
		recheck = recheck || s.stream.awaitingFirst && s.saved.Stream.Last != nil
	}
	return events, recheck
}

// checkFirstDelivery compares a connection's first delivery with the position, and returns the messages to move.
func (s *shovel) checkFirstDelivery(messages []*amqpclient.Message) ([]*amqpclient.Message, error) {
	position := &s.saved.Stream
	last := position.Last
	if len(messages) == 0 {
		// A stream that is shorter than the offset says nothing, and waits to grow that long.
		if last != nil && time.Now().After(s.stream.deadline) {
			return nil, s.streamReplaced()
		}
		return nil, nil
	}
	first := markOf(messages[0])
	s.stream.awaitingFirst = false
	switch {
	case first == nil:
		*position = streamPosition{NoStream: true, Since: position.Since}
	case last == nil:
		*position = streamPosition{Last: first, Since: position.Since}
	case first.Offset > last.Offset:
		s.relay.Logger.Warn("the source stream no longer holds the message that the shovel had reached", "reached", last.Offset, "resuming", first.Offset)
	case first.Offset < last.Offset || first.Checksum != last.Checksum:
		return nil, s.streamReplaced()
	case last.Moved:
		s.relay.From.AckUpTo(messages[0].Tag)
		return messages[1:], nil
	}
	s.stream.unsaved = true
	s.savePosition()
	s.stream.tracking = !position.NoStream
	return messages, nil
}

func (s *shovel) streamReplaced() error {
	s.saved.Stream.startOver()
	s.stream.unsaved = true
	return errStreamReplaced
}

func (s *shovel) Moved(m *amqpclient.Message) {
	if !s.stream.tracking {
		return
	}
	if mark := markOf(m); mark != nil {
		mark.Moved = true
		s.saved.Stream.Last, s.stream.unsaved = mark, true
	}
}

// CountsDeliveries is false for a stream.
func (s *shovel) CountsDeliveries() bool { return s.saved.Stream.Last == nil }

// Tend saves a position that has moved, once in saveInterval.
func (s *shovel) Tend(context.Context) error {
	switch {
	case !s.stream.unsaved:
	case s.stream.saveAt.IsZero():
		s.stream.saveAt = time.Now().Add(saveInterval)
		time.AfterFunc(saveInterval, s.relay.Wake.Wake)
	case !time.Now().Before(s.stream.saveAt):
		s.savePosition()
	}
	return nil
}

func (s *shovel) savePosition() {
	if s.stream.unsaved {
		s.stream.unsaved, s.stream.saveAt = false, time.Time{}
		s.saveOrWarn()
	}
}
