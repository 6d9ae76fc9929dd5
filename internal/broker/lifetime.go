package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// lifetime is what decides when a queue goes. The queue's lock guards it.
type lifetime struct {
	usedAt   int64
	deserted bool // it is auto-delete, and its last consumer has left
	orphaned bool // it is exclusive, and its client has gone
	// condemned is set from the decision to delete it until that is carried out or has failed. Nothing may start to use it meanwhile.
	condemned bool
	deleted   bool
}

func (q *Queue) record(arguments proto.Table) []byte {
	return newRecord().withText("vhost", q.vhost.name).withText("name", q.name).with("id", proto.Int64(int64(q.stored.ID()))).
		withFlag("auto_delete", q.autoDelete).withTable("arguments", arguments).as(definesQueue)
}

func (b *Broker) loadQueue(r record, ref store.Ref) {
	v := b.loadedVHost(r.text("vhost"))
	id, _ := r.get("id").Int()
	spec := QueueSpec{Name: r.text("name"), Durable: true, AutoDelete: r.flag("auto_delete"), Arguments: r.table("arguments")}
	q := newQueue(v, spec, b.store.Claim(uint64(id)))
	if old := v.queues.draft[q.name]; old != nil {
		q.ref = old.ref
	}
	b.supersede(&q.ref, ref)
	v.loadQueue(q)
}

func (v *VHost) loadQueue(q *Queue) {
	if old := v.queues.live[q.name]; old != nil {
		old.unlist()
	}
	v.queues.load(q.name, q)
	q.list()
}

func (q *Queue) list() {
	v := q.vhost
	q.listed, v.queueList = int32(len(v.queueList)), append(v.queueList, q)
}

func (q *Queue) unlist() {
	list := q.vhost.queueList
	last := len(list) - 1
	list[q.listed], list[last].listed = list[last], q.listed
	list[last], q.vhost.queueList = nil, list[:last]
}

// withQueueType returns the spec's arguments with the type that the queue is to have.
func (m *VHostMetadata) withQueueType(spec QueueSpec) proto.Table {
	if _, given := spec.Arguments.Get("x-queue-type"); given {
		return spec.Arguments
	}
	name := policy.Classic.String()
	if spec.Durable && !spec.AutoDelete {
		name = cmp.Or(m.DefaultQueueType, name)
	}
	return spec.Arguments.With("x-queue-type", proto.String(name))
}

// DeclareQueue makes a queue, or checks that the one of that name is the same.
func (c *Change) DeclareQueue(v *VHost, spec QueueSpec) (q *Queue, created bool, err error) {
	c.enter(v)
	spec.Arguments = v.metadata.withQueueType(spec)
	if q = v.queues.draft[spec.Name]; q != nil {
		c.durable = c.durable || q.durable
		return q, false, q.checkSame(spec)
	}
	if err := v.checkNewQueue(spec); err != nil {
		return nil, false, err
	}
	known := v.rules.Load()
	inForce := known.policies.Queue(spec.Name, spec.Arguments)
	if inForce.Undecided != nil {
		return nil, false, inForce.Undecided
	}
	q = newQueue(v, spec, c.broker.store.NewQueue(spec.Durable))
	c.undo = append(c.undo, func() { c.broker.store.Drop(q.stored) })
	c.then(func() {
		if current := v.rules.Load(); current != known { // the same change has policies
			inForce = current.policies.Queue(q.name, q.arguments)
		}
		q.configure(c.batch, inForce)
		q.lockAndAdvance(c.batch)
		q.owner.own(q, true)
		c.noteNewQueue(q)
		c.batch.counters[QueuesCreated]++
	})
	v.queues.put(c, q.name, q)
	c.show(&v.topology, q.list)
	c.then(func() { c.broker.noteFederated(q.Policy()) }) // once the queue can be found
	if q.durable {
		c.save(&q.ref, q.record(q.arguments))
	}
	return q, true, nil
}

