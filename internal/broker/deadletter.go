package broker

import (
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// Why a message left its queue undelivered, as x-death says it.
const (
	reasonRejected      = "rejected"
	reasonExpired       = "expired"
	reasonMaxLength     = "maxlen"
	reasonDeliveryLimit = "delivery_limit"
)

// retryMillis is how long a dead letter that could not be moved waits for the next try.
const retryMillis = 1000

// death is a message that is to be dead-lettered. Until it has been, it stays taken in its queue.
type death struct {
	queue    *Queue
	ref      store.Ref
	reason   string
	unstored *store.Message // instead of ref, a message that the queue refused
}

// discard dead-letters or drops a taken message. The caller holds the queue's lock.
func (q *Queue) discard(b *batch, ref store.Ref, reason string) {
	if q.settings.Load().deadLetter == nil && q.holdsFor == nil {
		b.writer.Settle(q.stored, ref)
	} else {
		b.deaths = append(b.deaths, death{queue: q, ref: ref, reason: reason})
	}
}

// commitDeaths moves some of the dead letters. Each enters its new queues and leaves its old one in
// one batch of the log, so after a crash it is in exactly one of the two places.
func (b *batch) commitDeaths() {
	n := 0
	for ; n < len(b.deaths) && !b.full() && len(b.removals) < maxStagedMessages; n++ {
		b.stageDeath(b.deaths[n])
	}
	_, err := b.commit(0)
	var stayed map[removal]bool
	for i := range b.staged {
		if s := &b.staged[i]; s.stayed {
			if stayed == nil {
				stayed = make(map[removal]bool)
			}
			stayed[s.origin] = true
		}
	}
	b.finishCommit()
	for _, d := range b.deaths[:n] {
		if d.unstored == nil && (err != nil || stayed[removal{d.queue, d.ref}]) {
			d.park(b)
		}
	}
	b.deaths = slices.Delete(b.deaths, 0, n)
}

func (d death) park(b *batch) {
	q := d.queue
	q.Lock()
	defer q.Unlock()
	if _, live := q.stored.Entry(d.ref); live && !q.deleted {
		q.parked = append(q.parked, d)
		q.wakeAt(b, b.now+retryMillis)
	}
}

// copyOut returns the dying message, in the batch's arena.
func (d death) copyOut(b *batch) (m store.Message, ok bool) {
	if d.unstored != nil {
		return *d.unstored, true
	}
	q := d.queue
	q.Lock()
	defer q.Unlock()
	if !q.read(b, d.ref) {
		return m, false
	}
	q.counters[DeadLettered]++
	return q.copyToMove(b, d.ref), true
}

// copyToMove returns b.message, which is about to leave the queue, in the batch's arena.
func (q *Queue) copyToMove(b *batch, ref store.Ref) store.Message {
	m := copyMessage(&b.message, b.keep)
	if q.stored.OutlivedCrash(ref) {
		m.Notes = proto.Table(m.Notes).With(noteMovedAgain, proto.Bool(true))
	}
	return m
}

// stageDeath stages a message for the queues behind the dead-letter exchange, and its removal.
func (b *batch) stageDeath(d death) {
	q, r := d.queue, &b.routing
	b.lockTopology()
	if q.holdsFor != nil {
		b.stageRelease(d)
		return
	}
	route := q.settings.Load().deadLetter
	keep := route != nil && route.atLeastOnce && d.unstored == nil
	if !keep && d.unstored == nil {
		b.stageRemoval(q, d.ref)
	}
	if route == nil {
		return
	}
	m, ok := d.copyOut(b)
	if !ok || r.properties.Parse(m.Properties) != nil {
		return
	}
	history := b.recordDeath(&m, d)

	notes := proto.Table(m.Notes)
	m.Exchange = b.keep([]byte(route.exchange))
	if route.replacesKey {
		m.RoutingKey, notes = route.routingKey, notes.Without(noteCC, noteBCC)
	}
	m.Notes, m.HasTTL, m.Persistent = notes, false, r.properties.DeliveryMode() == persistentMode

	var queues []*Queue
	if x := q.vhost.exchanges[route.exchange]; x != nil {
		queues = r.routeStored(x, &m)
	}
	routed := len(queues)
	queues = slices.DeleteFunc(queues, func(to *Queue) bool { return to.holdsFor == nil && closesCycle(history, to.name) })
	b.counters[DeadLettered]++
	if keep && (routed == 0 || len(queues) > 0) {
		b.stageMove(&m, r.properties.Priority(), queues, removal{q, d.ref})
		return
	}
	if keep {
		b.stageRemoval(q, d.ref)
	}
	b.stage(&m, r.properties.Priority(), queues, nil)
	b.staged[len(b.staged)-1].moved = true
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

// recordDeath gives the message being routed RabbitMQ's dead-letter headers, and returns its x-death.
func (b *batch) recordDeath(m *store.Message, d death) proto.Array {
	fields := b.routing.properties.Fields()
	earlier := deathHistory(m.Notes, fields.Headers)
	var latest proto.Table
	var others proto.Array
	for entry := range earlier.All() {
		r := record(entry.Data)
		if string(r.get("queue").Data) == d.queue.name && string(r.get("reason").Data) == d.reason {
			count, _ := r.get("count").Int()
			latest = proto.Table(r).With("count", proto.Int64(count+1))
		} else {
			others = others.Append(entry)
		}
	}
	if latest == nil {
		latest = newDeathEntry(m, d, b.now)
	}
	history := append(proto.Array(nil).Append(proto.TableValue(latest)), others...)

	headers := fields.Headers.Without(noteDeaths, "x-last-death-exchange", "x-last-death-queue", "x-last-death-reason")
	headers = headers.Append(noteDeaths, proto.ArrayValue(history))
	exchange, queue, reason := proto.String(string(m.Exchange)), proto.String(d.queue.name), proto.String(d.reason)
	if len(earlier) == 0 {
		headers = headers.Without("x-first-death-exchange", "x-first-death-queue", "x-first-death-reason").
			Append("x-first-death-exchange", exchange).Append("x-first-death-queue", queue).Append("x-first-death-reason", reason)
	}
	headers = headers.Append("x-last-death-exchange", exchange).Append("x-last-death-queue", queue).Append("x-last-death-reason", reason)

	// Headers that outgrow a frame would close every consumer's connection, so then only the note has the history.
	const tableLengthBytes = 4
	note := proto.ArrayValue(history)
	if len(m.Properties)+tableLengthBytes+len(headers)-len(fields.Headers) <= maxPropertiesBytes {
		fields.Flags |= proto.FlagHeaders
		fields.Headers, note = headers, proto.Bool(true)
	}
	fields.Flags &^= proto.FlagExpiration
	m.Notes = proto.Table(m.Notes).With(noteDeaths, note)
	b.rewrite(m, &fields)
	return history
}

func newDeathEntry(m *store.Message, d death, now int64) proto.Table {
	keys := proto.Array(nil).Append(proto.String(string(m.RoutingKey)))
	copies, _ := record(m.Notes).get(noteCC).Array()
	for key := range copies.All() {
		if key.Kind == proto.KindString {
			keys = keys.Append(key)
		}
	}
	entry := make(proto.Table, 0, 256)
	if m.HasTTL {
		entry = entry.Append("original-expiration", proto.String(strconv.FormatInt(m.TTL, 10)))
	}
	return entry.Append("count", proto.Int64(1)).Append("reason", proto.String(d.reason)).Append("queue", proto.String(d.queue.name)).
		Append("time", proto.Timestamp(uint64(now/1000))).Append("exchange", proto.String(string(m.Exchange))).
		Append("routing-keys", proto.ArrayValue(keys))
}
