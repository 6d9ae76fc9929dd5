package store

import (
	"math"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
)

// Queue is the stored side of a queue: one lane of messages for each priority.
// Its methods need the Mutex held, except ID and Durable. The queue's owner may guard its own state with it too.
type Queue struct {
	sync.Mutex
	tail sync.Mutex

	store   *Store
	id      uint64
	seenAt  Position // on a follower, no earlier than its first record
	slot    int      // its index in the Writer that holds tail
	retries retries  // only of messages that came back, in queues that count

	durable, claimed, compress bool

	// Changed under both locks.
	dropped bool
	lanes   []lane // by rising priority, of those that have been used
}

type lane struct {
	// A writer uses these without the queue's lock, so they are far from the counts that a consumer's core changes.
	priority uint8
	issued   uint64 // the next number to give out; guarded by tail
	crashed  uint64 // entries below it were recovered from a crash
	index.Lane
	taken uint64 // entries below it may have been delivered
}

// ID returns the queue's id. A Writer locks queues in the order of their ids.
func (q *Queue) ID() uint64 { return q.id }

// Durable reports whether persistent messages in the queue survive a restart.
func (q *Queue) Durable() bool { return q.durable }

// Dropped reports whether the queue has been discarded. A Writer's lock is enough to ask.
func (q *Queue) Dropped() bool { return q.dropped }

// grow makes sure that there is a lane for a priority.
func (q *Queue) grow(priority uint8) *lane {
	i, found := q.search(priority)
	if !found {
		q.lanes = slices.Insert(q.lanes, i, lane{Lane: index.NewLane(q.store.pages, q.id<<8|uint64(priority)), priority: priority})
	}
	return &q.lanes[i]
}

func (q *Queue) search(priority uint8) (i int, found bool) {
	for i < len(q.lanes) && q.lanes[i].priority < priority {
		i++
	}
	return i, i < len(q.lanes) && q.lanes[i].priority == priority
}

// lane returns the lane of a ref, or nil if its priority has not been used.
func (q *Queue) lane(ref Ref) *lane {
	for i := range q.lanes {
		if l := &q.lanes[i]; l.priority == ref.priority() {
			return l
		}
	}
	return nil
}

func (l *lane) head() (Ref, index.Entry, bool) {
	if l == nil || l.Ready() == 0 {
		return 0, index.Entry{}, false
	}
	seq, e := l.Peek()
	return MakeRef(l.priority, seq), e, true
}

// Freeze keeps writers out of the queue until Thaw. The caller does not hold the Mutex, and may
// meanwhile lock no other queue for writing, though it may call [Writer.Define].
func (q *Queue) Freeze() { q.tail.Lock() }

// Thaw ends Freeze. If dropped is set, the writers that have waited find the queue gone.
func (q *Queue) Thaw(dropped bool) {
	defer q.tail.Unlock()
	q.Lock()
	defer q.Unlock()
	q.dropped = q.dropped || dropped
}

// Counts returns how much the queue holds.
func (q *Queue) Counts() (total index.Counts) {
	for i := range q.lanes {
		c := q.lanes[i].Counts()
		total.Ready += c.Ready
		total.Live += c.Live
		total.ReadyBytes += c.ReadyBytes
		total.LiveBytes += c.LiveBytes
	}
	return total
}

// StoredBytes returns the size of the messages with their properties.
func (q *Queue) StoredBytes() (total int64) {
	for i := range q.lanes {
		total += q.lanes[i].StoredBytes()
	}
	return total
}

// Peek returns the next ready message: the oldest of the highest priority.
func (q *Queue) Peek() (Ref, index.Entry, bool) {
	for i := len(q.lanes) - 1; i >= 0; i-- {
		if l := &q.lanes[i]; l.Ready() > 0 {
			seq, e := l.Peek()
			return MakeRef(l.priority, seq), e, true
		}
	}
	return 0, index.Entry{}, false
}

// Lanes returns how many priorities the queue has used. Lane 0 is the lowest of them.
func (q *Queue) Lanes() int { return len(q.lanes) }

