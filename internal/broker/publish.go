package broker

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"unique"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// Publication is a message as a client sends it. Its bytes must stay unchanged until the turn ends or is flushed.
type Publication struct {
	Exchange   []byte
	RoutingKey []byte
	Properties []byte
	Body       []byte
	Mandatory  bool
}

// Publish routes a message and stages it for its queues. If it is mandatory and reaches none, it
// goes back to the client's Output.
func (ch *Channel) Publish(p *Publication) error { return ch.publish(p, nil, nil) }

// publish has t only for a message to a topic, and in only for one from AMQP 1.0.
func (ch *Channel) publish(p *Publication, t *topicParts, in *message.AMQP10) error {
	c := ch.owner()
	b, err := c.admit()
	if err != nil {
		return err
	}
	if b.stage.full() || b.answers.move {
		if b, err = c.begin(); err != nil {
			return err
		}
	}
	passesAlarms, allOrNone := t != nil && t.frees, t != nil && t.allOrNone
	if err := c.admitPublish(p, passesAlarms); err != nil {
		return err
	}
	x, err := c.exchange(b, p.Exchange)
	if err != nil {
		return err
	}
	r := &b.routing
	var m message.Message // a literal would be built aside and copied
	m.Exchange, m.RoutingKey, m.Properties, m.Body = p.Exchange, p.RoutingKey, p.Properties, p.Body
	r.keys, r.topic, r.unconverted = append(r.keys[:0], p.RoutingKey), nil, false
	if in != nil {
		if err := ch.adopt(b, &m, in); err != nil {
			return err
		}
	}
	if err := r.properties.Parse(m.Properties); err != nil {
		return refusal.New(refusal.Malformed, "cannot decode the message's properties: %v", err)
	}
	m.Persistent = r.properties.DeliveryMode() == message.PersistentMode
	movedIn := false
	if in == nil && r.properties.Has(proto.FlagHeaders|proto.FlagExpiration|proto.FlagReplyTo|proto.FlagUserID) {
		if movedIn, err = ch.interpret(b, x, &m); err != nil {
			return err
		}
	}
	if t != nil {
		t.address(b, &m)
	}
	if r.last.login.access.RestrictsTopics() {
		for _, key := range r.keys {
			if err := c.checkTopic(auth.Write, x, key); err != nil {
				return err
			}
		}
	}

	// The queues of the last route stay valid as long as it is repeatable.
	repeats := r.last.repeatable && len(r.keys) == 1 && bytes.Equal(r.last.key, r.keys[0])
	if !repeats {
		r.route(x, false)
		if r.last.repeatable = false; t != nil {
			t.addTargets(r)
		}
	}
	if b.broker.memory.queuesFull() && !passesAlarms && c.heldBackBy(r.queues, &m) {
		return c.later(pollMillis)
	}
	if p.Mandatory && len(r.queues) > 0 && !slices.ContainsFunc(r.queues, func(q *Queue) bool { return !q.traits.delays }) {
		b.stage.editor.MarkMandatory(&m)
	}
	r.last.in++
	r.last.out += uint64(len(r.queues))
	ch.countPublish(b, len(p.Body))

	var s *staged
	switch priority := r.properties.Priority(); {
	case ch.tx != nil:
		r.last.repeatable = false
		return ch.tx.publish(heldMessage{m, priority, p.Mandatory, movedIn, r.queues})
	case repeats:
		s = b.stageLikeLast(&m, priority)
	case len(r.queues) > maxQueuesPerCopy(&m) && !allOrNone:
		ch.publishWidely(b, &m, priority, p.Mandatory)
		return nil
	default:
		s = b.stageMessage(&m, priority, r.queues)
		r.last.repeatable, r.last.key = r.byKey, r.keys[0]
	}
	s.channel, s.mandatory, s.moved, s.addressed, s.needsAll = ch, p.Mandatory, movedIn, movedIn, allOrNone
	return nil
}

