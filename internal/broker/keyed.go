package broker

import (
	"bytes"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/topic"
	"github.com/leveretmq/leveret/proto"
)

// keyedQueue is the kind of a hidden queue that keeps the last message of each key. It is one more
// target of a publish, so the message is stored once and the two are atomic. A message that is
// ready has yet to be put in the tree, which after a start is all of them.
type keyedQueue struct {
	workQueue
	queue *Queue
	role  keyedRole
	tree  topic.Tree[store.Ref]
	key   []byte
	// sessions has the ids of the queues at the start, until the marks of any others have been dropped.
	sessions map[string]bool
}

// keyedRole is what a vhost has a keyed queue for. Each is made when it is first needed.
type keyedRole int

const (
	retainedRole keyedRole = iota // by topic
	marksRole                     // by "QUEUE ID/MARK"
	willsRole                     // by the front end's key
	keyedRoles
)

var keyedLabels = [keyedRoles]string{"the retained messages", "the session state", "the wills"}

var keyedTraits = &traits{queueType: policy.Classic, persistent: true, keyed: true}

func newKeyedQueue(v *VHost, role keyedRole, stored *store.Queue) *keyedQueue {
	k := &keyedQueue{queue: newQueue(v, QueueSpec{Durable: true}, stored), role: role}
	k.queue.traits, k.queue.kind, k.queue.label = keyedTraits, k, keyedLabels[role]+" of vhost '"+v.name+"'"
	return k
}

func (b *Broker) loadKeyedQueue(r record, ref store.Ref) {
	v := b.loadedVHost(r.text("vhost"))
	id, _ := r.get("id").Int()
	if role, _ := r.get("role").Int(); role >= 0 && role < int64(keyedRoles) {
		k := newKeyedQueue(v, keyedRole(role), b.store.Claim(uint64(id)))
		k.queue.ref = ref
		v.keyed[role].Store(k)
	}
}

// keyedQueue returns one of the vhost's, which it makes if need be.
func (b *batch) keyedQueue(v *VHost, role keyedRole) (*keyedQueue, error) {
	if k := v.keyed[role].Load(); k != nil {
		return k, nil
	}
	err := b.change(v, func(c *Change) error {
		switch {
		case v.deleted:
			return refusal.New(refusal.NotFound, "vhost '%s' is deleted", v.name)
		case v.keyed[role].Load() != nil:
			return nil
		}
		k := newKeyedQueue(v, role, c.broker.store.NewQueue(true))
		c.undo = append(c.undo, func() { c.broker.store.Drop(k.queue.stored) })
		c.save(&k.queue.ref, newRecord().withText("vhost", v.name).with("role", proto.Int64(int64(role))).
			with("id", proto.Int64(int64(k.queue.stored.ID()))).as(definesKeyedQueue))
		c.then(func() { v.keyed[role].Store(k) })
		return nil
	})
	return v.keyed[role].Load(), err
}

func (v *VHost) appendKeyedQueues(queues []*Queue) []*Queue {
	for role := range v.keyed {
		if k := v.keyed[role].Load(); k != nil {
			queues = append(queues, k.queue)
		}
	}
	return queues
}

// deadline is none on arrival: a retained message gets its own when it is put in the tree.
func (*keyedQueue) deadline(*message.Message) (int64, bool) { return 0, false }

func (k *keyedQueue) advance(b *batch, q *Queue, _ *settings) {
	defer q.chargeState()
	for ref, _, ok := q.stored.Peek(); ok; ref, _, ok = q.stored.Peek() {
		if b.spent() {
			q.wakeAt(b.now)
			return
		}
		b.spend(costOfDeath)
		if m := q.read(b, ref); m != nil {
			q.stored.Take(ref)
			k.index(b, ref, m)
		}
	}
	k.sessions = nil
	if q.timed != nil {
		k.expire(b)
	}
}

// expire frees the retained messages whose time is over, which nobody may ever ask for.
func (k *keyedQueue) expire(b *batch) {
	const slack = 1024
	q, deadlines := k.queue, &k.queue.timed.deadlines
	isLive := func(ref store.Ref) bool {
		_, live := q.stored.Entry(ref)
		return live
	}
	if deadlines.Len() > 2*k.tree.Len()+slack { // most have been replaced
		deadlines.Retain(isLive)
	}
	for ; deadlines.Len() > 0; deadlines.RemoveFirst() {
		first := deadlines.First()
		if first.Due() > b.now || b.spent() {
			q.wakeAt(first.Due())
			return
		}
		b.spend(costOfDeath)
		if !isLive(first.Ref()) {
			continue
		}
		if m := q.read(b, first.Ref()); m != nil {
			k.key = message.AppendTopic(k.key[:0], m)
			k.remove(b, k.key)
		}
	}
}

func (k *keyedQueue) index(b *batch, ref store.Ref, m *message.Message) {
	var kept bool
	switch k.role {
	case retainedRole:
		k.key, kept = message.AppendTopic(k.key[:0], m), len(m.Body) > 0
	case willsRole:
		k.key, kept = append(k.key[:0], message.Mark(m)...), isWill(m)
	default:
		k.key = append(k.key[:0], message.Mark(m)...)
		kept = k.sessions == nil || !k.queue.stored.OutlivedCrash(ref) || k.sessions[sessionOf(k.key)]
	}
	if !kept {
		k.remove(b, k.key)
		b.writer.Settle(k.queue.stored, ref)
		return
	}
	if old, had := k.tree.Put(k.key, ref); had {
		b.writer.Settle(k.queue.stored, old)
	}
	if m.HasTTL && k.role == retainedRole { // a mark outlasts the message that it came with
		k.queue.timing().deadlines.Add(m.Time+m.TTL, ref)
	}
}

// remove drops the message of a key. The caller holds the queue's lock.
func (k *keyedQueue) remove(b *batch, key []byte) {
	if old, had := k.tree.Delete(key); had {
		b.writer.Settle(k.queue.stored, old)
	}
}

// use runs work under the queue's lock, unless the tree lacks messages and the step has no room to add them.
func (k *keyedQueue) use(b *batch, work func()) (done bool) {
	q := k.queue
	q.Lock()
	defer q.Unlock()
	if q.deleted {
		return true
	}
	if q.advance(b); q.stored.Counts().Ready > 0 {
		return false
	}
	work()
	q.advance(b)
	return true
}

// bodies returns a copy of each. The caller holds the queue's lock.
func (k *keyedQueue) bodies(b *batch) (all [][]byte) {
	for search := k.tree.Search("#"); !search.Done(); {
		if ref, found := search.Step(); found {
			if m := k.queue.read(b, ref); m != nil {
				all = append(all, bytes.Clone(m.Body))
			}
		}
	}
	return all
}

// storeKeyed writes a message that is for a keyed queue alone.
func (c *Client) storeKeyed(b *batch, k *keyedQueue, key, body []byte) error {
	m := message.Message{Properties: []byte{0, 0}, Body: body}
	b.stage.editor.SetMark(&m, key)
	b.stageMessage(&m, 0, []*Queue{k.queue})
	b.stage.source = c.publishesAs()
	return b.commitNow()
}

// checkRoom refuses a new key while the queues' memory is used up.
func (k *keyedQueue) checkRoom(key []byte) error {
	if !k.queue.overBudget() || k.has(key) {
		return nil
	}
	return errMemory("more of " + k.queue.label)
}

func (k *keyedQueue) has(key []byte) bool {
	k.queue.Lock()
	defer k.queue.Unlock()
	_, has := k.tree.Get(key)
	return has
}
