package message

import (
	"encoding/binary"
	"strconv"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/proto"
)

// Reason is why a message left its queue undelivered.
type Reason uint8

const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
)

// String returns the reason as x-death says it.
func (r Reason) String() string {
	return [...]string{Rejected: "rejected", Expired: "expired", MaxLength: "maxlen", DeliveryLimit: "delivery_limit"}[r]
}

// Death is one entry of a message's x-death header.
type Death struct {
	Queue  string
	Reason Reason
	At     int64 // in Unix milliseconds
}

// span is when a message first and last died in one queue for one reason, in Unix milliseconds.
type span struct{ first, last int64 }

const spanBytes = 16

func (s span) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(s.first)), uint64(s.last))
}

// deathTimes is a span for each entry of a history.
type deathTimes []byte

// of returns the span of an entry. A message that was moved in has only the entry's own time.
func (t deathTimes) of(i int, entry proto.Table) span {
	if at := i * spanBytes; at+spanBytes <= len(t) {
		return span{int64(binary.BigEndian.Uint64(t[at:])), int64(binary.BigEndian.Uint64(t[at+8:]))}
	}
	seconds, _ := field.Get(entry, "time").Timestamp()
	return span{int64(seconds) * 1000, int64(seconds) * 1000}
}

// History is the x-death array: the latest death first.
type History proto.Array

// ClosesCycle reports whether the message has died in a queue before with no rejection since. Such a
// loop has no consumer in it to end it.
func (h History) ClosesCycle(queue string) bool {
	for entry := range proto.Array(h).All() {
		if string(field.Get(entry.Data, "reason").Data) == Rejected.String() {
			return false
		}
		if string(field.Get(entry.Data, "queue").Data) == queue {
			return true
		}
	}
	return false
}

// ownHistory returns the x-death array that the broker has kept for a message. One that a client
// published is not trusted, as in RabbitMQ 4.
func ownHistory(notes, headers proto.Table) proto.Array {
	note := field.Get(notes, noteDeaths)
	if note.Kind == proto.KindBool {
		note = field.Get(headers, noteDeaths)
	}
	history, _ := note.Array()
	return history
}

func latestDeath(m *Message) proto.Table {
	headers := Headers(m)
	deaths := ownHistory(m.Notes, headers)
	if deaths == nil {
		deaths, _ = field.Get(headers, noteDeaths).Array()
	}
	for latest := range deaths.All() {
		return latest.Data
	}
	return nil
}

// DiedIn returns the queue in which a message last died, or "".
func DiedIn(m *Message) string { return field.Text(latestDeath(m), "queue") }

// Revive gives a dead letter the exchange and routing key that it had when it last died.
func Revive(m *Message) {
	death := latestDeath(m)
	exchange := field.Get(death, "exchange")
	keys, _ := field.Get(death, "routing-keys").Array()
	for key := range keys.All() {
		if exchange.Kind == proto.KindString {
			m.Exchange, m.RoutingKey = exchange.Data, key.Data
		}
		return
	}
}

// MarkReplayed has the deaths so far close no cycle: someone has chosen to send the message round again.
func (e *Editor) MarkReplayed(m *Message) {
	e.setNote(m, noteSinceReplay, proto.Int64(0))
}

// RecordDeath gives a message RabbitMQ's dead-letter headers, and takes its expiration away. It returns
// the deaths since the message was published or replayed, which are valid until the next call.
func (e *Editor) RecordDeath(m *Message, d Death) History {
	fields := fieldsOf(m)
	fields.Flags &^= proto.FlagExpiration
	earlier := ownHistory(m.Notes, fields.Headers)
	e.writeHistory(earlier, m, d)
	e.writeDeathHeaders(fields.Headers, m, d, len(earlier) == 0)

	recorded := fields
	recorded.Flags |= proto.FlagHeaders
	recorded.Headers = e.headers
	if e.setProperties(m, &recorded) {
		e.setNote(m, noteDeaths, proto.Bool(true))
	} else { // only the note has the history then
		e.setProperties(m, &fields)
		e.setNote(m, noteDeaths, proto.ArrayValue(e.history))
	}
	e.setNote(m, noteDeathTimes, proto.Bytes(e.times))
	m.HasTTL = false
	if before, replayed := field.Get(m.Notes, noteSinceReplay).Int(); replayed {
		e.trimHistory(m, earlier, before, d)
	}
	return History(e.history)
}

