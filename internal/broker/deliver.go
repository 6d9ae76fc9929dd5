package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
)

const (
	// sendQuantumBytes is how much one consumer sends before the next may, and so about how long a queue's lock is held.
	sendQuantumBytes  = 64 << 10
	tightQuantumBytes = 4 << 10
	frameGuessBytes   = 64
	// maxQuantaPerTurn ends a turn that reads much and writes little, as a stream's filter can.
	maxQuantaPerTurn = 256
	// A body over largeBodyBytes is sent only when memory allows.
	largeBodyBytes = 16 << 10
)

// Delivery is a message on its way to a client. It is valid only during the call that it is passed to.
type Delivery struct {
	*message.Message
	Channel     uint16
	ConsumerTag []byte // nil for Get
	Tag         uint64
	Redelivered bool
	Remaining   int // for Get, how many messages are still ready
	// Sequence is the message's number in its queue, which stays the same when it is delivered again.
	Sequence uint64
	// Settled is for the output to set, if the delivery is to count as acknowledged at once.
	Settled bool
	// Declined is for the output to set, if it cannot send the message now. The delivery has then not
	// happened, and is offered again after [Consumer.Wake]. It is not for Get.
	Declined bool
	// Failures is how many earlier deliveries of the message its queue has counted.
	Failures uint32

	editor *message.Editor
}

// AppendAMQP10 gives the message's sections in two pieces: head, which it appends to dst, and then rest, which is not copied.
func (d *Delivery) AppendAMQP10(dst []byte) (head, rest []byte) {
	return d.editor.AppendAMQP10(dst, d.Message, message.Attempts{Redelivered: d.Redelivered, Failures: d.Failures})
}

// Wake has the consumer looked at in its client's next turn. Any goroutine may call it.
func (c *Consumer) Wake() {
	c.post()
	c.channel.client.waker.Wake()
}

func (c *Consumer) post() (first bool) {
	client := c.channel.client
	client.mailMu.Lock()
	defer client.mailMu.Unlock()
	if c.scheduled {
		return false
	}
	c.scheduled = true
	client.mail = append(client.mail, c)
	return len(client.mail) == 1
}

// schedule is Wake for use under a queue's lock: the client is woken when the batch is flushed,
// unless this is its own turn, which has yet to send.
func (c *Consumer) schedule(b *batch) {
	if client := c.channel.client; c.post() && (client != b.client || client.batch == nil) {
		b.followUp.wakes = append(b.followUp.wakes, client)
	}
}

// Backlogged reports whether the last turn left deliveries that wait for memory or for room in the output.
func (c *Client) Backlogged() bool { return len(c.sending) > 0 }

func (c *Client) hasMail() bool {
	c.mailMu.Lock()
	defer c.mailMu.Unlock()
	return len(c.mail) > 0
}

// collectMail moves the consumers that have been given something to the end of c.sending.
func (c *Client) collectMail() {
	c.mailMu.Lock()
	defer c.mailMu.Unlock()
	for _, consumer := range c.mail {
		consumer.scheduled = false
		if !consumer.sending {
			consumer.sending = true
			c.sending = append(c.sending, consumer)
		}
	}
	c.mail = emptied(c.mail)
}

// send writes the deliveries that are due to the output, until it is full.
func (c *Client) send(b *batch) {
	if current := c.login.Load(); current != c.reviewed {
		c.reviewed = current
		c.cancelForbidden(b)
	}
	var waiting []*Consumer
	done := 0
	for c.collectMail(); done < len(c.sending) && !c.output.Full(); done++ {
		if done == maxQuantaPerTurn {
			c.waker.Wake()
			break
		}
		consumer := c.sending[done]
		switch consumer.send(b) {
		case sendMore:
			c.sending = append(c.sending, consumer)
		case sendLater:
			waiting = append(waiting, consumer)
			_ = c.later(pollMillis)
		case sendCancel:
			consumer.sending = false
			consumer.channel.dismiss(b, consumer)
		case sendDone:
			consumer.sending = false
		}
		if done+1 == len(c.sending) {
			b.flush()
			c.collectMail()
		}
	}
	c.sending = append(slices.Delete(c.sending, 0, done), waiting...)
	b.flush()
}

func (c *Client) cancelForbidden(b *batch) {
	for ch := range c.channels.Values() {
		for _, consumer := range slices.Clone(ch.consumers) {
			if consumer.spec.Queue != DirectReplyTo && c.checkQueue(auth.Read, consumer.spec.Queue) != nil {
				ch.dismiss(b, consumer)
			}
		}
	}
}

type sendResult int

const (
	sendDone   sendResult = iota // it will be scheduled when there is more
	sendMore                     // it has had its quantum
	sendLater                    // it waits for memory, or for answers
	sendCancel                   // its queue is gone
)

