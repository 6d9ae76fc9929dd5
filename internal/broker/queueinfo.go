package broker

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

var queueLists = sync.Pool{New: func() any { return new([]*Queue) }}

// AllQueues yields the queues that the vhost had when the walk began, in no order, and with no lock
// held. It makes no garbage, for callers that look at every queue every few seconds.
func (v *VHost) AllQueues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		list := queueLists.Get().(*[]*Queue)
		*list = v.appendQueues(*list)
		slices.Values(*list)(yield)
		*list = emptied(*list)
		queueLists.Put(list)
	}
}

// Backlog is the part of a QueueInfo that is quickest to read.
type Backlog struct {
	index.Counts
	// Waiting is how many of those that are live and not ready are in retry backoff, or are dead
	// letters that no queue has taken yet.
	Waiting   int
	Consumers int
}

// Unacked returns how many messages are delivered and not yet answered.
func (b Backlog) Unacked() int { return b.Live - b.Ready - b.Waiting }

// Backlog returns what the queue holds, and how many consume from it.
func (q *Queue) Backlog() Backlog {
	q.Lock()
	defer q.Unlock()
	return q.backlog()
}

// Activity returns the queue's backlog and its counters, of one moment.
func (q *Queue) Activity() (Backlog, Counters) {
	q.Lock()
	defer q.Unlock()
	return q.backlog(), q.counters.load()
}

func (q *Queue) backlog() Backlog {
	return Backlog{Counts: q.stored.Counts(), Waiting: q.waiting(), Consumers: len(q.consumers)}
}

// Type returns classic, quorum or stream.
func (q *Queue) Type() string { return q.traits.queueType.String() }

// QueueInfo is a queue at one moment.
type QueueInfo struct {
	Backlog
	Counters Counters

	Type                string
	Durable, AutoDelete bool
	Owner               *Client // of an exclusive queue

	Settings             *policy.Settings
	Policy               *policy.Policy
	OperatorPolicy       *policy.Policy
	DeadLetterExchange   string
	DeadLetterRoutingKey string
	HasDeadLetter        bool

	// ActiveAt is when it last took a message, gave one out or heard of one, or else when it was made or loaded.
	ActiveAt time.Time
	// ConsumerCapacity is the part of the last few seconds, from 0 to 1, in which its consumers kept up.
	ConsumerCapacity float64
}

// Info describes the queue. It is cheap enough to call for every queue.
func (q *Queue) Info() QueueInfo {
	s, b := q.settings.Load(), q.vhost.broker
	info := QueueInfo{
		Type: q.Type(), Durable: q.durable, AutoDelete: q.autoDelete, Owner: q.owner,
		Settings: s.Settings, Policy: s.Policy, OperatorPolicy: s.OperatorPolicy,
	}
	if route := s.DeadLetter; route != nil {
		info.DeadLetterExchange, info.DeadLetterRoutingKey, info.HasDeadLetter = route.Exchange, string(route.RoutingKey), true
	}
	q.Lock()
	defer q.Unlock()
	info.Backlog, info.Counters, info.ActiveAt = q.backlog(), q.counters.load(), b.shownTime(max(q.activity.at, q.usedAt))
	if info.Consumers > 0 {
		info.ConsumerCapacity = float64(q.activity.capacityAt(b.clock.now()))
	}
	return info
}

// Arguments returns the queue's arguments, which include x-queue-type.
func (q *Queue) Arguments() proto.Table {
	return read(&q.vhost.topology, func() proto.Table { return q.arguments })
}

// Head describes the next message to be delivered.
type Head struct {
	Entered time.Time
	// Timestamp is its property of that name, in seconds, if HasTimestamp.
	Timestamp    uint64
	HasTimestamp bool

	ref store.Ref
}

// Head describes the next message to be delivered, if there is one. The first call for a message may wait for the disk.
func (q *Queue) Head() (head Head, ok bool) {
	b := q.vhost.broker
	_ = b.step(func(w *batch) error { // after a fault there is no head to show
		q.Lock()
		defer q.Unlock()
		ref, _, ready := q.stored.Peek()
		if !ready {
			return nil
		}
		if known := q.activity.head; known == nil || known.ref != ref {
			m := q.read(w, ref)
			if m == nil {
				return nil
			}
			properties := message.Properties(w.outgoing.in091(m))
			q.activity.head = &Head{b.shownTime(m.Time), properties.Timestamp(), properties.Has(proto.FlagTimestamp), ref}
		}
		head, ok = *q.activity.head, true
		return nil
	})
	return head, ok
}