// admitPublish applies the limits on a message's size, and the alarms.
func (c *Client) admitPublish(p *Publication, passesAlarms bool) error {
	switch {
	case len(p.Body) > c.broker.options.MaxMessageBytes:
		return c.broker.CheckSize(uint64(len(p.Body)))
	case len(p.RoutingKey) > MaxNameBytes:
		return refusal.New(refusal.Precondition, "the routing key has %d bytes, and the limit is %d", len(p.RoutingKey), MaxNameBytes)
	case len(p.Properties) > maxPublishedPropertiesBytes:
		return errLargeProperties(len(p.Properties))
	case passesAlarms:
	case c.broker.store.DiskLow() || c.vhost.overQuota() || c.blocked.Load():
		if c.Blocked() != "" && !c.passesAlarm(len(p.Body)+len(p.Properties)) {
			return ErrLater // the alarm's end wakes every client
		}
	case c.broker.store.Overrun():
		return c.later(1)
	}
	return nil
}

// maxPublishedPropertiesBytes allows for clients that leave the frame's own bytes out of their count, as RabbitMQ does.
const maxPublishedPropertiesBytes = message.MaxPropertiesBytes + proto.FrameOverhead

func errLargeProperties(size int) error {
	return refusal.New(refusal.Precondition, "the properties take %d bytes, and no more than %d fit in a frame", size, message.MaxPropertiesBytes)
}

// CheckSize refuses a body that is too large, so that a front end need not hold it to find that out.
func (b *Broker) CheckSize(bodyBytes uint64) error {
	if limit := b.options.MaxMessageBytes; bodyBytes > uint64(limit) {
		return refusal.New(refusal.Precondition, "message size %d is larger than configured max size %d", bodyBytes, limit).Because(refusal.AtLimit)
	}
	return nil
}

// exchange returns an exchange that the client may publish to.
func (c *Client) exchange(b *batch, name []byte) (*Exchange, error) {
	v, last := c.vhost, &b.routing.last
	version, current := v.topology.version.Load(), c.login.Load()
	if x := last.exchange; x != nil && x.name == string(name) && last.version == version && last.login == current {
		return x, nil
	}
	x := read(&v.topology, func() *Exchange { return v.exchanges.live[string(name)] })
	if x == nil {
		r := v.exchangeResource(string(name))
		return nil, cmp.Or(c.check(auth.Write, r), notFound(r))
	}
	if err := c.check(auth.Write, x.resource()); err != nil {
		return nil, err
	}
	if x.spec.Internal {
		return nil, refusal.New(refusal.Forbidden, "cannot publish to internal %s", x.resource())
	}
	b.routing.forget()
	last.exchange, last.version, last.login = x, version, current
	return x, nil
}

// interpret acts on the properties that mean something to the broker, and reports whether the
// message is being moved in from another.
func (ch *Channel) interpret(b *batch, x *Exchange, m *message.Message) (movedIn bool, err error) {
	r, editor, user := &b.routing, &b.stage.editor, ch.client.access().User()
	if string(r.properties.ReplyTo()) == DirectReplyTo {
		if ch.replies == nil {
			return false, refusal.New(refusal.Precondition, "fast reply consumer does not exist")
		}
		if !editor.SetReplyTo(m, ch.replies.queue.name) {
			return false, errLargeProperties(len(m.Properties) + len(ch.replies.queue.name))
		}
	}
	if m.HasTTL = r.properties.Has(proto.FlagExpiration); m.HasTTL {
		if m.TTL, err = message.ParseExpiration(r.properties.Expiration()); err != nil {
			return false, err
		}
	}
	hasOrigin, err := editor.ReadHeaders(m, r.properties.Headers())
	switch {
	case err != nil:
		return false, err
	case hasOrigin && x.name == "":
		if !user.HasTag(auth.TagAdministrator, auth.TagImpersonator) {
			return false, refusal.New(refusal.Forbidden, "the header %s needs the tag %s or %s, which user '%s' does not have",
				message.OriginHeader, auth.TagAdministrator, auth.TagImpersonator, user.Name)
		}
		return true, editor.RestoreOrigin(m)
	case r.properties.Has(proto.FlagUserID) && !mayPublishAs(user, r.properties.UserID()):
		return false, errUserID(refusal.Precondition, user, r.properties.UserID())
	case len(m.Notes) > 0:
		r.keys = message.AppendKeys(r.keys[:0], m)
		_ = r.properties.Parse(m.Properties) // without BCC
	}
	return false, nil
}

func (ch *Channel) countPublish(b *batch, bodyBytes int) {
	ch.count(b, Published, 1)
	b.sizes.observe(bodyBytes, ch.confirms != nil)
}

