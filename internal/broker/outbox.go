package broker

import (
	"slices"
	"sync"
	"sync/atomic"
	"unique"
	"unsafe"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// outbox is the messages on their way out of a queue to others: dead letters, and delayed messages
// that are due. Each stays taken in its queue until one batch of the log has both added it to the
// next and removed it, so after a crash it is in exactly one of the two places.
type outbox struct {
	moving sync.Mutex // held while some are forwarded, so that they do not overtake each other
	// refused is set while full queues turn them away. Those that only lack a route hold up no others.
	refused atomic.Bool

	// Guarded by the queue's lock.
	fresh []departure // not tried yet
	left  uint64      // how many have left fresh
	// stuck has those that no queue has taken, and that must not be dropped.
	stuck map[store.Ref]message.Reason
	// line is the order in which the stuck are tried. One that is deleted or replayed stays in it until its turn.
	line    []departure
	retryAt int64
	probe   int // where in line the next look beyond its head starts
}

type departure struct {
	ref    store.Ref
	reason message.Reason
}

// maxDepartures is how many messages are forwarded together, and how many the passing of time may line up.
const maxDepartures = 1024

func (o *outbox) bytes() int {
	const mapEntryBytes = 32
	return (cap(o.fresh)+cap(o.line))*int(unsafe.Sizeof(departure{})) + len(o.stuck)*mapEntryBytes
}

// stuckFor returns why a message died, if it is stuck. The outbox may be nil.
func (o *outbox) stuckFor(ref store.Ref) (reason message.Reason, stuck bool) {
	if o != nil {
		reason, stuck = o.stuck[ref]
	}
	return reason, stuck
}

func (o *outbox) isStuck(ref store.Ref) bool {
	_, stuck := o.stuckFor(ref)
	return stuck
}

// unstick forgets a stuck message that has left the queue. The caller holds moving, and the queue's lock.
func (o *outbox) unstick(ref store.Ref) {
	delete(o.stuck, ref)
	if len(o.stuck) == 0 {
		o.stuck, o.line = nil, nil
	}
}

// holdStuck runs work while no stuck message is forwarded, so that it may remove them. It passes nil if there are none.
func (q *Queue) holdStuck(work func(*outbox) error) error {
	q.Lock()
	o := q.outbox
	some := o != nil && len(o.stuck) > 0
	q.Unlock()
	if !some {
		return work(nil)
	}
	o.moving.Lock()
	defer o.moving.Unlock()
	return work(o)
}

// full reports whether messages that are due to leave had better stay in the queue for now.
func (o *outbox) full(q *Queue) bool {
	return len(o.fresh) >= maxDepartures || len(o.stuck) >= maxDepartures && (q.traits.delays && o.refused.Load() || q.overBudget())
}

// discard forwards or drops a taken message. owed says that the step's client caused it. The caller holds the queue's lock.
func (q *Queue) discard(b *batch, ref store.Ref, reason message.Reason, owed bool) {
	if _, live := q.stored.Entry(ref); !live {
		return
	}
	if q.deleted || q.settings.Load().DeadLetter == nil && !q.traits.delays {
		b.writer.Settle(q.stored, ref)
		return
	}
	q.depart(ref, reason)
	b.followUp.addMove(q, owed)
}

func (q *Queue) depart(ref store.Ref, reason message.Reason) {
	if q.outbox == nil {
		q.outbox = &outbox{}
	}
	q.outbox.fresh = append(q.outbox.fresh, departure{ref, reason})
}

// watch makes sure that whatever is in the outbox is tried. The caller holds the queue's lock.
func (o *outbox) watch(b *batch, q *Queue) {
	if len(o.fresh) > 0 && b.client == nil {
		b.followUp.addMove(q, false)
	}
	if len(o.stuck) > 0 {
		q.wakeAt(o.retryAt)
	}
}

func (q *Queue) currentOutbox() *outbox {
	q.Lock()
	defer q.Unlock()
	return q.outbox
}

// forwardAll returns the task of forwarding what is in the outbox now.
func (q *Queue) forwardAll() task {
	q.Lock()
	defer q.Unlock()
	o := q.outbox
	until := o.left + uint64(len(o.fresh))
	return func(b *batch) bool {
		if b.yieldsToSync() {
			return false
		}
		more := q.forwardSome(b)
		q.Lock()
		defer q.Unlock()
		return !more || o.left >= until
	}
}

// forwardSome forwards the next of the fresh messages, and reports whether there are more.
func (q *Queue) forwardSome(b *batch) (more bool) {
	o := q.currentOutbox()
	o.moving.Lock()
	defer o.moving.Unlock()
	tried := q.try(b, &o.fresh, 0)
	if len(tried) == 0 {
		return false
	}
	q.Lock()
	defer q.Unlock()
	o.left += uint64(len(tried))
	if q.deleted {
		return false
	}
	o.fresh = o.fresh[len(tried):]
	if len(o.fresh) == 0 {
		o.fresh = nil
	}
	for _, d := range q.stayed(tried) {
		if o.stuck == nil {
			o.stuck, o.retryAt = make(map[store.Ref]message.Reason), b.now+retryMillis
		}
		o.stuck[d.ref] = d.reason
		o.line = append(o.line, d)
		// After a restart an expired message expires again, but only the log can tell that one was rejected.
		if d.reason == message.Rejected && q.stored.Due(d.ref) != store.DueNever {
			b.writer.CountDelivery(q.stored, d.ref, store.DueNever)
		}
	}
	q.advance(b)
	return len(o.fresh) > 0
}

// retryStuck tries the oldest of the stuck messages. If none of them moves it tries one more group,
// a later one each time, and then waits: however many there are, they cost little while nothing changes.
func (q *Queue) retryStuck(b *batch, o *outbox) {
	o.moving.Lock()
	defer o.moving.Unlock()
	tried, moved := q.retryFrom(b, o, 0)
	if moved == 0 {
		o.probe = max(o.probe, tried)
		tried, moved = q.retryFrom(b, o, o.probe)
		if o.probe += tried - moved; tried == 0 {
			o.probe = 0
		}
	}
	q.Lock()
	defer q.Unlock()
	if moved == 0 {
		o.retryAt = b.now + retryMillis
	}
	q.advance(b)
}

func (q *Queue) retryFrom(b *batch, o *outbox, from int) (tried, moved int) {
	list := q.try(b, &o.line, from)
	q.Lock()
	defer q.Unlock()
	end := from + len(list)
	if end > len(o.line) { // it was purged meanwhile, or from is past its end
		return 0, 0
	}
	for _, d := range list {
		if _, live := q.stored.Entry(d.ref); !live {
			delete(o.stuck, d.ref)
		}
	}
	stayed := q.stayed(list)
	moved = end - from - len(stayed)
	if from == 0 { // the list is not shifted, so draining it takes linear time
		o.line = o.line[moved:]
		copy(o.line, stayed)
	} else if moved > 0 {
		o.line = slices.Replace(o.line, from, end, stayed...)
	}
	if len(o.stuck) == 0 {
		o.stuck, o.line = nil, nil
	}
	return end - from, moved
}

// stayed returns those that are still in the queue. The caller holds its lock.
func (q *Queue) stayed(tried []departure) []departure {
	return slices.DeleteFunc(tried, func(d departure) bool {
		_, live := q.stored.Entry(d.ref)
		return !live
	})
}

// try forwards as many of a list, from an index on, as one commit has room for. It returns a copy of those.
func (q *Queue) try(b *batch, list *[]departure, from int) []departure {
	st := &b.stage
	q.Lock()
	rest := (*list)[min(from, len(*list)):]
	st.departures = append(st.departures[:0], rest[:min(len(rest), maxDepartures)]...)
	q.Unlock()
	if len(st.departures) == 0 {
		return nil
	}
	n := 0
	for ; n < len(st.departures) && (n == 0 || !st.full() && !b.spent()); n++ {
		b.spend(costOfDeath)
		if m, ok := q.copyOut(b, st.departures[n].ref); ok {
			q.kind.forward(b, q, st.departures[n], &m)
		}
	}
	st.source = unique.Make(Source{From: q.label})
	_, err := b.commit()
	moved := st.countMoved()
	if err == nil && !q.traits.delays {
		q.countDeadLetters(b, moved)
	}
	q.currentOutbox().refused.Store(err != nil || moved < uint64(len(st.messages)))
	st.reset()
	return st.departures[:n]
}

// copyOut returns a message in the stage's arena, unless it is gone.
func (q *Queue) copyOut(b *batch, ref store.Ref) (message.Message, bool) {
	q.Lock()
	defer q.Unlock()
	m := q.read(b, ref)
	if m == nil {
		return message.Message{}, false
	}
	return q.copyToMove(b, ref, m), true
}

// copyToMove copies a message that is about to leave the queue to the stage's arena. The caller holds the queue's lock.
func (q *Queue) copyToMove(b *batch, ref store.Ref, m *message.Message) message.Message {
	moved := message.Copy(m, b.stage.editor.Keep)
	if q.stored.OutlivedCrash(ref) {
		message.MarkMovedAgain(&moved)
	}
	return moved
}
