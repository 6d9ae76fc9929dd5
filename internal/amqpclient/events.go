package amqpclient

import (
	"errors"

	"github.com/leveretmq/leveret/internal/message"
)

const (
	// BatchBytes is about the most that is gathered between two polls.
	BatchBytes = 1 << 20
	// overheadBytes stands for the bookkeeping of a message or an answer, so that empty ones are bounded too.
	overheadBytes = 160

	maxBlockBytes    = 32 << 10
	maxBlockMessages = 128
)

var (
	// ErrCancelled says that the broker has ended a consumer.
	ErrCancelled = errors.New("the consumer was cancelled: its queue was deleted or may no longer be read")
	// ErrTooLarge says that a message was delivered whose body is over Config.MaxBodyBytes.
	ErrTooLarge = errors.New("larger than this end accepts")
)

// Message is a message that the broker has delivered or returned.
type Message struct {
	Tag                                    uint64 // 0 if it was returned
	Exchange, RoutingKey, Properties, Body []byte
	Redelivered                            bool
	// Original is the message as AMQP 1.0 sent it, if it is from this broker and its consumer asked for that.
	Original *message.AMQP10
}

// Size is about how much memory the message takes.
func (m *Message) Size() int {
	size := len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + len(m.Body) + overheadBytes
	if m.Original != nil {
		size += m.Original.Size()
	}
	return size
}

// Publication is a message to publish.
type Publication struct {
	Exchange, RoutingKey, Properties, Body []byte
	Mandatory                              bool
	// Original is published in place of Properties and Body, if the destination is this broker.
	Original *message.AMQP10
}

// Answer is the broker's ack, nack or return of publishes, which are numbered from 1 after confirm.select.
type Answer struct {
	Tag      uint64
	Multiple bool
	Refused  bool // a nack
	// Returned is set for a return, which has no number. The message's ack follows, though it is in no queue.
	Returned *Message
}

// Events is what has come from a broker since the last poll.
type Events struct {
	Messages []*Message
	Answers  []Answer
	// Blocked is why publishes must wait, or empty.
	Blocked string
	// Err ends the channel's use. It came after everything above, and nothing is added once it is set.
	Err error

	messageBytes, answerBytes int
	// What is left of the last blocks that NewMessage allocated.
	spareMessages []Message
	spareBytes    []byte
}

// NewMessage copies its arguments, and leaves room for the body to be appended. The messages of a batch share
// blocks that grow with it, so that a long one takes few allocations and a short one wastes nothing.
func (e *Events) NewMessage(tag uint64, exchange, key, properties []byte, bodyBytes int) *Message {
	size := len(exchange) + len(key) + len(properties) + bodyBytes
	if len(e.spareBytes) < size {
		e.spareBytes = make([]byte, size*max(1, min(len(e.Messages), maxBlockBytes/size)))
	}
	if len(e.spareMessages) == 0 {
		e.spareMessages = make([]Message, max(1, min(len(e.Messages), maxBlockMessages)))
	}
	keep := func(field []byte, size int) (kept []byte) {
		kept, e.spareBytes = e.spareBytes[:0:size], e.spareBytes[size:]
		return append(kept, field...)
	}
	m := &e.spareMessages[0]
	e.spareMessages = e.spareMessages[1:]
	m.Tag, m.Exchange, m.RoutingKey = tag, keep(exchange, len(exchange)), keep(key, len(key))
	m.Properties, m.Body = keep(properties, len(properties)), keep(nil, bodyBytes)
	return m
}

// Full reports whether no more should be gathered before a poll.
func (e *Events) Full() bool { return e.messageBytes+e.answerBytes >= BatchBytes }

// Fail sets Err, unless it is set.
func (e *Events) Fail(err error) {
	if e.Err == nil {
		e.Err = err
	}
}

// AddMessage records a delivery.
func (e *Events) AddMessage(m *Message) {
	if e.Err == nil {
		e.Messages = append(e.Messages, m)
		e.messageBytes += m.Size()
	}
}

// AddAnswer records an ack, a nack or a return.
func (e *Events) AddAnswer(a Answer) {
	if e.Err != nil {
		return
	}
	e.Answers = append(e.Answers, a)
	e.answerBytes += overheadBytes
	if a.Returned != nil {
		e.answerBytes += a.Returned.Size()
	}
}

// Take hands over the events. Messages that are not wanted stay, and so does a failure that came after them.
func (e *Events) Take(wantMessages bool) Events {
	taken := Events{Answers: e.Answers, Blocked: e.Blocked}
	e.Answers, e.answerBytes = nil, 0
	if wantMessages || len(e.Messages) == 0 {
		taken.Messages, taken.Err = e.Messages, e.Err
		e.Messages, e.messageBytes, e.spareMessages, e.spareBytes = nil, 0, nil, nil
	}
	return taken
}

// Signal wakes a goroutine, now or when it next waits.
type Signal chan struct{}

// NewSignal returns a signal that has not been given.
func NewSignal() Signal { return make(Signal, 1) }

// Wake gives the signal, and never blocks.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}
