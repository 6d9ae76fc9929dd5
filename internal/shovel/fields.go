package shovel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
)

// fields is a JSON object being read. Each key is taken out as it is read, so that what is left is unknown.
type fields struct {
	values map[string]json.RawMessage
	err    error // the first
}

func readFields(data json.RawMessage) *fields {
	f := &fields{}
	// Erlang writes an empty object as an empty list.
	if json.Unmarshal(data, &f.values) != nil && string(data) != "[]" {
		f.err = errors.New("must be a JSON object")
	}
	return f
}

func (f *fields) fail(key string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("%s: %w", key, err)
	}
}

func (f *fields) finish() error {
	if f.err == nil && len(f.values) > 0 {
		return fmt.Errorf("unsupported keys %q", slices.Sorted(maps.Keys(f.values)))
	}
	return f.err
}

// rename makes an older spelling stand for key.
func (f *fields) rename(older, key string) {
	if value := f.take(older); value != nil {
		if other := f.values[key]; other != nil && !bytes.Equal(value, other) {
			f.fail(older, fmt.Errorf("contradicts %s", key))
		}
		f.values[key] = value
	}
}

func (f *fields) take(key string) json.RawMessage {
	value := f.values[key]
	delete(f.values, key)
	return value
}

// decode reports whether the key was there. Its error does not quote the value.
func decode[T any](f *fields, key string, into *T, problem error) bool {
	value := f.take(key)
	if value != nil && (string(value) == "null" || json.Unmarshal(value, into) != nil) {
		f.fail(key, problem)
	}
	return value != nil
}

func (f *fields) flag(key string) (on bool) {
	decode(f, key, &on, errors.New("must be true or false"))
	return on
}

// name reads an AMQP short string. It is nil if the key is absent.
func (f *fields) name(key string) []byte {
	var text string
	problem := fmt.Errorf("must be a string of at most %d bytes", broker.MaxNameBytes)
	if !decode(f, key, &text, problem) {
		return nil
	}
	if len(text) > broker.MaxNameBytes {
		f.fail(key, problem)
	}
	return []byte(text)
}

// choice reads one of the choices, of which the first is the default.
func (f *fields) choice(key string, choices ...string) string {
	text, problem := choices[0], fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
	if decode(f, key, &text, problem); !slices.Contains(choices, text) {
		f.fail(key, problem)
	}
	return text
}

func (f *fields) number(key string, fallback, most int64) int64 {
	n := fallback
	if decode(f, key, &n, errRange(0, most)) && (n < 0 || n > most) {
		f.fail(key, errRange(0, most))
	}
	return n
}

func errRange(least, most int64) error {
	return fmt.Errorf("must be a whole number from %d to %d", least, most)
}

func (f *fields) table(key string) proto.Table {
	var table jsontable.Table
	if data := f.take(key); data != nil {
		f.fail(key, json.Unmarshal(data, &table))
	}
	return proto.Table(table)
}
