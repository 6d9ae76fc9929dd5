package broker

import (
	"crypto/rand"
	"encoding/base64"
	"slices"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
)

// DirectReplyTo is the pseudo-queue of RabbitMQ's direct reply-to.
const DirectReplyTo = "amq.rabbitmq.reply-to"

// Consume starts a consumer and returns its tag. Deliveries begin at the end of the turn.
func (ch *Channel) Consume(spec ConsumerSpec) (string, error) {
	c := &Consumer{spec: spec}
	if err := ch.start(c); err != nil {
		return "", err
	}
	return c.spec.Tag, nil
}

func (ch *Channel) start(c *Consumer) error {
	b, err := ch.owner().begin()
	if err != nil {
		return err
	}
	spec := &c.spec
	switch {
	case spec.Tag == "":
		spec.Tag = uniqueName("amq.ctag-")
	case len(spec.Tag) > MaxNameBytes:
		return refusal.New(refusal.Precondition, "the consumer tag has %d bytes, and the limit is %d", len(spec.Tag), MaxNameBytes)
	case ch.byTag.Get(spec.Tag) != nil:
		return refusal.New(refusal.NotAllowed, "attempt to reuse consumer tag '%s'", spec.Tag)
	}
	c.channel, c.priority = ch, field.Int(spec.Arguments, "x-priority")
	if spec.Queue == DirectReplyTo {
		c.queue, err = ch.newReplyQueue(b, *spec)
	} else {
		c.queue, err = ch.client.readableQueue(spec.Queue)
	}
	if err != nil {
		return err
	}
	if err := policy.CheckConsumer(c.queue.resource(), c.queue.traits.queueType, spec.Arguments); err != nil {
		return err
	}
	if !spec.NoAck && !c.metered {
		c.prefetch = ch.prefetch
	}
	c.shared = ch.shared.limit.Load() > 0 && spec.Queue != DirectReplyTo
	if err := c.queue.addConsumer(b, c); err != nil {
		return err
	}
	ch.consumers = append(ch.consumers, c)
	ch.byTag.Put(spec.Tag, c)
	if spec.Queue == DirectReplyTo && !c.metered {
		ch.replies = c
	}
	return nil
}

// newReplyQueue makes the hidden queue behind a direct reply-to consumer. Being a queue, it keeps
// the replies to a slow requester on disk and not in memory.
func (ch *Channel) newReplyQueue(b *batch, spec ConsumerSpec) (q *Queue, err error) {
	switch {
	case !spec.NoAck:
		return nil, refusal.New(refusal.Precondition, "reply consumer cannot acknowledge")
	case ch.replies != nil:
		return nil, refusal.New(refusal.Precondition, "reply consumer already set")
	}
	v := ch.client.vhost
	// Checked ahead of Consume, because only a consumer that has started takes the queue away again.
	if err := policy.CheckConsumer(v.queueResource(DirectReplyTo), policy.Classic, spec.Arguments); err != nil {
		return nil, err
	}
	err = b.change(v, func(change *Change) error {
		q = newQueue(v, QueueSpec{Name: newReplyAddress(), AutoDelete: true, owner: ch.client}, b.broker.store.NewQueue(false))
		v.replyQueues.put(change, q.name, q)
		return nil
	})
	return q, err
}

// newReplyAddress has the shape of RabbitMQ's, which some clients check: two parts in base64, the second padded.
func newReplyAddress() string {
	var key [16]byte
	rand.Read(key[:])
	return DirectReplyTo + "." + rand.Text()[:8] + "." + base64.StdEncoding.EncodeToString(key[:])
}

// Cancel ends a consumer, if there is one. What it has been given is sent first, and stays unacknowledged.
func (ch *Channel) Cancel(tag string) error {
	b, err := ch.owner().begin()
	if err != nil {
		return err
	}
	ch.client.send(b)
	if c := ch.byTag.Get(tag); c != nil {
		ch.cancel(b, c)
	}
	return nil
}

func (ch *Channel) cancel(b *batch, c *Consumer) {
	b.flush()
	c.stop(b)
	ch.finish(b, c)
	if ch.shared.limit.Load() > 0 {
		ch.resumeConsumers(b)
	}
}

// dismiss ends a consumer that did not ask for it.
func (ch *Channel) dismiss(b *batch, c *Consumer) {
	ch.cancel(b, c)
	client := ch.client
	client.inOutput = true
	client.output.Cancelled(ch.number, c.spec.Tag)
	client.inOutput = false
}

// StopConsumers ends deliveries ahead of Close, because a client that has asked to close discards them.
func (ch *Channel) StopConsumers() {
	if b, err := ch.owner().turnBatch(); err == nil {
		ch.stopConsumers(b)
	}
}

func (ch *Channel) stopConsumers(b *batch) {
	for _, c := range ch.consumers {
		c.stop(b)
	}
}

func (c *Consumer) stop(b *batch) {
	if !c.cancelled {
		c.cancelled = true
		c.queue.removeConsumer(b, c)
	}
}

// finish lets go of a stopped consumer.
func (ch *Channel) finish(b *batch, c *Consumer) {
	b.spend(costOfQueue)
	for i, other := range slices.Backward(ch.consumers) {
		if other == c {
			ch.consumers = slices.Delete(ch.consumers, i, i+1)
			break
		}
	}
	ch.byTag.Delete(c.spec.Tag)
	if ch.replies == c {
		ch.replies = nil
	}
	c.queue.giveBack(b, c)
	if c.queue.autoDelete {
		c.queue.deleteIfUnwanted(b)
	}
}
