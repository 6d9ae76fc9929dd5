package broker

import (
	"math"
	"slices"
)

// A metered consumer is given as many messages as its client has asked for, whatever it has answered.

// ConsumeMetered starts a consumer that has no credit yet. A channel may have several of them for direct reply-to.
func (ch *Channel) ConsumeMetered(spec ConsumerSpec) (*Consumer, error) {
	c := &Consumer{spec: spec, metered: true}
	if err := ch.start(c); err != nil {
		return nil, err
	}
	return c, nil
}

// QueueName returns the name of the queue that the consumer reads. For direct reply-to, that is where replies go.
func (c *Consumer) QueueName() string { return c.queue.name }

// SetCredit says how many more messages a metered consumer is to be sent.
func (c *Consumer) SetCredit(credit int) error {
	b, err := c.channel.owner().admit()
	if err != nil || c.cancelled {
		return err
	}
	if b.answers.move { // what has been handed back goes first
		b.flush()
	}
	q := c.queue
	q.Lock()
	defer q.Unlock()
	if keep := c.sent + credit; keep < len(c.inbox) {
		c.shortenInbox(b, keep)
	}
	c.granted, c.draining = credit-(len(c.inbox)-c.sent), false
	c.resume()
	q.advance(b)
	return nil
}

// shortenInbox gives the queue back what follows the first keep. The caller holds the queue's lock.
func (c *Consumer) shortenInbox(b *batch, keep int) {
	rest := c.inbox[keep:]
	for _, a := range rest {
		c.queue.requeue(b, a.ref)
		c.inboxBytes -= int(a.bodyBytes)
		if !c.spec.NoAck {
			c.returnCredit()
		}
	}
	if c.reading != nil && len(rest) > 0 {
		c.reading.next = rest[0].ref
		c.leaveRotation() // it is no longer caught up
	}
	c.inbox = c.inbox[:keep]
}

// Drain ends a metered consumer's credit, if it has been sent all that the queue has for it now.
// If not, it reports false, and the client is woken to ask again.
func (c *Consumer) Drain() bool {
	client := c.channel.owner()
	if _, err := client.turnBatch(); err != nil {
		return false
	}
	q := c.queue
	q.Lock()
	defer q.Unlock()
	if c.draining = c.sent < len(c.inbox); c.draining {
		return false
	}
	if c.reading != nil && c.granted > 0 && c.rotation == &q.rotation { // the stream has yet to feed it
		_ = client.later(1)
		return false
	}
	c.granted = 0
	return true
}

// Available returns how many messages the consumer could be sent, if it had the credit.
func (c *Consumer) Available() int {
	q := c.queue
	q.Lock()
	defer q.Unlock()
	unsent := len(c.inbox) - c.sent
	switch s, isStream := q.kind.(*stream); {
	case !c.active():
		return unsent
	case isStream:
		first, _ := q.stored.Span(0)
		return unsent + max(int(s.readable)-int(max(first, c.reading.next)), 0)
	}
	return unsent + q.stored.Counts().Ready
}

// Remove ends a consumer, even one that the broker has cancelled, and requeues what it has not answered.
func (c *Consumer) Remove() error {
	ch := c.channel
	b, err := ch.owner().begin()
	if err != nil {
		return err
	}
	started := slices.Contains(ch.consumers, c)
	c.stop(b)
	answer := ch.answerSpan(tagSpan{first: 1, last: math.MaxUint64, only: c}, RequeueFailed)
	ch.client.carryOut(func(b *batch) bool {
		if !answer(b) {
			return false
		}
		if b.applyAnswers(); started { // its deliveries go back before its inbox, which came after them
			ch.finish(b, c)
		}
		return true
	})
	return nil
}

// Unacked returns how many of the channel's deliveries are outstanding. It may also be called between turns.
func (ch *Channel) Unacked() int { return ch.unacked.count }

// SkipTag takes a delivery tag for a message that the front end sends on its own.
func (ch *Channel) SkipTag() uint64 {
	ch.lastTag++
	return ch.lastTag
}
