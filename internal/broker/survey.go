package broker

import (
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
)

// What follows is for callers that look at everything every few seconds, and so must make no garbage.

// snapshots keeps the slices that maps are copied to, so that the topology lock is not held while they are walked.
type snapshots[T any] struct{ pool sync.Pool }

var (
	queueSnapshots   snapshots[*Queue]
	bindingSnapshots snapshots[*Binding]
)

// with calls use with what items yields under the topology lock.
func (s *snapshots[T]) with(b *Broker, items iter.Seq[T], use func([]T)) {
	snapshot, _ := s.pool.Get().(*[]T)
	if snapshot == nil {
		snapshot = new([]T)
	}
	*snapshot = read(b, func() []T { return slices.AppendSeq((*snapshot)[:0], items) })
	use(*snapshot)
	clear(*snapshot)
	s.pool.Put(snapshot)
}

// AllQueues yields the queues that the vhost had when the walk began, in no order, and with no lock held.
func (v *VHost) AllQueues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		queueSnapshots.with(v.broker, maps.Values(v.queues), func(queues []*Queue) {
			for group := range slices.Chunk(queues, prefetchedQueues) {
				prefetch(group)
				for _, q := range group {
					if !yield(q) {
						return
					}
				}
			}
		})
	}
}

const prefetchedQueues = 64

// prefetch reads fields that never change, for the sake of the cache. Here the misses of many queues
// overlap; a caller that takes each one's lock would wait for them one by one.
//
//go:noinline
func prefetch(queues []*Queue) (unused uint64) {
	for _, q := range queues {
		unused += uint64(len(q.name)) + uint64(q.maxPriority) + uint64(len(q.label))
	}
	for _, q := range queues {
		if unused += q.stored.ID(); q.name != "" {
			unused += uint64(q.name[0])
		}
	}
	return unused
}

// AllOutgoing is Outgoing, one binding at a time.
func (x *Exchange) AllOutgoing() iter.Seq[BindingSpec] {
	return func(yield func(BindingSpec) bool) {
		bindingSnapshots.with(x.vhost.broker, maps.Values(x.outgoing), func(bindings []*Binding) {
			for _, b := range bindings {
				if !yield(b.spec()) {
					return
				}
			}
		})
	}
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
	backlog := Backlog{Counts: q.stored.Counts(), Consumers: len(q.consumers)}
	if q.timed != nil {
		backlog.Waiting = q.timed.waiting
	}
	return backlog
}

// Type returns classic, quorum or stream.
func (q *Queue) Type() string { return q.queueType.String() }
