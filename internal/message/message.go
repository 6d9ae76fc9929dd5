// Package message reads and edits what the broker itself puts in a message: death records, routing
// keys, delays and expiration. It has no lock and no clock.
//
// Properties and headers are kept in the encoding of AMQP 0-9-1. The package converts messages to and from AMQP 1.0.
package message

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// Message is a message as it is stored.
type Message = store.Message

const (
	// MaxFrameBytes is the largest frame that an AMQP 0-9-1 client can agree to.
	MaxFrameBytes = 128 << 10
	// MaxPropertiesBytes is what fits in such a frame, after the content header's own fields.
	MaxPropertiesBytes = MaxFrameBytes - proto.FrameOverhead - 12
	// PersistentMode is the delivery mode of a message that is to survive a restart.
	PersistentMode = 2
)

// What the notes of a message may hold.
const (
	noteCC  = "CC"
	noteBCC = "BCC"
	// noteDeaths is true if the x-death header is the broker's own, or holds that array if it did not fit there.
	noteDeaths = "x-death"
	// noteDeathTimes has the times of each entry of x-death, which keeps only the first, in seconds.
	noteDeathTimes = "died"
	// noteSinceReplay is how many of the first entries of x-death are from after the message's last replay.
	noteSinceReplay = "replayed"
	// noteMovedAgain marks a message whose earlier move, and delivery, a crash may have undone.
	noteMovedAgain = "again"
	// noteMandatory marks a delayed message whose publisher must not have it dropped.
	noteMandatory = "mandatory"
)

// Properties returns a view of the properties of a message, which were checked when it was published.
func Properties(m *Message) (properties proto.Properties) {
	_ = properties.Parse(m.Properties)
	return properties
}

// Headers returns the headers of a message.
func Headers(m *Message) proto.Table {
	var properties proto.Properties
	_ = properties.Parse(m.Properties) // they were checked when it was published
	return properties.Headers()
}

// Copy returns m with each of its slices passed through keep.
func Copy(m *Message, keep func([]byte) []byte) Message {
	c := *m
	c.Exchange, c.RoutingKey, c.Notes = keep(m.Exchange), keep(m.RoutingKey), keep(m.Notes)
	c.Properties, c.Body = keep(m.Properties), keep(m.Body)
	return c
}

// Size returns the bytes of all of a message's parts.
func Size(m *Message) int {
	return len(m.Exchange) + len(m.RoutingKey) + len(m.Notes) + len(m.Properties) + len(m.Body)
}

// AppendKeys appends the keys that a message is routed by: its routing key, then those of CC and BCC.
func AppendKeys(keys [][]byte, m *Message) [][]byte {
	keys = append(keys, m.RoutingKey)
	if len(m.Notes) == 0 {
		return keys
	}
	for _, note := range [...]string{noteCC, noteBCC} {
		array, _ := field.Get(m.Notes, note).Array()
		for key := range array.All() {
			if key.Kind == proto.KindString {
				keys = append(keys, key.Data)
			}
		}
	}
	return keys
}

// MarkMovedAgain notes that a consumer may have had the message from a move that a crash undid.
func MarkMovedAgain(m *Message) {
	m.Notes = proto.Table(m.Notes).With(noteMovedAgain, proto.Bool(true))
}

// MovedAgain reports whether MarkMovedAgain was called for the message.
func MovedAgain(m *Message) bool { return len(m.Notes) > 0 && field.Flag(m.Notes, noteMovedAgain) }

// MarkMandatory notes that a message is to wait for a queue, because it is too late to return it.
func (e *Editor) MarkMandatory(m *Message) { e.setNote(m, noteMandatory, proto.Bool(true)) }

// Mandatory reports whether MarkMandatory was called for the message.
func Mandatory(m *Message) bool { return field.Flag(m.Notes, noteMandatory) }

// DelayHeader holds the milliseconds for which a delayed exchange keeps a message.
const DelayHeader = "x-delay"

// Delay returns the x-delay header in milliseconds, and whether it is absent or readable. Like
// RabbitMQ's plugin it takes any number, or digits.
func Delay(headers proto.Table) (millis int64, valid bool) {
	return readDelay(headers.Get(DelayHeader))
}

// DelayOf returns the delay of a message of any protocol, or 0.
func DelayOf(m *Message) (millis int64) {
	millis, _ = readDelay(Header(m, DelayHeader))
	return millis
}

func readDelay(v proto.Value, given bool) (millis int64, valid bool) {
	delay, valid := field.Number(v)
	if v.Kind == proto.KindString {
		whole, err := strconv.ParseInt(string(v.Data), 10, 64)
		delay, valid = float64(whole), err == nil
	}
	if valid && delay > 0 {
		return int64(min(delay, policy.MaxExpiryMillis)), true
	}
	return 0, valid || !given
}

// ParseExpiration reads the expiration property as milliseconds.
func ParseExpiration(text []byte) (int64, error) {
	millis, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil && millis >= 0 && millis <= policy.MaxExpiryMillis {
		return millis, nil
	}
	unsigned := strings.TrimPrefix(strings.TrimPrefix(string(text), "+"), "-")
	var problem string
	switch rest := strings.TrimLeft(unsigned, "0123456789"); {
	case rest == unsigned:
		problem = "no_integer"
	case rest != "":
		problem = fmt.Sprintf("{leftover_string,%q}", rest)
	case millis < 0:
		problem = fmt.Sprintf("{value_negative,%s}", text)
	default:
		problem = fmt.Sprintf("{value_too_large,%s}", text)
	}
	refused := refusal.New(refusal.Precondition, "invalid expiration '%s': %s", text, problem)
	refused.Plain = fmt.Sprintf("expiration must be a whole number of milliseconds, from 0 to ten years, and '%s' is not", text)
	return 0, refused
}
