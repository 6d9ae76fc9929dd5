package broker

import (
	"slices"
	"time"
	"unsafe"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// ConsumerSpec is what a consumer is started with.
type ConsumerSpec struct {
	Queue     string
	Tag       string
	NoAck     bool
	Exclusive bool
	// AMQP10 says that the output calls [Delivery.AppendAMQP10]. For any other, a message from AMQP 1.0 is converted.
	AMQP10    bool
	Arguments proto.Table
	// Filter, if not nil, picks the messages that a stream's consumer is sent. It is called under the queue's lock.
	Filter func(*message.Message) bool
}

// Consumer takes messages from one queue for one channel.
type Consumer struct {
	spec     ConsumerSpec
	channel  *Channel
	queue    *Queue
	prefetch int // 0 means no limit
	priority int64
	reading  *streamReader // on a stream
	metered  bool

	scheduled bool // guarded by Client.mailMu

	// Guarded by the client's turn.
	sending   bool
	cancelled bool
	loaded    bool // the first of its inbox has been fetched from the disk, and is not waited for again

	// Guarded by the queue's lock.
	draining   bool // its client is to be woken when the inbox is empty
	shared     bool // it counts towards the channel's prefetch
	left       bool
	inbox      []assignment
	sent       int // how many of inbox have been delivered
	inboxBytes int
	unacked    int // includes the inbox
	acked      uint64
	granted    int       // how many more it may be given, if it is metered
	rotation   *rotation // the one that it is in, if any
	prev, next *Consumer
}

// tag must not be written to. It is nil for a consumer that stands for Get.
func (c *Consumer) tag() []byte {
	if c.spec.Tag == "" {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(c.spec.Tag), len(c.spec.Tag))
}

type assignment struct {
	ref         store.Ref
	bodyBytes   int32
	redelivered bool
}

func (c *Consumer) assign(b *batch, ref store.Ref, redelivered bool, bodyBytes int) {
	if c.sent == len(c.inbox) {
		c.inbox, c.sent = c.inbox[:0], 0
		c.schedule(b)
	} else if len(c.inbox) == cap(c.inbox) && 2*c.sent >= len(c.inbox) {
		c.inbox, c.sent = slices.Delete(c.inbox, 0, c.sent), 0
	}
	c.inbox = append(c.inbox, assignment{ref, int32(bodyBytes), redelivered})
	c.inboxBytes += bodyBytes
	c.granted--
	if !c.spec.NoAck {
		c.unacked++
	}
}

// active reports whether the queue gives the consumer messages. The caller holds the queue's lock.
func (c *Consumer) active() bool {
	q := c.queue
	if q.singleActive {
		return len(q.consumers) > 0 && q.consumers[0] == c && !q.outranked()
	}
	return !q.deleted && !c.left
}

// resume puts the consumer back in its queue's rotation. The caller holds the queue's lock.
func (c *Consumer) resume() {
	if c.rotation == nil && c.active() && c.credit() > 0 {
		c.queue.rotation.add(c)
	}
}

// outranked reports whether the single active consumer must make way for one of a higher priority.
func (q *Queue) outranked() bool {
	return q.traits.preempts && len(q.consumers) > 1 && q.consumers[1].priority > q.consumers[0].priority
}

// enlist adds a consumer behind the others or, to wait behind a single active one, by its priority.
func (q *Queue) enlist(c *Consumer) {
	i := len(q.consumers)
	for q.singleActive && i > 1 && q.consumers[i-1].priority < c.priority {
		i--
	}
	q.consumers = slices.Insert(q.consumers, i, c)
}

// makeWay gives an outranked consumer nothing more, and replaces it once it has answered what it has.
func (q *Queue) makeWay() {
	c := q.consumers[0]
	c.leaveRotation()
	if c.unacked == 0 && c.sent == len(c.inbox) {
		q.consumers = slices.Delete(q.consumers, 0, 1)
		q.enlist(c)
		q.consumers[0].resume()
	}
}

// addConsumer starts a consumer.
func (q *Queue) addConsumer(b *batch, c *Consumer) error {
	q.Lock()
	defer q.Unlock()
	switch taken := len(q.consumers) > 0 && (c.spec.Exclusive || q.consumers[0].spec.Exclusive); {
	case q.deleted:
		return notFound(q.resource())
	case q.condemned: // whether it goes is known once the log is written
		return b.client.later(1)
	case taken || c.spec.Exclusive && q.singleActive:
		return refusal.New(refusal.Forbidden, "%s in exclusive use", q.label)
	}
	if err := q.kind.attach(b, q, c); err != nil {
		return err
	}
	q.deserted = false
	q.enlist(c)
	c.resume()
	q.advance(b)
	return nil
}

func (q *Queue) removeConsumer(b *batch, c *Consumer) {
	q.Lock()
	defer q.Unlock()
	c.left, q.usedAt = true, b.now
	c.leaveRotation()
	if i := slices.Index(q.consumers, c); i >= 0 {
		q.consumers = slices.Delete(q.consumers, i, i+1)
		// A shutdown is not the consumers' leaving: the queue must be there when they come back.
		q.deserted = q.autoDelete && len(q.consumers) == 0 && !b.broker.stopping.Load()
	}
}

// giveBack returns a stopped consumer's inbox to the queue, and lets the others go on.
func (q *Queue) giveBack(b *batch, c *Consumer) {
	q.Lock()
	defer q.Unlock()
	c.shortenInbox(b, c.sent)
	c.inbox, c.sent = nil, 0
	if q.singleActive && len(q.consumers) > 0 {
		q.consumers[0].resume()
	}
	q.advance(b)
}

// ConsumerInfo is a consumer at one moment.
type ConsumerInfo struct {
	ConsumerSpec
	Client                   *Client
	Channel                  uint16
	Prefetch, GlobalPrefetch int
	AckTimeout               time.Duration
	// Active is false while it waits behind a single active consumer.
	Active       bool
	SingleActive bool

	Unacked int
	Acked   uint64
	// OldestUnackedAt is when the oldest of its unanswered deliveries was sent, or the zero time.
	OldestUnackedAt time.Time
}

// Consumers describes the queue's consumers.
func (q *Queue) Consumers() []ConsumerInfo {
	q.Lock()
	consumers := slices.Clone(q.consumers)
	infos := make([]ConsumerInfo, len(consumers))
	for i, c := range consumers {
		infos[i] = c.info()
	}
	q.Unlock()

	oldest := make(map[*Channel]map[*Consumer]int64)
	for i, c := range consumers {
		ch := c.channel
		if _, asked := oldest[ch]; !asked && infos[i].Unacked > 0 {
			oldest[ch] = nil
			ch.client.BetweenTurns(func() {
				if !ch.closed { // a worker may have its deliveries by now
					oldest[ch] = ch.unacked.oldestByConsumer()
				}
			})
		}
		infos[i].OldestUnackedAt = q.vhost.broker.shownTime(oldest[ch][c])
	}
	return infos
}

// FirstConsumer describes the only consumer that can be exclusive, or the single active one. It leaves out OldestUnackedAt.
func (q *Queue) FirstConsumer() (info ConsumerInfo, ok bool) {
	q.Lock()
	defer q.Unlock()
	if len(q.consumers) == 0 {
		return info, false
	}
	return q.consumers[0].info(), true
}

func (c *Consumer) info() ConsumerInfo {
	info := ConsumerInfo{
		ConsumerSpec: c.spec, Client: c.channel.client, Channel: c.channel.number, Prefetch: c.prefetch,
		AckTimeout: time.Duration(c.queue.ackTimeout()) * time.Millisecond, Active: c.active(), SingleActive: c.queue.singleActive, Acked: c.acked,
	}
	if !c.spec.NoAck {
		info.Unacked = c.unacked - (len(c.inbox) - c.sent)
	}
	if c.shared {
		info.GlobalPrefetch = int(c.channel.shared.limit.Load())
	}
	return info
}
