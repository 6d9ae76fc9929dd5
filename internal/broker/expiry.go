package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/timetable"
)

// A message with a deadline of its own (a TTL, or a delay in a delayed exchange) leaves on time even
// from behind others. Neighbours whose deadlines rise form a run, and only the first of a run is in
// the timetable: when it leaves, it puts the next one there. The head of a lane is watched anyway, so
// a backlog with one TTL takes no memory at all.

// timedState is guarded by the queue's lock.
type timedState struct {
	deadlines timetable.Table
	last      arrival
	// restoring is true while a delayed exchange's due times are being read back after a start.
	restoring bool
	// heads has the stamp of the message last looked at in each lane, which is then not read again.
	heads []stamp

	retries timetable.Table
	waiting int // how many messages are in retry backoff
	// unchecked has the messages whose backoff may have begun under a longer time to live than the queue has now.
	unchecked []span
	checkAt   int64 // none of them expires before this
}

// arrival is a message with a deadline of its own.
type arrival struct {
	queue *Queue
	ref   store.Ref
	due   int64
}

// stamp is what a message's expiry depends on.
type stamp struct {
	ref          store.Ref
	entered, ttl int64
}

func (q *Queue) timing() *timedState {
	if q.timed == nil {
		q.timed = &timedState{}
	}
	return q.timed
}

// expires reports whether a message has a time to live, from the queue or of its own.
func (q *Queue) expires(s *settings, e index.Entry) bool {
	return s.MessageTTL != policy.Unlimited || e.Flags()&index.Timed != 0 && !q.traits.retains
}

func (q *Queue) hasExpired(b *batch, s *settings, ref store.Ref, e index.Entry) bool {
	return q.expires(s, e) && q.expiryOf(b, s, ref) <= b.now
}

// expiryOf returns when a message that expires does so. One that is damaged has been dropped, and gives 0.
func (q *Queue) expiryOf(b *batch, s *settings, ref store.Ref) int64 {
	state, lane := q.timing(), 0
	for lane < len(state.heads) && state.heads[lane].ref.Priority() != ref.Priority() {
		lane++
	}
	if lane == len(state.heads) || state.heads[lane].ref != ref {
		m := q.read(b, ref)
		if m == nil {
			return 0
		}
		if lane == len(state.heads) {
			state.heads = append(state.heads, stamp{})
		}
		state.heads[lane] = stamp{ref, m.Time, policy.Unlimited}
		if due, has := q.kind.deadline(m); has {
			state.heads[lane].ttl = due - m.Time
		}
	}
	head := state.heads[lane]
	return head.entered + min(head.ttl, s.MessageTTL)
}

func (q *Queue) expireHeads(b *batch, s *settings) {
	for lane := range q.stored.Lanes() {
		for {
			ref, e, ok := q.stored.PeekLane(lane)
			if !ok || !q.expires(s, e) {
				break
			}
			if expiry := q.expiryOf(b, s, ref); expiry > b.now {
				q.wakeAt(expiry)
				break
			}
			if !q.remove(b, ref, message.Expired) {
				return
			}
		}
	}
}

// storedDeadline returns the deadline that a ready message has of its own, if any.
func (q *Queue) storedDeadline(b *batch, ref store.Ref) (int64, bool) {
	e, _ := q.stored.Entry(ref)
	if e.Flags()&index.Timed == 0 && !q.traits.delays || !q.stored.IsReady(ref) {
		return 0, false
	}
	if m := q.read(b, ref); m != nil {
		return q.kind.deadline(m)
	}
	return 0, false
}

// watch puts a message in the timetable, if it is ready and has a deadline of its own.
func (q *Queue) watch(b *batch, ref store.Ref) {
	if due, has := q.storedDeadline(b, ref); has {
		q.timing().deadlines.Add(due, ref)
	}
}

// enrol puts a message in the timetable if it starts a run. previous is the last that was enrolled.
func (q *Queue) enrol(a arrival, previous *arrival) {
	follows := previous.queue != nil && a.ref == previous.ref+1 && a.due >= previous.due && q.stored.IsReady(previous.ref)
	*previous = a
	if follows || !q.stored.IsReady(a.ref) {
		return
	}
	if head, _, _ := q.stored.PeekBeside(a.ref); head != a.ref || q.traits.delays {
		q.timing().deadlines.Add(a.due, a.ref)
	}
}

// enrolAll enrols the first of the arrivals, as far as they are for this queue.
func (q *Queue) enrolAll(arrivals []arrival) (rest []arrival) {
	q.Lock()
	defer q.Unlock()
	for ; len(arrivals) > 0 && arrivals[0].queue == q; arrivals = arrivals[1:] {
		q.enrol(arrivals[0], &q.timing().last)
	}
	return arrivals
}

// meetDeadlines removes the messages in the timetable whose time has come.
func (q *Queue) meetDeadlines(b *batch) {
	state := q.timed
	const spareItems = 1024
	if state.deadlines.Len() > 2*q.stored.Counts().Live+spareItems {
		state.deadlines.Retain(q.stored.IsReady)
	}
	for state.deadlines.Len() > 0 && !state.restoring {
		first := state.deadlines.First()
		if first.Due() > b.now || b.spent() {
			q.wakeAt(first.Due())
			return
		}
		b.spend(costOfReturn)
		ready := q.stored.IsReady(first.Ref())
		if ready && !q.remove(b, first.Ref(), message.Expired) {
			return
		}
		state.deadlines.RemoveFirst()
		if !ready {
			continue
		}
		if next, has := q.successorDeadline(b, first.Ref()); has && next.due >= first.Due() {
			state.deadlines.Add(next.due, next.ref)
		}
	}
}

// successorDeadline returns the deadline of the message after ref. If that one turns out to be
// damaged, its own successor goes in the timetable, so that the run is not cut off.
func (q *Queue) successorDeadline(b *batch, ref store.Ref) (arrival, bool) {
	for next := ref + 1; q.stored.IsReady(next); next++ {
		due, has := q.storedDeadline(b, next)
		if _, live := q.stored.Entry(next); !live {
			continue
		}
		if has && next > ref+1 {
			q.timed.deadlines.Add(due, next)
			break
		}
		return arrival{q, next, due}, has
	}
	return arrival{}, false
}
