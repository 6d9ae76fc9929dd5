package store

import (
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

	slot           int            // its index in the Writer that holds tail
	deliveryCounts map[Ref]uint32 // only of messages that came back, in queues that count
}

type lane struct {
	index.Lane
	issued uint64 // the next number to give out; guarded by tail
	taken  uint64 // entries below it may have been delivered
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
			return makeRef(uint8(priority), seq), e, true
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
	return makeRef(uint8(priority), seq), e, true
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
	if int(ref.priority()) >= len(q.lanes) {
		return index.Entry{}, false
	}
	return q.lane(ref).Get(ref.seq())
}

// DeliveryCount returns how often [Writer.CountDelivery] has been called for a message.
func (q *Queue) DeliveryCount(ref Ref) int { return int(q.deliveryCounts[ref]) }

func (q *Queue) setDeliveryCount(ref Ref, count uint32) {
	if q.deliveryCounts == nil {
		q.deliveryCounts = make(map[Ref]uint32)
	}
	q.deliveryCounts[ref] = count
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

// walk visits every live entry. It takes the Mutex itself, a little at a time.
func (q *Queue) walk(visit func(Ref, index.Entry)) {
	const blocksPerLock = 256
	priority, from := 0, uint64(0)
	step := func() bool {
		q.Lock()
		defer q.Unlock()
		if priority >= len(q.lanes) {
			return false
		}
		var more bool
		from, more = q.lanes[priority].Walk(from, blocksPerLock, func(seq uint64, e index.Entry) {
			visit(makeRef(uint8(priority), seq), e)
		})
		if !more {
			priority++
		}
		return true
	}
	for step() {
	}
}