// send delivers a quantum of the consumer's inbox, straight from the log's mapping to the output.
func (c *Consumer) send(b *batch) sendResult {
	if c.cancelled {
		return sendDone
	}
	q, ch := c.queue, c.channel
	q.Lock()
	defer q.Unlock()
	if q.deleted {
		return sendCancel
	}
	result, delivered := sendDone, uint64(0)
	quantum := sendQuantumBytes
	if b.broker.memory.Tight() {
		quantum = tightQuantumBytes
	}
	ch.expectAnswers(q)
	for c.sent < len(c.inbox) {
		a := c.inbox[c.sent]
		if quantum <= 0 {
			result = sendMore
			break
		}
		if !ch.hasRoomFor(int(a.bodyBytes), c.spec.NoAck) {
			result = sendLater
			break
		}
		if !c.loaded && b.reader.Prefetch(q.stored, a.ref, c) {
			c.loaded = true // by the time that it is woken
			break
		}
		sent := ch.deliver(b, c, a, 0)
		if b.outgoing.delivery.Declined {
			break
		}
		if sent {
			delivered++
			quantum -= len(b.outgoing.message.Properties) + len(b.outgoing.message.Notes)
		} else {
			c.skipped()
		}
		c.sent, c.loaded = c.sent+1, false // only now, so that a panic above leaves the message in the inbox
		c.inboxBytes -= int(a.bodyBytes)
		quantum -= int(a.bodyBytes) + frameGuessBytes
	}
	if c.spec.NoAck {
		c.count(b, DeliveredNoAck, delivered)
	} else {
		c.count(b, Delivered, delivered)
	}
	q.activity.at = b.now
	if c.draining && c.sent == len(c.inbox) {
		ch.client.waker.Wake()
	}
	switch {
	case c.rotation == nil || q.demand != nil: // the room in its inbox may be a new demand
		c.resume()
		q.advance(b)
	case c.spec.NoAck || q.quotaBytes != 0: // the output may have settled some
		q.charge()
	}
	return result
}

// skipped returns the credit of a message that was damaged or filtered out.
func (c *Consumer) skipped() {
	c.granted++
	if !c.spec.NoAck {
		c.returnCredit()
	}
}

// hasRoomFor reports whether memory allows one more delivery.
func (ch *Channel) hasRoomFor(bodyBytes int, noAck bool) bool {
	return (bodyBytes <= largeBodyBytes || ch.client.broker.memory.FitsDelivery(bodyBytes)) && (noAck || ch.unacked.makeRoom())
}

// count adds to the counters of the consumer's queue and channel. The caller holds the queue's lock.
func (c *Consumer) count(b *batch, counter Counter, n uint64) {
	c.queue.counters.add(counter, n)
	c.channel.count(b, counter, n)
}

// deliver writes one taken message to the output, unless it is damaged, filtered out or declined. The caller holds the queue's lock.
func (ch *Channel) deliver(b *batch, c *Consumer, a assignment, remaining int) bool {
	q, out, client := c.queue, &b.outgoing, ch.client
	out.delivery.Declined = false
	m := q.read(b, a.ref)
	if m == nil || c.reading != nil && !c.reading.wants(m) {
		return false
	}
	out.editor.Reset()
	out.editor.Normalize(m)
	if !c.spec.AMQP10 {
		out.editor.To091(m)
	}
	if c.reading != nil {
		out.editor.SetNumber(m, streamOffsetArgument, int64(a.ref))
	}
	redelivered, count := a.redelivered || message.MovedAgain(m), 0
	if redelivered {
		count = q.stored.DeliveryCount(a.ref)
	}
	if count > 0 {
		out.editor.SetNumber(m, "x-delivery-count", int64(count))
	}
	ch.lastTag++
	d := &out.delivery
	d.Message, d.Channel, d.ConsumerTag, d.Tag, d.Redelivered, d.Remaining = m, ch.number, c.tag(), ch.lastTag, redelivered, remaining
	d.Sequence, d.Settled, d.Failures, d.editor = uint64(a.ref), false, uint32(count), &out.editor
	client.inOutput = true
	client.output.Deliver(d)
	client.inOutput = false
	if d.Declined {
		ch.lastTag--
		return false
	}
	if redelivered {
		c.count(b, Redelivered, 1)
	}
	switch {
	case c.spec.NoAck && c.reading != nil:
	case c.spec.NoAck:
		b.writer.Settle(q.stored, a.ref)
	case d.Settled && !q.traits.retains:
		b.writer.Settle(q.stored, a.ref)
		c.returnCredit()
	default:
		ch.unacked.add(outstanding{ch.lastTag, a.ref, c, b.now})
	}
	return true
}
