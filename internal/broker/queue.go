package broker

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// QueueSpec is what a queue is declared with.
type QueueSpec struct {
	Name       string
	Durable    bool
	AutoDelete bool
	Arguments  proto.Table
	// NamePrefix starts the name that the broker makes up for want of one. It defaults to "amq.gen-".
	NamePrefix string

	owner *Client // of an exclusive queue
}

// Queue holds messages. What it does with them is up to its [kind].
type Queue struct {
	endpoint
	stored *store.Queue
	label  string // how errors and logs name it

	// Set when the queue is made.
	kind         kind
	traits       *traits
	owner        *Client
	autoDelete   bool
	singleActive bool
	maxPriority  uint8

	listed    int32       // its index in the vhost's queueList; changed under both the vhost's locks
	arguments proto.Table // the same
	ref       store.Ref   // guarded by the vhost's draft

	settings   atomic.Pointer[settings]
	stateBytes atomic.Int64 // its part of the memory budget
	job        job

	// Guarded by the queue's lock.
	consumers []*Consumer // oldest first, or in line to be the single active one
	rotation  rotation    // those of them that may have credit
	// awaited is true while whatever is ready arrived when a consumer was waiting for it. Such
	// messages are delivered without a look at their age, so a time to live of 0 means "now or never".
	awaited bool
	lifetime
	quotaBytes  int64
	timed       *timedState  // nil until a message has a time to live, or a backoff
	outbox      *outbox      // nil until a message is forwarded
	demand      *demand      // nil until it is federated
	annotations *annotations // nil while no consumer has added any
	jobAt       int64        // when its job is due, or 0
	activity    activity
	counters    lazyCounters
}

func newQueue(v *VHost, spec QueueSpec, stored *store.Queue) *Queue {
	q := &Queue{stored: stored, autoDelete: spec.AutoDelete, owner: spec.owner, arguments: v.shareArguments(spec.Arguments)}
	q.endpoint = endpoint{vhost: v, name: spec.Name, durable: spec.Durable, queue: q}
	q.label = q.resource().String()
	q.singleActive = field.Flag(spec.Arguments, "x-single-active-consumer")
	q.maxPriority = uint8(field.Int(spec.Arguments, "x-max-priority"))
	q.job.work, q.activity.at = q, v.broker.clock.now()
	q.settings.Store(plainSettings)
	q.setKind(policy.TypeOf(spec.Arguments))
	return q
}

// shareArguments lets queues that are made alike, one after another, have one copy. The caller has the vhost's draft.
func (v *VHost) shareArguments(arguments proto.Table) proto.Table {
	if !bytes.Equal(arguments, v.lastArguments) {
		v.lastArguments = slices.Clip(arguments)
	}
	return v.lastArguments
}

// Lock takes the queue's lock, which is the stored queue's.
func (q *Queue) Lock() { q.stored.Lock() }

// Unlock releases the queue's lock.
func (q *Queue) Unlock() { q.stored.Unlock() }

// advance does what the queue's state calls for, as far as the budget allows, and has its job run
// for the rest. It follows everything that changes the queue. The caller holds the queue's lock.
func (q *Queue) advance(b *batch) {
	if q.deleted {
		return
	}
	s := q.settings.Load()
	q.kind.advance(b, q, s)
	if q.outbox != nil {
		q.outbox.watch(b, q)
	}
	if s.Expires != policy.Unlimited && len(q.consumers) == 0 {
		q.wakeAt(q.usedAt + s.Expires)
	}
	q.charge()
}

// charge brings the queue's parts of the memory budget and of the vhost's quota up to date. Whatever
// removes messages and does not advance the queue afterwards must call it. The caller holds the queue's lock.
func (q *Queue) charge() {
	if q.settings.Load() != plainSettings || q.timed != nil || q.stateBytes.Load() != 0 {
		q.chargeState()
	}
	q.chargeQuota()
}

func (q *Queue) lockAndAdvance(b *batch) {
	q.Lock()
	defer q.Unlock()
	q.advance(b)
}

// wakeAt has the queue's job run no later than at. The caller holds the queue's lock.
func (q *Queue) wakeAt(at int64) {
	if q.jobAt == 0 || at < q.jobAt {
		q.jobAt = at
		q.vhost.broker.workers.schedule(&q.job, at)
	}
}

// step is the queue's job.
func (q *Queue) step(b *batch) {
	q.Lock()
	q.jobAt = 0
	o := q.outbox
	deleted, retries := q.deleted, o != nil && len(o.stuck) > 0 && o.retryAt <= b.now
	q.Unlock()
	if deleted {
		return
	}
	if retries {
		q.retryStuck(b, o)
	}
	if s := q.settings.Load(); s.dedup != nil {
		s.dedup.tidy(b, s.Dedup)
	}
	if !q.deleteIfUnwanted(b) {
		q.lockAndAdvance(b)
	}
}

// read returns a message, which is valid until the next read or until the queue's lock is let go.
// It returns nil for one that is gone, or damaged, which it drops. The caller holds the queue's lock.
func (q *Queue) read(b *batch, ref store.Ref) *message.Message {
	m := &b.outgoing.message
	if b.reader.Read(q.stored, ref, q.label, m) {
		b.spend(len(m.Body) * costOfByte)
		if q.annotations != nil {
			q.applyAnnotations(b, ref, m)
		}
		return m
	}
	if _, live := q.stored.Entry(ref); live {
		b.writer.Settle(q.stored, ref)
		q.charge()
	}
	return nil
}
