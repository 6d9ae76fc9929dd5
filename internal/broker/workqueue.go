package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
)

// workQueue is the kind of classic and quorum queues: each message goes to one consumer, and leaves when that acks it.
type workQueue struct{}

func (workQueue) attach(*batch, *Queue, *Consumer) error { return nil }
func (workQueue) arrived(*Queue, store.Ref, Position)    {}

func (workQueue) deadline(m *message.Message) (int64, bool) { return m.Time + m.TTL, m.HasTTL }

// advance hands ready messages to consumers, and then drops what does not fit or has expired.
func (workQueue) advance(b *batch, q *Queue, s *settings) {
	if q.singleActive && q.outranked() {
		q.makeWay()
	}
	if q.timed != nil {
		q.endBackoffs(b)
		q.expireBackoffs(b, s)
	}
	q.dispatch(b, s)
	if q.timed != nil {
		q.meetDeadlines(b)
	}
	if s.Overflow == policy.DropHead {
		q.dropOverflow(b, s)
	}
	q.expireHeads(b, s)
	_, _, ready := q.stored.Peek()
	q.awaited = !ready && !q.rotation.empty()
	q.activity.observe(b.now, !ready && len(q.consumers) > 0)
	if q.demand != nil {
		q.reviewDemand()
	}
}

func (q *Queue) dispatch(b *batch, s *settings) {
	for !q.rotation.empty() {
		ref, e, ok := q.stored.Peek()
		if !ok || q.holdsBack(b, ref) {
			return
		}
		if !q.awaited && q.hasExpired(b, s, ref, e) {
			if !q.remove(b, ref, message.Expired) {
				return
			}
			continue
		}
		c := q.rotation.next()
		if c == nil {
			return
		}
		c.assign(b, ref, q.stored.Take(ref), e.BodyBytes())
	}
}

// holdsBack reports whether a message must wait for its first delivery: it might fail too, and those
// that have failed have used up the queues' memory.
func (q *Queue) holdsBack(b *batch, ref store.Ref) bool {
	const fewWaiting = 2048
	if !q.overBudget() || q.waiting() < fewWaiting || q.stored.WasTaken(ref) {
		return false
	}
	q.wakeAt(b.now + pollMillis)
	return true
}

func (workQueue) answer(b *batch, q *Queue, a *answer) {
	if a.verdict == Ack {
		b.writer.Settle(q.stored, a.ref)
		return
	}
	b.spend(costOfReturn)
	switch a.verdict {
	case Reject:
		q.discard(b, a.ref, message.Rejected, true)
	case Release:
		q.requeue(b, a.ref)
	default:
		q.giveAnotherTry(b, a)
	}
}

// requeue makes a taken message ready again, in its old place.
func (q *Queue) requeue(b *batch, ref store.Ref) {
	// Only a lane's head is watched without an entry in the timetable. The message may displace the
	// head, or be displaced in turn, so both get one.
	if head, _, ok := q.stored.PeekBeside(ref); ok && head > ref {
		q.watch(b, head)
	}
	q.stored.Requeue(ref)
	q.watch(b, ref)
	q.awaited = false
}

// remove drops or dead-letters a ready message. It returns false if that must wait for a later step.
func (q *Queue) remove(b *batch, ref store.Ref, reason message.Reason) bool {
	if _, live := q.stored.Entry(ref); !live {
		return true
	}
	evicted := reason == message.MaxLength && b.evictions > 0
	switch {
	case evicted:
		b.evictions--
	case b.spent():
		q.wakeAt(b.now)
		return false
	case q.outbox != nil && q.outbox.full(q):
		return false // the queue advances again when some have left
	}
	b.spend(costOfReturn)
	q.stored.Hold(ref)
	q.discard(b, ref, reason, evicted)
	return true
}