// commitPublishes writes the staged publishes, and tells each one's channel what became of it.
func (b *batch) commitPublishes() {
	st := &b.stage
	st.source = b.client.publishesAs()
	end, err := b.commit()
	for i := range st.messages {
		s := &st.messages[i]
		s.channel.resolve(b, s, end, err)
	}
	st.reset()
}

func (c *Client) publishesAs() unique.Handle[Source] {
	if c.source == (unique.Handle[Source]{}) {
		c.source = unique.Make(Source{Connection: c.Name(), User: c.Identity().User.Name()})
	}
	return c.source
}

// resolve deals with the outcome of a publish.
func (ch *Channel) resolve(b *batch, s *staged, end Position, err error) {
	if err != nil && s.outcome != 0 {
		s.outcome |= Refused
	}
	ch.outcome = s.outcome
	if s.outcome == 0 {
		end = 0
		ch.unroutable(b, s)
	}
	switch {
	case ch.confirms != nil:
		ch.confirms.resolve(end, s.outcome&Refused != 0, s.outcome == 0 && s.mandatory)
	case err != nil && s.outcome != 0:
		b.stage.lost = err
	}
}

func (ch *Channel) unroutable(b *batch, s *staged) {
	if !s.mandatory || ch.closed {
		ch.count(b, Dropped, 1)
		return
	}
	ch.count(b, Returned, 1)
	if ch.confirms != nil { // so that each return is followed by its confirm before the next comes
		ch.sendConfirms(b)
	}
	out, c := &b.outgoing, ch.client
	out.message, out.delivery = s.Message, Delivery{Channel: ch.number, Message: &out.message}
	out.editor.Reset()
	out.editor.Normalize(&out.message)
	c.inOutput = true
	c.output.Return(&out.delivery)
	c.inOutput = false
}

// Outcome returns what became of the channel's last publish, once that has been flushed.
func (ch *Channel) Outcome() Outcome { return ch.outcome }

// maxQueuesPerCopy is how many queues share one record of a published message. A commit to more
// would stall the other clients, unless the body alone takes as long to write.
func maxQueuesPerCopy(m *message.Message) int {
	return maxStagedQueues + len(m.Body)*costOfByte/costOfQueue
}

// publishWidely stores a message that has very many queues a group of them at a time. It is confirmed after the last.
//
// One that is to be retained is routed again once it is: a subscription made before that has been given the topic's last one.
func (ch *Channel) publishWidely(b *batch, m *message.Message, priority uint8, mandatory bool) {
	c := ch.client
	queues := inCommitOrder(slices.Clone(b.routing.queues))
	whole := &staged{Message: message.Copy(m, bytes.Clone), mandatory: mandatory}
	held, source := message.Size(m)+bytesPerTarget*len(queues), c.publishesAs()
	c.account.Charge(held)
	b.spend(len(queues) * costOfTarget)
	b.flush()

	var safeAt Position
	c.carryOut(func(b *batch) (done bool) {
		group := queues[:min(len(queues), maxQueuesPerCopy(&whole.Message))]
		retains := group[0].keepsRetained()
		if retains {
			group = group[:1]
		}
		queues = queues[len(group):]
		s := b.stageMessage(&whole.Message, priority, group)
		s.channel, s.addressed, b.stage.source = ch, true, source
		end, err := b.commit()
		whole.outcome |= b.stage.messages[0].outcome
		b.stage.reset()
		if retains {
			subscribed := b.routing.routeStored(c.vhost.Exchange(TopicExchange), &whole.Message, false)
			queues = inCommitOrder(append(queues, subscribed...))
		}
		if safeAt = max(safeAt, end); err == nil && len(queues) > 0 {
			return false
		}
		c.account.Charge(-held)
		ch.resolve(b, whole, safeAt, err)
		return true
	})
}

// inCommitOrder sorts the queues of a wide publish, and leaves each in once.
func inCommitOrder(queues []*Queue) []*Queue {
	rank := func(q *Queue) uint64 {
		switch {
		case q.keepsRetained():
			return 0
		case q.traits.keyed: // a will stays until all the others have it
			return math.MaxUint64 - q.stored.ID()
		}
		return 1 + q.stored.ID()
	}
	slices.SortFunc(queues, func(x, y *Queue) int { return cmp.Compare(rank(x), rank(y)) })
	return slices.Compact(queues)
}

func (q *Queue) keepsRetained() bool {
	k, keyed := q.kind.(*keyedQueue)
	return keyed && k.role == retainedRole
}
