package broker

import "sync/atomic"

// A consumer is given a message only against credit. It has the least of what these allow: its
// inbox, its own prefetch window, and the window that it shares with its channel's other consumers.
// A metered consumer has what its client has granted instead of the two windows.

// An inbox holds what has been given to a consumer and not yet written to its connection. These
// bounds are what a consumer without prefetch can keep from the others by not reading.
const (
	maxInboxMessages = 4096
	maxInboxBytes    = 4 << 20
)

// credit returns how many more messages the consumer could take, leaving aside the shared window.
func (c *Consumer) credit() int {
	if c.inboxBytes >= maxInboxBytes {
		return 0
	}
	credit := maxInboxMessages - (len(c.inbox) - c.sent)
	if c.prefetch > 0 {
		return min(credit, c.prefetch-c.unacked)
	}
	if c.metered {
		return min(credit, c.granted)
	}
	return credit
}

// takeCredit reports whether the consumer can take one more message, which must then be assigned.
// One that does not acknowledge uses none of the shared window, but waits while that is full.
func (c *Consumer) takeCredit() bool {
	if credit := c.credit(); credit <= 0 || !c.shared {
		return credit > 0
	}
	return c.channel.shared.acquire(!c.spec.NoAck)
}

// returnCredit counts one of the consumer's messages as answered. The caller holds the queue's lock.
func (c *Consumer) returnCredit() {
	c.unacked--
	if c.shared {
		c.channel.shared.used.Add(-1)
	}
}

// sharedPrefetch is the window over all of a channel's consumers, whose queues may be on any goroutine.
type sharedPrefetch struct {
	limit, used atomic.Int64
	starved     atomic.Bool // a consumer may have left its rotation for want of it
}

func (s *sharedPrefetch) credit() int { return int(s.limit.Load() - s.used.Load()) }

func (s *sharedPrefetch) acquire(keep bool) bool {
	for marked := false; ; {
		used := s.used.Load()
		switch {
		case used < s.limit.Load():
			if !keep || s.used.CompareAndSwap(used, used+1) {
				return true
			}
		case marked:
			return false
		default: // it looks once more, so that an ack either sees the mark or is seen
			s.starved.Store(true)
			marked = true
		}
	}
}

// SetPrefetch limits the unacknowledged deliveries of each later consumer or, if global, of all
// the channel's consumers together. 0 means no limit. As in RabbitMQ, the first kind ends the second.
func (ch *Channel) SetPrefetch(count int, global bool) error {
	b, err := ch.owner().begin()
	if err != nil {
		return err
	}
	count = max(count, 0)
	if !global {
		ch.prefetch, count = count, 0
	}
	if ch.shared.limit.Swap(int64(count)) == 0 && count == 0 {
		return nil
	}
	for _, c := range ch.consumers {
		c.share(count > 0 && c != ch.replies)
	}
	ch.shared.starved.Store(true)
	ch.resumeConsumers(b)
	return nil
}

func (c *Consumer) share(shared bool) {
	c.queue.Lock()
	defer c.queue.Unlock()
	switch {
	case shared && !c.shared:
		c.channel.shared.used.Add(int64(c.unacked))
	case !shared && c.shared:
		c.channel.shared.used.Add(-int64(c.unacked))
	}
	c.shared = shared
}

// resumeConsumers offers the shared window to the consumers until it is used up, starting with a
// different one each time so that no queue is starved.
func (ch *Channel) resumeConsumers(b *batch) {
	if !ch.shared.starved.Swap(false) {
		return
	}
	ch.resumeFrom++
	for i := range ch.consumers {
		if ch.shared.limit.Load() > 0 && ch.shared.credit() <= 0 {
			ch.shared.starved.Store(true)
			return
		}
		c := ch.consumers[(ch.resumeFrom+i)%len(ch.consumers)]
		c.queue.resume(b, c)
	}
}

func (q *Queue) resume(b *batch, c *Consumer) {
	q.Lock()
	defer q.Unlock()
	c.resume()
	q.advance(b)
}
