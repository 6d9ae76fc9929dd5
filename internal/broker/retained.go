package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/topic"
)

// TopicPublication is a message for a topic. Its properties and body must stay unchanged until the turn ends or is flushed.
type TopicPublication struct {
	Topic, Properties, Body []byte
	// Extra is stored with the message, for [message.Extra].
	Extra []byte
	// Retain makes it the topic's retained message or, if its body is empty, removes that.
	Retain bool
	// AllOrNone has no queue take it if one refuses, so that sending it again makes no duplicate.
	AllOrNone bool
	// Mark, if set, is given to the queue Session in the same atomic step.
	Session, Mark string
	// Will, if set in place of those, is the key of a stored will, which is removed in the same atomic step.
	Will string
}

// topicParts is what a publication to a topic has beyond any other.
type topicParts struct {
	name, extra, mark []byte
	keyed             [keyedRoles]*keyedQueue
	allOrNone         bool
	// frees is set if it removes a retained message. It passes the alarms, or those could fill a vhost for good.
	frees bool
}

var topicExchange = []byte(TopicExchange)

// PublishTopic is Publish for a topic.
func (ch *Channel) PublishTopic(p *TopicPublication) error {
	c := ch.owner()
	b, err := c.admit()
	switch {
	case err != nil:
		return err
	case !topic.Valid(p.Topic):
		return refusal.New(refusal.Malformed, "%.255q is not a valid topic", p.Topic)
	case len(p.Extra) > MaxFrameBytes:
		return errLargeProperties(len(p.Extra))
	}
	t := topicParts{name: p.Topic, extra: p.Extra, allOrNone: p.AllOrNone}
	if p.Retain {
		if t.keyed[retainedRole], err = b.keyedQueue(c.vhost, retainedRole); err == nil && len(p.Body) > 0 {
			err = t.keyed[retainedRole].checkRoom(p.Topic)
		}
	}
	if p.Mark != "" && err == nil {
		t.keyed[marksRole], t.mark, err = c.marksWithRoom(b, p.Session, p.Mark)
	}
	if err != nil {
		return err
	}
	if p.Will != "" {
		t.keyed[willsRole], t.mark = c.vhost.keyed[willsRole].Load(), []byte(p.Will)
	}
	t.frees = p.Retain && len(p.Body) == 0 && t.keyed[retainedRole].has(p.Topic)
	return ch.publish(&Publication{Exchange: topicExchange, Properties: p.Properties, Body: p.Body}, &t, nil)
}

// address gives a message its routing key and its notes.
func (t *topicParts) address(b *batch, m *message.Message) {
	r, editor := &b.routing, &b.stage.editor
	key, exact := editor.SetTopic(m, t.name)
	if r.keys[0] = key; !exact {
		r.topic = t.name
	}
	if len(t.extra) > 0 {
		editor.SetExtra(m, t.extra)
	}
	if t.mark != nil {
		editor.SetMark(m, t.mark)
	}
	if st, topology := &b.stage, &b.client.vhost.topology; t.keyed[retainedRole] != nil && st.retaining != topology {
		st.retaining, st.routedAt = topology, r.last.version
	}
	r.last.repeatable = r.last.repeatable && exact && t.keyed == [keyedRoles]*keyedQueue{}
}

// addTargets follows the routing.
func (t *topicParts) addTargets(r *routing) {
	for _, k := range t.keyed {
		if k != nil {
			r.queues, r.byKey = append(r.queues, k.queue), false
		}
	}
}

// mayMissSubscriber reports whether the bindings have changed since a retained message was routed.
// A subscription made meanwhile has been given the topic's last one, and would never hear of this.
func (st *stage) mayMissSubscriber() bool {
	return st.retaining != nil && st.retaining.version.Load() != st.routedAt
}

// Retained returns how many topics have a retained message, and the size of their bodies.
func (v *VHost) Retained() (messages int, bodyBytes int64) {
	k := v.keyed[retainedRole].Load()
	if k == nil {
		return 0, 0
	}
	k.queue.Lock()
	defer k.queue.Unlock()
	counts := k.queue.stored.Counts()
	return counts.Live, counts.LiveBytes
}
