package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/topic"
)

// RetainedCopy gives a new subscription's queue the retained messages that it matches.
// [message.RetainedFor] tells them from others.
type RetainedCopy struct {
	client *Client
	from   *keyedQueue
	to     *Queue
	filter string
	search *topic.Search[store.Ref]
	done   bool

	// unsure is the topics to look at again, each with the message that the queue has had of it, if any.
	unsure []retainedMessage
	staged []retainedMessage
	room   admission
}

type retainedMessage struct {
	topic []byte
	ref   store.Ref
	taken bool
}

// CopyRetained prepares a copy, which [RetainedCopy.Advance] carries out.
func (c *Client) CopyRetained(queue, filter string) (*RetainedCopy, error) {
	if _, err := c.begin(); err != nil {
		return nil, err
	}
	q, err := c.queue(queue)
	if err = cmp.Or(err, c.checkSubscription(queue, &Subscription{Filter: filter})); err != nil {
		return nil, err
	}
	k := c.vhost.keyed[retainedRole].Load()
	return &RetainedCopy{client: c, from: k, to: q, filter: filter, done: k == nil || !topic.ValidFilter(filter)}, nil
}

// Advance copies as many as the queue and the store have room for. The client may be [Client.Busy] with that.
// Nothing wakes it when there is more room.
func (r *RetainedCopy) Advance() error {
	if r.done {
		return nil
	}
	if _, err := r.client.begin(); err != nil {
		return err
	}
	r.client.carryOut(r.step)
	return nil
}

// Done reports whether all have been copied.
func (r *RetainedCopy) Done() bool { return r.done }

func (r *RetainedCopy) step(b *batch) (over bool) {
	c, st := r.client, &b.stage
	// Copies may pass the quota a little, because the retained messages themselves may fill it.
	if c.broker.store.DiskLow() || c.vhost.overdrawn() {
		return true
	}
	defer st.reset()
	if r.search == nil { // a commit that is under way may have been routed before the subscription was made
		b.flush()
		b.writer.Lock(r.from.queue.stored)
		_, _ = b.writer.Commit() // it only unlocks
	}
	r.room = r.to.admission(r.to.settings.Load(), false)
	fits, more := true, false
	if !r.from.use(b, func() { fits, more = r.stageSome(b) }) {
		return false
	}
	if len(st.messages) == 0 {
		r.done = fits && !more
		return !fits || !more
	}
	st.source = c.publishesAs()
	end, err := b.commit()
	if err != nil {
		c.Kick(refusal.From(storeError(err)))
		return true
	}
	b.barrier = max(b.barrier, end)
	for i, m := range r.staged {
		m.taken = st.messages[i].outcome&Refused == 0 // a publisher may have used up the room
		r.unsure, fits = append(r.unsure, m), fits && m.taken
	}
	r.staged, r.done = nil, st.messages[0].outcome == 0 // the queue has gone
	return r.done || !fits
}

// stageSome runs under the lock of the retained messages. It stops at the first that does not fit in the queue.
func (r *RetainedCopy) stageSome(b *batch) (fits, more bool) {
	tree, unsure := &r.from.tree, r.unsure
	r.unsure, fits = nil, true
	for _, old := range unsure {
		// A message that has replaced one may have reached the queue ahead of the copy, and must be the last.
		if ref, has := tree.Get(old.topic); has && (!old.taken || ref != old.ref) {
			fits = r.stage(b, ref) && fits
		}
	}
	if r.search == nil {
		r.search = tree.Search(r.filter)
	}
	for fits && !r.search.Done() && !b.stage.full() && !b.spent() {
		b.spend(costOfAnswer)
		if ref, matches := r.search.Step(); matches {
			fits = r.stage(b, ref)
		}
	}
	return fits, !r.search.Done()
}

func (r *RetainedCopy) stage(b *batch, ref store.Ref) (fits bool) {
	b.spend(costOfDeath)
	stored := r.from.queue.read(b, ref)
	if stored == nil {
		return true
	}
	name := message.AppendTopic(nil, stored)
	left := stored.TTL - (b.now - stored.Time)
	switch limits := r.room.settings; {
	case stored.HasTTL && left <= 0:
		r.from.remove(b, name)
		return true
	case limits != nil && int64(len(stored.Body)) > limits.MaxBytes: // it would hold up the rest for good
		return true
	case !r.room.admit(len(stored.Body)):
		r.unsure = append(r.unsure, retainedMessage{topic: name})
		return false
	}
	m := message.Copy(stored, b.stage.editor.Keep)
	properties := message.Properties(&m)
	m.TTL, m.Persistent = left, properties.DeliveryMode() == message.PersistentMode
	b.stage.editor.SetRetainedFor(&m, []byte(r.filter))
	s := b.stageMessage(&m, 0, []*Queue{r.to})
	s.moved, s.needsAll = true, true // so that a refusal makes no dead letter
	r.staged = append(r.staged, retainedMessage{topic: name, ref: ref})
	return true
}
