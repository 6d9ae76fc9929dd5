package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/few"
	"github.com/leveretmq/leveret/internal/refusal"
)

// Channel is a client's consumers, deliveries and publishing mode under one number. The client's turn guards it.
type Channel struct {
	client  *Client
	number  uint16
	closed  bool
	outcome Outcome // of its last publish

	consumers []*Consumer // oldest first
	byTag     few.Map[string, Consumer]
	replies   *Consumer // of direct reply-to
	getter    *Consumer // stands for Get on the queue last asked

	prefetch   int // for consumers yet to start
	shared     sharedPrefetch
	resumeFrom int

	lastTag uint64
	unacked unacked
	// shortestTimeout is at most the time that any of its outstanding deliveries has for an answer.
	shortestTimeout int64

	confirms *confirms
	tx       *transaction
	counters lazyCounters
}

// OpenChannel opens a channel whose number is not in use.
func (c *Client) OpenChannel(number uint16) (*Channel, error) {
	b, err := c.turnBatch()
	if err != nil || c.channels.Get(number) != nil {
		return nil, errMisuse
	}
	if user := c.access().User(); c.usage != nil {
		if limit, full := reached(user.Limits, LimitChannels, int(c.usage.channels.Add(1)-1)); full {
			c.usage.channels.Add(-1)
			return nil, refusal.New(refusal.NotAllowed,
				"number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", user.Name, limit).Because(refusal.AtLimit)
		}
		b.counters[ChannelsOpened]++
	}
	ch := &Channel{client: c, number: number, unacked: unacked{share: &c.outstanding}}
	c.channels.Put(number, ch)
	return ch, nil
}

func (c *Client) sortedChannels() []*Channel {
	return slices.SortedFunc(c.channels.Values(), func(x, y *Channel) int { return cmp.Compare(x.number, y.number) })
}

// owner returns the client of an open channel, or nil, which refuses every operation.
func (ch *Channel) owner() *Client {
	if ch == nil || ch.closed {
		return nil
	}
	return ch.client
}

// Close cancels the channel's consumers and requeues what it has not acknowledged.
func (ch *Channel) Close() {
	c := ch.owner()
	b, err := c.turnBatch()
	if err != nil {
		return
	}
	b.flush()
	ch.stopConsumers(b)
	if ch.tx != nil {
		ch.tx.rollback()
	}
	ch.closed = true
	c.outstanding.count -= ch.unacked.count
	c.channels.Delete(ch.number)
	c.confirming = slices.DeleteFunc(c.confirming, func(other *Channel) bool { return other == ch })
	if c.usage != nil {
		c.usage.channels.Add(-1)
		b.counters[ChannelsClosed]++
	}
	c.carryOut(ch.giveBackAll)
}

// giveBackAll is the task of a closed channel. Its deliveries go back before its consumers' inboxes, which came after them.
func (ch *Channel) giveBackAll(b *batch) (done bool) {
	if !ch.answerUpTo(b, ch.lastTag, RequeueFailed) {
		return false
	}
	b.applyAnswers()
	ch.unacked.free()
	for len(ch.consumers) > 0 && !b.spent() {
		ch.finish(b, ch.consumers[len(ch.consumers)-1])
	}
	return len(ch.consumers) == 0
}

func (ch *Channel) count(b *batch, counter Counter, n uint64) {
	ch.counters.add(counter, n)
	b.counters[counter] += n
}

// ChannelInfo is a channel at one moment.
type ChannelInfo struct {
	Number                               uint16
	Prefetch, GlobalPrefetch             int
	Confirming, Transactional            bool
	Unacked, Unconfirmed                 int
	UncommittedMessages, UncommittedAcks int
	Consumers                            []ConsumerInfo
	Counters                             Counters
}

func (ch *Channel) info() ChannelInfo {
	info := ChannelInfo{
		Number: ch.number, Prefetch: ch.prefetch, GlobalPrefetch: int(ch.shared.limit.Load()),
		Confirming: ch.confirms != nil, Transactional: ch.tx != nil, Unacked: ch.unacked.count, Counters: ch.counters.load(),
	}
	if ch.confirms != nil {
		info.Unconfirmed = int(ch.confirms.written - ch.confirms.confirmed)
	}
	if ch.tx != nil {
		info.UncommittedMessages, info.UncommittedAcks = len(ch.tx.messages), len(ch.tx.answers)
	}
	oldest := ch.unacked.oldestByConsumer()
	for _, c := range ch.consumers {
		c.queue.Lock()
		consumer := c.info()
		c.queue.Unlock()
		consumer.OldestUnackedAt = ch.client.broker.shownTime(oldest[c])
		info.Consumers = append(info.Consumers, consumer)
	}
	return info
}
