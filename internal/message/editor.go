package message

import (
	"bytes"
	"encoding/binary"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// Editor changes messages without allocating, once its buffers have grown. It never writes to the
// bytes that a message had: what it makes is in its own arena, and is valid until Reset.
type Editor struct {
	arena []byte

	// Scratch, reused by each edit.
	keys, history         proto.Array
	entry, headers, notes proto.Table
	number                [8]byte
	encoded, times        []byte
	names                 nameSet
	overflowed            bool // the headers being converted have filled a frame
}

// Reset lets the arena be used again.
func (e *Editor) Reset() {
	const maxKeptBytes = 4 << 20
	if e.arena = e.arena[:0]; cap(e.arena) > maxKeptBytes {
		e.arena = nil
	}
}

// Keep copies bytes to the arena.
func (e *Editor) Keep(data []byte) []byte {
	start := len(e.arena)
	e.arena = append(e.arena, data...)
	return e.since(start)
}

func (e *Editor) since(start int) []byte { return e.arena[start:len(e.arena):len(e.arena)] }

// setProperties gives a message other properties, unless they would not fit in a frame: that would
// close the connection of every consumer that it is sent to.
func (e *Editor) setProperties(m *Message, fields *proto.PropertyFields) (fits bool) {
	start := len(e.arena)
	e.arena = fields.Append(e.arena)
	if len(e.arena)-start > max(MaxPropertiesBytes, len(m.Properties)) {
		e.arena = e.arena[:start]
		return false
	}
	m.Properties = e.since(start)
	return true
}

func fieldsOf(m *Message) proto.PropertyFields {
	properties := Properties(m)
	return properties.Fields()
}

// SetReplyTo replaces the reply address, and reports whether there was room for it.
func (e *Editor) SetReplyTo(m *Message, address string) (fits bool) {
	fields := fieldsOf(m)
	fields.ReplyTo = []byte(address)
	return e.setProperties(m, &fields)
}

// SetNumber sets a header to a 64-bit integer, if there is room for it.
func (e *Editor) SetNumber(m *Message, header string, n int64) {
	binary.BigEndian.PutUint64(e.number[:], uint64(n))
	e.setHeader(m, header, proto.Value{Kind: proto.KindInt64, Data: e.number[:]})
}

func (e *Editor) setHeader(m *Message, name string, value proto.Value) {
	fields := fieldsOf(m)
	e.headers = e.headers[:0].AppendExcept(fields.Headers, name).Append(name, value)
	fields.Flags |= proto.FlagHeaders
	fields.Headers = e.headers
	e.setProperties(m, &fields)
}

func (e *Editor) removeHeader(m *Message, name string) {
	fields := fieldsOf(m)
	e.headers = e.headers[:0].AppendExcept(fields.Headers, name)
	fields.Headers = e.headers
	e.setProperties(m, &fields)
}

// Normalize writes the field type 'L' as 'l', as RabbitMQ does. Some clients send it, and others
// close their connection when they get it.
func (e *Editor) Normalize(m *Message) {
	if proto.PeekFlags(m.Properties)&proto.FlagHeaders != 0 && bytes.IndexByte(m.Properties, 'L') >= 0 {
		m.Properties = e.Keep(m.Properties)
		Headers(m).Normalize()
	}
}

// NegateDelay does what RabbitMQ's plugin does to a message that has served its delay.
func (e *Editor) NegateDelay(m *Message) {
	m.Properties = e.Keep(m.Properties)
	headers := Headers(m)
	switch v := field.Get(headers, DelayHeader); v.Kind {
	case proto.KindInt32:
		binary.BigEndian.PutUint32(v.Data, -binary.BigEndian.Uint32(v.Data))
	case proto.KindInt64:
		binary.BigEndian.PutUint64(v.Data, -binary.BigEndian.Uint64(v.Data))
	default:
		e.SetNumber(m, DelayHeader, -DelayOf(m))
	}
}

// ReadHeaders acts on the headers of a message that is being published. It notes the keys of CC and
// BCC, by which it is routed now and when it dies, and hides BCC. It reports whether the message
// has an [OriginHeader].
func (e *Editor) ReadHeaders(m *Message, headers proto.Table) (hasOrigin bool, err error) {
	e.notes = e.notes[:0]
	blind := false
	for name, keys := range headers.All() {
		hasOrigin = hasOrigin || string(name) == OriginHeader
		if string(name) != noteCC && string(name) != noteBCC {
			continue
		}
		if keys.Kind != proto.KindArray {
			return false, refusal.New(refusal.Precondition, `invalid message: {unacceptable_type_in_header,"%s",%s}`, name, keys.Kind)
		}
		e.notes = e.notes.Append(string(name), keys)
		blind = blind || string(name) == noteBCC
	}
	m.Notes = e.Keep(e.notes)
	if blind {
		e.removeHeader(m, noteBCC)
	}
	return hasOrigin, nil
}

// OriginHeader is how a message that is moved in from another broker says where it was first
// published: a table of the strings "exchange" and "routing-key".
const OriginHeader = "x-leveret-origin"

// RestoreOrigin gives a message the exchange and routing key in its [OriginHeader], and removes
// that. Its x-death header then counts as the broker's own.
func (e *Editor) RestoreOrigin(m *Message) error {
	headers := Headers(m)
	origin, _ := field.Get(headers, OriginHeader).Table()
	exchange, key := field.Get(origin, "exchange"), field.Get(origin, "routing-key")
	if exchange.Kind != proto.KindString || key.Kind != proto.KindString || max(len(exchange.Data), len(key.Data)) > MaxKeyBytes {
		return refusal.New(refusal.Precondition, "%s must be a table of the strings 'exchange' and 'routing-key', of up to %d bytes each", OriginHeader, MaxKeyBytes)
	}
	m.Exchange, m.RoutingKey = exchange.Data, key.Data
	if field.Get(headers, noteDeaths).Kind == proto.KindArray {
		e.setNote(m, noteDeaths, proto.Bool(true))
	}
	e.removeHeader(m, OriginHeader)
	if fields := fieldsOf(m); len(fields.Headers) == 0 { // the mover may have had to add the table
		fields.Flags &^= proto.FlagHeaders
		e.setProperties(m, &fields)
	}
	return nil
}

func (e *Editor) setNote(m *Message, name string, value proto.Value) {
	e.notes = e.notes[:0].AppendExcept(m.Notes, name).Append(name, value)
	m.Notes = e.Keep(e.notes)
}

// Readdress sends a message to a dead-letter exchange. If that has a key of its own, the message goes by that alone.
func (e *Editor) Readdress(m *Message, route *policy.DeadLetter) {
	m.Exchange = e.Keep([]byte(route.Exchange))
	if route.ReplacesKey {
		m.RoutingKey = route.RoutingKey
		e.notes = e.notes[:0].AppendExcept(m.Notes, noteCC, noteBCC)
		m.Notes = e.Keep(e.notes)
	}
}
