package store

import (
	"iter"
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
	durable bool
	claimed bool

	// Changed under both locks.
	lanes   []lane
	dropped bool

	slot           int           // its index in the Writer that holds tail
	deliveryCounts map[Ref]retry // only of messages that came back, in queues that count
	compress       bool
}

// retry is what is known of a message that has come back.
type retry struct {
	count uint32
	due   int64 // when it may be delivered again, in Unix milliseconds, or 0
}

type lane struct {
	index.Lane
	issued  uint64 // the next number to give out; guarded by tail
	taken   uint64 // entries below it may have been delivered
	crashed uint64 // entries below it were recovered from a crash
}

// ID returns the queue's id. A Writer locks queues in the order of their ids.
func (q *Queue) ID() uint64 { return q.id }

// Durable reports whether persistent messages in the queue survive a restart.
func (q *Queue) Durable() bool { return q.durable }

// Dropped reports whether the queue has been discarded. A Writer's lock is enough to ask.
func (q *Queue) Dropped() bool { return q.dropped }

// grow makes sure that there is a lane for a priority.
func (q *Queue) grow(priority uint8) *lane {
	for len(q.lanes) <= int(priority) {
		q.lanes = append(q.lanes, lane{Lane: index.NewLane(q.store.pages, q.id<<8|uint64(len(q.lanes)))})
	}
	return &q.lanes[priority]
}

func (q *Queue) lane(ref Ref) *lane { return &q.lanes[ref.priority()] }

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

// Peek returns the next ready message: the oldest of the highest priority.
func (q *Queue) Peek() (Ref, index.Entry, bool) {
	for priority := len(q.lanes) - 1; priority >= 0; priority-- {
		if l := &q.lanes[priority]; l.Ready() > 0 {
			seq, e := l.Peek()
			return MakeRef(uint8(priority), seq), e, true
		}
	}
	return 0, index.Entry{}, false
}

// Priorities returns one more than the highest priority that the queue has held.
func (q *Queue) Priorities() int { return len(q.lanes) }

// PeekAt returns the oldest ready message of one priority.
func (q *Queue) PeekAt(priority int) (Ref, index.Entry, bool) {
	if priority >= len(q.lanes) || q.lanes[priority].Ready() == 0 {
		return 0, index.Entry{}, false
	}
	seq, e := q.lanes[priority].Peek()
	return MakeRef(uint8(priority), seq), e, true
}

// Take makes the message that Peek or PeekAt just returned no longer ready, and reports whether it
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
	if !q.has(ref) {
		return index.Entry{}, false
	}
	return q.lane(ref).Get(ref.seq())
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

// Span returns the bounds of the refs that a priority has used: all are at least first and below end.
func (q *Queue) Span(priority int) (first, end Ref) {
	first = MakeRef(uint8(priority), 0)
	if priority >= len(q.lanes) {
		return first, first
	}
	return first, first + Ref(q.lanes[priority].Next())
}

func (q *Queue) has(ref Ref) bool { return int(ref.priority()) < len(q.lanes) }

// CompressWhenCold has the queue's older messages compressed, even where their segments are full.
func (q *Queue) CompressWhenCold() { q.compress = true }

// DeliveryCount returns how often [Writer.CountDelivery] has been called for a message.
func (q *Queue) DeliveryCount(ref Ref) int { return int(q.deliveryCounts[ref].count) }

// Due returns the time last given to [Writer.CountDelivery] for a message.
func (q *Queue) Due(ref Ref) int64 { return q.deliveryCounts[ref].due }

// Retries yields the messages that have a due time, in no order.
func (q *Queue) Retries() iter.Seq2[Ref, int64] {
	return func(yield func(Ref, int64) bool) {
		for ref, r := range q.deliveryCounts {
			if r.due != 0 && !yield(ref, r.due) {
				return
			}
		}
	}
}

// ClearDue forgets a message's due time, which has passed.
func (q *Queue) ClearDue(ref Ref) { q.setRetry(ref, retry{count: q.deliveryCounts[ref].count}) }

func (q *Queue) setRetry(ref Ref, r retry) {
	if q.deliveryCounts == nil {
		q.deliveryCounts = make(map[Ref]retry)
	}
	q.deliveryCounts[ref] = r
}

// settle removes a message and reports whether the log must hear of it.
func (q *Queue) settle(ref Ref) bool {
	if q.deliveryCounts != nil {
		delete(q.deliveryCounts, ref)
	}
	return q.lane(ref).Settle(ref.seq()) && q.durable
}

// forgetSettledCounts drops the delivery counts of messages that went in bulk.
func (q *Queue) forgetSettledCounts() {
	for ref := range q.deliveryCounts {
		if _, live := q.Entry(ref); !live {
			delete(q.deliveryCounts, ref)
		}
	}
}

// Walk visits every live entry. It takes the Mutex itself, a little at a time.
func (q *Queue) Walk(visit func(Ref, index.Entry)) { q.walk(&pacer{off: true}, visit) }

func (q *Queue) walk(p *pacer, visit func(Ref, index.Entry)) {
	const blocksPerLock, entryBytes = 256, 16
	priority, from, visited := 0, uint64(0), 0
	step := func() bool {
		q.Lock()
		defer q.Unlock()
		if priority >= len(q.lanes) {
			return false
		}
		var more bool
		from, more = q.lanes[priority].Walk(from, blocksPerLock, func(seq uint64, e index.Entry) {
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