// trimHistory leaves in the history only this death, and the first few of the earlier ones.
func (e *Editor) trimHistory(m *Message, earlier proto.Array, few int64, d Death) {
	e.history = e.history[:0].Append(proto.TableValue(e.entry))
	kept := int64(1)
	for entry := range earlier.All() {
		if few--; few >= 0 && !d.repeats(entry) {
			e.history = e.history.Append(entry)
			kept++
		}
	}
	e.setNote(m, noteSinceReplay, proto.Int64(kept))
}

// repeats reports whether an entry of x-death is for the same queue and reason.
func (d Death) repeats(entry proto.Value) bool {
	return string(field.Get(entry.Data, "queue").Data) == d.Queue && string(field.Get(entry.Data, "reason").Data) == d.Reason.String()
}

// writeHistory puts this death before the earlier ones. One in the same queue for the same reason is only counted.
func (e *Editor) writeHistory(earlier proto.Array, m *Message, d Death) {
	e.entry, e.times = e.entry[:0], span{d.At, d.At}.append(e.times[:0])
	times, i := deathTimes(note(m, noteDeathTimes)), 0
	for entry := range earlier.All() {
		if at := times.of(i, entry.Data); d.repeats(entry) {
			e.entry = proto.Table(entry.Data).With("count", proto.Int64(field.Int(entry.Data, "count")+1))
			span{at.first, d.At}.append(e.times[:0])
		} else {
			e.times = at.append(e.times)
		}
		i++
	}
	if len(e.entry) == 0 {
		e.writeEntry(m, d)
	}
	e.history = e.history[:0].Append(proto.TableValue(e.entry))
	for entry := range earlier.All() {
		if !d.repeats(entry) {
			e.history = e.history.Append(entry)
		}
	}
}

func (e *Editor) writeEntry(m *Message, d Death) {
	e.keys = e.keys[:0].Append(stringValue(m.RoutingKey))
	copies, _ := field.Get(m.Notes, noteCC).Array()
	for key := range copies.All() {
		if key.Kind == proto.KindString {
			e.keys = e.keys.Append(key)
		}
	}
	if m.HasTTL {
		e.entry = e.entry.Append("original-expiration", proto.String(strconv.FormatInt(m.TTL, 10)))
	}
	e.entry = e.entry.Append("count", proto.Int64(1)).Append("reason", proto.String(d.Reason.String())).Append("queue", proto.String(d.Queue)).
		Append("time", proto.Timestamp(uint64(d.At/1000))).Append("exchange", stringValue(m.Exchange)).
		Append("routing-keys", proto.ArrayValue(e.keys))
}

// deathHeaders are those that a first death replaces. A later one leaves the last three.
var deathHeaders = [...]string{
	noteDeaths, "x-last-death-exchange", "x-last-death-queue", "x-last-death-reason",
	"x-first-death-exchange", "x-first-death-queue", "x-first-death-reason",
}

func (e *Editor) writeDeathHeaders(old proto.Table, m *Message, d Death, first bool) {
	exchange, queue, reason := stringValue(m.Exchange), proto.String(d.Queue), proto.String(d.Reason.String())
	replaced := deathHeaders[:]
	if !first {
		replaced = replaced[:len(replaced)-3]
	}
	h := e.headers[:0].AppendExcept(old, replaced...).Append(noteDeaths, proto.ArrayValue(e.history))
	if first {
		h = h.Append("x-first-death-exchange", exchange).Append("x-first-death-queue", queue).Append("x-first-death-reason", reason)
	}
	e.headers = h.Append("x-last-death-exchange", exchange).Append("x-last-death-queue", queue).Append("x-last-death-reason", reason)
}

func stringValue(text []byte) proto.Value { return proto.Value{Kind: proto.KindString, Data: text} }
