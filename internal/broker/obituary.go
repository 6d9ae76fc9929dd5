package broker

import (
	"strconv"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// obituary is where a dead letter's headers are put together. Each death reuses its buffers.
type obituary struct {
	keys, history         proto.Array
	entry, headers, notes proto.Table
}

// closesCycle reports whether a message has died in a queue before with no rejection since. Such a
// loop has no consumer in it to end it.
func closesCycle(history proto.Array, queue string) bool {
	for entry := range history.All() {
		if string(record(entry.Data).get("reason").Data) == reasonRejected {
			return false
		}
		if string(record(entry.Data).get("queue").Data) == queue {
			return true
		}
	}
	return false
}

// deathHistory returns the x-death array that the broker has kept for a message. One that a client
// published is not trusted, as in RabbitMQ 4.
func deathHistory(notes, headers proto.Table) proto.Array {
	note := record(notes).get(noteDeaths)
	if note.Kind == proto.KindBool {
		note = record(headers).get(noteDeaths)
	}
	history, _ := note.Array()
	return history
}

// recordDeath gives the message being routed RabbitMQ's dead-letter headers. It returns the
// x-death array, which is valid until the next call.
func (b *batch) recordDeath(m *store.Message, d death) proto.Array {
	o, fields := &b.obituary, b.routing.properties.Fields()
	earlier := deathHistory(m.Notes, fields.Headers)
	o.writeHistory(earlier, m, d, b.now)
	o.writeHeaders(fields.Headers, m, d, len(earlier) == 0)

	// Headers that outgrow a frame would close every consumer's connection, so then only the note has the history.
	const tableLengthBytes = 4
	note := proto.ArrayValue(o.history)
	if len(m.Properties)+tableLengthBytes+len(o.headers)-len(fields.Headers) <= maxPropertiesBytes {
		fields.Flags |= proto.FlagHeaders
		fields.Headers, note = o.headers, proto.Bool(true)
	}
	fields.Flags &^= proto.FlagExpiration
	o.notes = o.notes[:0].AppendExcept(m.Notes, noteDeaths).Append(noteDeaths, note)
	m.Notes = b.keep(o.notes)
	b.rewrite(m, &fields)
	return o.history
}

// writeHistory puts this death before the earlier ones. One in the same queue for the same reason is only counted.
func (o *obituary) writeHistory(earlier proto.Array, m *store.Message, d death, now int64) {
	same := func(entry proto.Value) bool {
		r := record(entry.Data)
		return string(r.get("queue").Data) == d.queue.name && string(r.get("reason").Data) == d.reason
	}
	o.entry = o.entry[:0]
	for entry := range earlier.All() {
		if same(entry) {
			count, _ := record(entry.Data).get("count").Int()
			o.entry = proto.Table(entry.Data).With("count", proto.Int64(count+1))
		}
	}
	if len(o.entry) == 0 {
		o.writeEntry(m, d, now)
	}
	o.history = o.history[:0].Append(proto.TableValue(o.entry))
	for entry := range earlier.All() {
		if !same(entry) {
			o.history = o.history.Append(entry)
		}
	}
}

func (o *obituary) writeEntry(m *store.Message, d death, now int64) {
	o.keys = o.keys[:0].Append(stringValue(m.RoutingKey))
	copies, _ := record(m.Notes).get(noteCC).Array()
	for key := range copies.All() {
		if key.Kind == proto.KindString {
			o.keys = o.keys.Append(key)
		}
	}
	if m.HasTTL {
		o.entry = o.entry.Append("original-expiration", proto.String(strconv.FormatInt(m.TTL, 10)))
	}
	o.entry = o.entry.Append("count", proto.Int64(1)).Append("reason", proto.String(d.reason)).Append("queue", proto.String(d.queue.name)).
		Append("time", proto.Timestamp(uint64(now/1000))).Append("exchange", stringValue(m.Exchange)).
		Append("routing-keys", proto.ArrayValue(o.keys))
}

// deathHeaders are those that a first death replaces. A later one leaves the last three.
var deathHeaders = [...]string{
	noteDeaths, "x-last-death-exchange", "x-last-death-queue", "x-last-death-reason",
	"x-first-death-exchange", "x-first-death-queue", "x-first-death-reason",
}

func (o *obituary) writeHeaders(old proto.Table, m *store.Message, d death, first bool) {
	exchange, queue, reason := stringValue(m.Exchange), proto.String(d.queue.name), proto.String(d.reason)
	replaced := deathHeaders[:]
	if !first {
		replaced = replaced[:len(replaced)-3]
	}
	h := o.headers[:0].AppendExcept(old, replaced...).Append(noteDeaths, proto.ArrayValue(o.history))
	if first {
		h = h.Append("x-first-death-exchange", exchange).Append("x-first-death-queue", queue).Append("x-first-death-reason", reason)
	}
	o.headers = h.Append("x-last-death-exchange", exchange).Append("x-last-death-queue", queue).Append("x-last-death-reason", reason)
}

func stringValue(text []byte) proto.Value { return proto.Value{Kind: proto.KindString, Data: text} }