func (v *VHost) checkNewQueue(spec QueueSpec) error {
	r := v.queueResource(spec.Name)
	if err := cmp.Or(v.checkNew(r), policy.CheckQueue(r, spec.Arguments)); err != nil {
		return err
	}
	if limit, full := reached(v.rules.Load().limits, LimitQueues, len(v.queues.draft)); full {
		return refusal.New(refusal.Precondition, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", spec.Name, v.name, limit).Because(refusal.AtLimit)
	}
	var property string
	switch {
	case policy.TypeOf(spec.Arguments) == policy.Classic:
		return nil
	case spec.AutoDelete:
		property = "auto-delete"
	case spec.owner != nil:
		property = "exclusive-owner"
	case !spec.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return refusal.New(refusal.Precondition, "invalid property '%s' for %s", property, r)
}

// setArguments changes a queue's arguments. Its settings are left to the caller.
func (c *Change) setArguments(q *Queue, arguments proto.Table) {
	c.enter(q.vhost)
	c.show(&q.vhost.topology, func() { q.arguments = arguments })
	if q.durable {
		c.save(&q.ref, q.record(arguments))
	}
}

func (q *Queue) errLocked() error {
	return refusal.New(refusal.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", q.label)
}

// own notes whether a queue that is exclusive to the client exists. c is nil for any other queue.
func (c *Client) own(q *Queue, exists bool) {
	if c == nil {
		return
	}
	c.mailMu.Lock()
	defer c.mailMu.Unlock()
	if exists {
		c.exclusive.Put(q, q)
	} else {
		c.exclusive.Delete(q)
	}
}

func (c *Client) exclusiveQueues() []*Queue {
	c.mailMu.Lock()
	defer c.mailMu.Unlock()
	return slices.Collect(c.exclusive.Values())
}

// orphan is the task of deleting an exclusive queue whose client has gone.
func (q *Queue) orphan(b *batch) (done bool) {
	q.Lock()
	q.orphaned = true
	q.Unlock()
	q.deleteIfUnwanted(b)
	return true
}

// unwanted reports whether the queue is to go on the broker's own account. The caller holds its lock.
func (q *Queue) unwanted(now int64) bool {
	expires := q.settings.Load().Expires
	return !q.deleted && (q.orphaned || q.deserted || len(q.consumers) == 0 && expires != policy.Unlimited && now-q.usedAt >= expires)
}

var errWanted = errors.New("the queue is in use again")

// deleteIfUnwanted reports whether the queue has gone, or is about to. If it cannot go now, its job tries again.
func (q *Queue) deleteIfUnwanted(b *batch) bool {
	q.Lock()
	unwanted := q.unwanted(b.now)
	q.Unlock()
	if !unwanted {
		return false
	}
	err := b.change(q.vhost, func(c *Change) error {
		return c.deleteQueueIf(q, func() error {
			if !q.unwanted(b.now) {
				return errWanted
			}
			c.blameLifetime(q)
			return nil
		})
	})
	wait := int64(busyMillis)
	switch {
	case err == nil:
		return true
	case errors.Is(err, errWanted):
		return false
	case !errors.Is(err, ErrLater):
		b.broker.logger.Warn("an unused queue could not be deleted", "vhost", q.vhost.name, "queue", q.name, "error", err)
		wait = retryMillis
	}
	b.broker.workers.schedule(&q.job, b.now+wait)
	return true
}

// deleteQueueIf deletes a queue unless check, which runs under its lock, objects. From the check on
// nothing is added to it and nobody starts to use it, so what check saw is what is deleted.
func (c *Change) deleteQueueIf(q *Queue, check func() error) error {
	q.stored.Freeze()
	c.undo = append(c.undo, func() {
		q.Lock()
		q.condemned = false
		q.Unlock()
		q.stored.Thaw(false)
	})
	q.Lock()
	defer q.Unlock()
	if err := check(); err != nil {
		return err
	}
	q.condemned = true
	c.undefineQueue(q)
	c.then(func() { q.stored.Thaw(true) }) // by then the writers that waited cannot route to it again
	c.dropMessages(q)
	return nil
}

// deleteQueue removes a queue with its bindings and messages, and cancels its consumers.
func (c *Change) deleteQueue(q *Queue) {
	c.undefineQueue(q)
	c.dropMessages(q)
}

func (c *Change) undefineQueue(q *Queue) {
	switch v := q.vhost; q {
	case v.queues.draft[q.name]:
		v.queues.remove(c, q.name)
		c.show(&v.topology, q.unlist)
		c.then(func() {
			c.batch.counters[QueuesDeleted]++
			c.noteDeletedQueue(q)
			c.broker.noteFederated(q.Policy())
		})
	case v.replyQueues.draft[q.name]:
		v.replyQueues.remove(c, q.name)
	}
	c.forget(&q.ref)
	c.unbindIncoming(&q.endpoint)
}

func (c *Change) dropMessages(q *Queue) {
	c.then(func() {
		q.dismissConsumers(c.batch)
		q.owner.own(q, false)
		c.broker.workers.cancel(&q.job)
		c.broker.store.Drop(q.stored)
		q.dropMarks(c.batch)
	})
}

func (q *Queue) dismissConsumers(b *batch) {
	q.Lock()
	defer q.Unlock()
	q.deleted, q.timed = true, nil
	if o := q.outbox; o != nil {
		o.fresh, o.stuck, o.line = nil, nil, nil
	}
	for _, c := range q.consumers {
		c.leaveRotation()
		c.schedule(b)
	}
	q.consumers = nil
	q.chargeState()
	q.chargeQuota()
}
