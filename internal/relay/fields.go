package relay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
)

const (
	maxDefinitionBytes = 64 << 10

	// MinReconnectDelay is the shortest wait between two attempts to connect.
	MinReconnectDelay = 100 * time.Millisecond
	maxReconnectDelay = 24 * time.Hour
)

// Fields is a JSON object being read. Each key is taken out as it is read, so that what is left is unknown.
type Fields struct {
	values map[string]json.RawMessage
	err    error // the first
}

// ReadFields starts on an object.
func ReadFields(data json.RawMessage) *Fields {
	f := &Fields{}
	if len(data) > maxDefinitionBytes {
		f.err = fmt.Errorf("its definition is longer than %d bytes", maxDefinitionBytes)
		return f
	}
	// Erlang writes an empty object as an empty list.
	if json.Unmarshal(data, &f.values) != nil && string(data) != "[]" {
		f.err = errors.New("must be a JSON object")
	}
	return f
}

// Fail records what is wrong with a key, unless err is nil or an earlier key was wrong.
func (f *Fields) Fail(key string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("%s: %w", key, err)
	}
}

// Finish returns the first error, or names the keys that were not read.
func (f *Fields) Finish() error {
	if f.err == nil && len(f.values) > 0 {
		return fmt.Errorf("unsupported keys %q", slices.Sorted(maps.Keys(f.values)))
	}
	return f.err
}

// Rename makes an older spelling stand for key.
func (f *Fields) Rename(older, key string) {
	if value := f.Take(older); value != nil {
		if other := f.values[key]; other != nil && !bytes.Equal(value, other) {
			f.Fail(older, fmt.Errorf("contradicts %s", key))
		}
		f.values[key] = value
	}
}

// IsText reports whether a key that is yet to be read holds a string.
func (f *Fields) IsText(key string) bool { return json.Unmarshal(f.values[key], new(string)) == nil }

// Override replaces keys with those that are left in another object.
func (f *Fields) Override(other *Fields) {
	f.err = cmp.Or(f.err, other.err)
	if f.values != nil {
		maps.Copy(f.values, other.values)
	}
}

// Take reads any value. It is nil if the key is absent.
func (f *Fields) Take(key string) json.RawMessage {
	value := f.values[key]
	delete(f.values, key)
	return value
}

// decode reports whether the key was there. Its error does not quote the value.
func decode[T any](f *Fields, key string, into *T, problem error) bool {
	value := f.Take(key)
	if value != nil && (string(value) == "null" || json.Unmarshal(value, into) != nil) {
		f.Fail(key, problem)
	}
	return value != nil
}

// Flag reads a boolean, which is false if the key is absent.
func (f *Fields) Flag(key string) (on bool) {
	decode(f, key, &on, errors.New("must be true or false"))
	return on
}

// Name reads an AMQP short string. It is nil if the key is absent.
func (f *Fields) Name(key string) []byte {
	var text string
	problem := fmt.Errorf("must be a string of at most %d bytes", broker.MaxNameBytes)
	if !decode(f, key, &text, problem) {
		return nil
	}
	if len(text) > broker.MaxNameBytes {
		f.Fail(key, problem)
	}
	return []byte(text)
}

// Choice reads one of the choices, of which the first is the default.
func (f *Fields) Choice(key string, choices ...string) string {
	text, problem := choices[0], fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
	decode(f, key, &text, problem)
	if !slices.Contains(choices, text) {
		f.Fail(key, problem)
	}
	return text
}

// Number reads a whole number from least to most.
func (f *Fields) Number(key string, fallback, least, most int64) int64 {
	n, problem := fallback, fmt.Errorf("must be a whole number from %d to %d", least, most)
	given := decode(f, key, &n, problem)
	if given && (n < least || n > most) {
		f.Fail(key, problem)
	}
	return n
}

// Prefetch is how many messages a source may deliver before one is acknowledged, or negative for the default.
type Prefetch int

// Prefetch reads a prefetch count.
func (f *Fields) Prefetch(key string) Prefetch { return Prefetch(f.Number(key, -1, 0, math.MaxUint16)) }

// At returns the count for a source. The destination syncs once for so many messages at most. In this broker there is
// no network to wait for, and with RabbitMQ's default the relay would do nothing for as long as each sync takes.
func (p Prefetch) At(source *Address) int {
	switch {
	case p >= 0:
		return int(p)
	case source.Local():
		return 10_000
	}
	return 1000
}

// ReconnectDelay reads the key reconnect-delay, which is in seconds.
func (f *Fields) ReconnectDelay(fallback time.Duration) time.Duration {
	const key = "reconnect-delay"
	seconds, least, most := fallback.Seconds(), MinReconnectDelay.Seconds(), maxReconnectDelay.Seconds()
	problem := fmt.Errorf("must be 0, or from %v to %v seconds", least, most)
	decode(f, key, &seconds, problem)
	if seconds != 0 && seconds < least || seconds > most {
		f.Fail(key, problem)
	}
	return time.Duration(seconds * float64(time.Second))
}

// AckMode checks the key ack-mode. A relay always waits for confirms, which keeps the promises of all three modes.
func (f *Fields) AckMode() { f.Choice("ack-mode", "on-confirm", "on-publish", "no-ack") }

// Table reads arguments.
func (f *Fields) Table(key string) proto.Table {
	var table jsontable.Table
	if data := f.Take(key); data != nil {
		f.Fail(key, json.Unmarshal(data, &table))
	}
	return proto.Table(table)
}
