package broker

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
)

// What follows is for callers that look at everything every few seconds, and so must make no garbage.

// AllQueues yields the queues that the vhost had when the walk began, in no order, and with no lock held.
func (v *VHost) AllQueues() iter.Seq[*Queue] {
	return walk(v.broker, &queueSnapshots, func(dst []*Queue) []*Queue {
		return slices.AppendSeq(slices.Grow(dst, len(v.queues)), maps.Values(v.queues))
	})
}

// Outgoing yields the bindings whose source is the exchange, in no order.
func (x *Exchange) Outgoing() iter.Seq[BindingSpec] {
	return func(yield func(BindingSpec) bool) {
		walk(x.vhost.broker, &bindingSnapshots, x.outgoing.appendTo)(func(b *Binding) bool { return yield(b.spec()) })
	}
}

// snapshot is a copy of a map's values, to be walked without the topology lock.
type snapshot[T any] struct {
	found, ordered []*T
	starts         []int32 // where in ordered each region of memory goes
}

var (
	queueSnapshots   = sync.Pool{New: func() any { return new(snapshot[Queue]) }}
	bindingSnapshots = sync.Pool{New: func() any { return new(snapshot[Binding]) }}
)

// walk takes a snapshot under the topology lock, and yields it without.
func walk[T any](b *Broker, snapshots *sync.Pool, take func(dst []*T) []*T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		s := snapshots.Get().(*snapshot[T])
		defer snapshots.Put(s)
		s.found = read(b, func() []*T { return take(s.found[:0]) })
		items := s.inMemoryOrder()
		defer clear(s.found)
		defer clear(items)
		slices.Values(items)(yield)
	}
}

// inMemoryOrder returns a large snapshot roughly in the order in which it lies in memory. Reading
// 100,000 items in a map's order is mostly waiting for cache and TLB misses.
func (s *snapshot[T]) inMemoryOrder() []*T {
	const regions, regionBytes = 1 << 14, 8 << 10
	if len(s.found) < regions {
		return s.found
	}
	region := func(item *T) uintptr { return reflect.ValueOf(item).Pointer() / regionBytes % regions }
	s.starts = append(s.starts[:0], make([]int32, regions+1)...)
	for _, item := range s.found {
		s.starts[region(item)+1]++
	}
	for i := range regions {
		s.starts[i+1] += s.starts[i]
	}
	s.ordered = append(s.ordered[:0], s.found...)
	for _, item := range s.found {
		next := &s.starts[region(item)]
		s.ordered[*next] = item
		*next++
	}
	return s.ordered
}

// Backlog is the part of a QueueInfo that is quickest to read.
type Backlog struct {
	index.Counts
	// Waiting is how many of those that are live and not ready are in retry backoff.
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
	return q.backlog(), q.counters
}

func (q *Queue) backlog() Backlog {
	backlog := Backlog{Counts: q.stored.Counts(), Consumers: len(q.consumers)}
	if q.timed != nil {
		backlog.Waiting = q.timed.waiting
	}
	return backlog
}

// Type returns classic, quorum or stream.
func (q *Queue) Type() string { return q.queueType.String() }
