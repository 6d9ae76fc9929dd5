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
	return walk(v.broker, v.queues, &queueSnapshots, prefetchQueues)
}

// AllOutgoing is Outgoing, one binding at a time.
func (x *Exchange) AllOutgoing() iter.Seq[BindingSpec] {
	return func(yield func(BindingSpec) bool) {
		walk(x.vhost.broker, x.outgoing, &bindingSnapshots, prefetchBindings)(func(b *Binding) bool { return yield(b.spec()) })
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

func walk[K comparable, T any](b *Broker, m map[K]*T, snapshots *sync.Pool, prefetch func([]*T) int) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		s := snapshots.Get().(*snapshot[T])
		s.found = read(b, func() []*T { return slices.AppendSeq(slices.Grow(s.found[:0], len(m)), maps.Values(m)) })
		items := s.inMemoryOrder()
		defer func() {
			clear(s.found)
			clear(items)
			snapshots.Put(s)
		}()
		for group := range slices.Chunk(items, prefetchGroup) {
			prefetch(group)
			for _, item := range group {
				if !yield(item) {
					return
				}
			}
		}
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

// prefetchGroup is how many items are brought into the cache together. Their misses overlap there,
// and a caller that works on each in turn would wait for them one by one.
const prefetchGroup = 64

// The prefetches read only what needs no lock.
//
//go:noinline
func prefetchQueues(queues []*Queue) (unused int) {
	for _, q := range queues {
		unused += len(q.name) + len(q.label)
	}
	for _, q := range queues {
		if unused += int(q.stored.ID()) + firstByte(q.name); q.settings.Load().policy != nil {
			unused++
		}
	}
	return unused
}

//go:noinline
func prefetchBindings(bindings []*Binding) (unused int) {
	for _, b := range bindings {
		unused += len(b.destination.name) + firstByte(b.routingKey)
	}
	for _, b := range bindings {
		unused += firstByte(b.destination.name)
	}
	return unused
}

func firstByte(text string) int {
	if text == "" {
		return 0
	}
	return int(text[0])
}

// Backlog is the part of a QueueInfo that is quickest to read.
type Backlog struct {
	index.Counts
	Waiting, Consumers int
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