// PeekLane returns the oldest ready message of a lane.
func (q *Queue) PeekLane(i int) (Ref, index.Entry, bool) { return q.lanes[i].head() }

// PeekBeside returns the oldest ready message of ref's priority.
func (q *Queue) PeekBeside(ref Ref) (Ref, index.Entry, bool) { return q.lane(ref).head() }

// Take makes the message that Peek just returned no longer ready, and reports whether it
// may have been delivered before.
func (q *Queue) Take(ref Ref) (redelivered bool) {
	l := q.lane(ref)
	seq, _ := l.Take()
	redelivered = seq < l.taken
	l.taken = max(l.taken, seq+1)
	return redelivered
}

// Requeue makes a taken message ready again, in its old place.
func (q *Queue) Requeue(ref Ref) { q.lane(ref).Requeue(ref.seq()) }

// Entry returns the index entry of a message, if it is still in the queue.
func (q *Queue) Entry(ref Ref) (index.Entry, bool) {
	if l := q.lane(ref); l != nil {
		return l.Get(ref.seq())
	}
	return index.Entry{}, false
}

// Hold makes any ready message not ready, without counting that as a delivery.
func (q *Queue) Hold(ref Ref) bool { return q.has(ref) && q.lane(ref).Hold(ref.seq()) }

// IsReady reports whether a message is in the queue and not taken or held.
func (q *Queue) IsReady(ref Ref) bool { return q.has(ref) && q.lane(ref).IsReady(ref.seq()) }

// WasTaken reports whether a message may have been delivered.
func (q *Queue) WasTaken(ref Ref) bool { return q.has(ref) && ref.seq() < q.lane(ref).taken }

// OutlivedCrash reports whether this run recovered a message from a crash, which may have undone its removal.
func (q *Queue) OutlivedCrash(ref Ref) bool { return q.has(ref) && ref.seq() < q.lane(ref).crashed }

// Following returns the first message at or after ref, of the same priority, ready or not.
func (q *Queue) Following(ref Ref) (Ref, bool) {
	if !q.has(ref) {
		return 0, false
	}
	seq, ok := q.lane(ref).Following(ref.seq())
	return MakeRef(ref.priority(), seq), ok
}

// Span returns the bounds of the refs that a lane has used: all are at least first and below end.
// A queue that has had no message has an empty lane 0.
func (q *Queue) Span(i int) (first, end Ref) {
	if len(q.lanes) == 0 {
		return 0, 0
	}
	l := &q.lanes[i]
	return MakeRef(l.priority, 0), MakeRef(l.priority, l.Next())
}

func (q *Queue) has(ref Ref) bool { return q.lane(ref) != nil }

// CompressWhenCold has the queue's older messages compressed, even where their segments are full.
func (q *Queue) CompressWhenCold() { q.compress = true }

// settle removes a message and reports whether the log must hear of it.
func (q *Queue) settle(ref Ref) bool {
	if q.retries.count > 0 {
		q.retries.delete(ref)
	}
	return q.lane(ref).Settle(ref.seq()) && q.durable
}

// Walk visits every live entry. It takes the Mutex itself, a little at a time.
func (q *Queue) Walk(visit func(Ref, index.Entry)) { q.walk(&pacer{off: true}, visit) }

func (q *Queue) walk(p *pacer, visit func(Ref, index.Entry)) {
	const blocksPerLock, entryBytes = 256, 16
	priority, from, visited := 0, uint64(0), 0
	step := func() bool {
		q.Lock()
		defer q.Unlock()
		// By priority and not by index: a lane may be inserted between two steps.
		i, _ := q.search(uint8(priority))
		if priority > math.MaxUint8 || i == len(q.lanes) {
			return false
		}
		priority = int(q.lanes[i].priority)
		var more bool
		from, more = q.lanes[i].Walk(from, blocksPerLock, func(seq uint64, e index.Entry) {
			visited++
			visit(MakeRef(uint8(priority), seq), e)
		})
		if !more {
			priority++
		}
		return true
	}
	for ; step(); visited = 0 {
		p.giveWay(visited * entryBytes)
	}
}
