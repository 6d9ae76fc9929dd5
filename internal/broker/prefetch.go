package broker

import "sync/atomic"

// sharedPrefetch is the limit over all of a channel's consumers, whose queues may be on any goroutine.
type sharedPrefetch struct{ limit, used atomic.Int64 }

func (s *sharedPrefetch) room() int { return int(s.limit.Load() - s.used.Load()) }

func (s *sharedPrefetch) acquire() bool {
	for used := s.used.Load(); used < s.limit.Load(); used = s.used.Load() {
		if s.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

// SetPrefetch limits the unacknowledged deliveries of each later consumer or, if global, of all
// the channel's consumers together. 0 means no limit. As in RabbitMQ, the first kind ends the second.
func (ch *Channel) SetPrefetch(count int, global bool) {
	ch.client.batch.flush()
	if !global {
		ch.prefetch, count = count, 0
	}
	if ch.shared.limit.Swap(int64(count)) == 0 && count == 0 {
		return
	}
	for _, c := range ch.consumers {
		c.share(count > 0 && c != ch.replies)
	}
	ch.resumeConsumers()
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

// resumeConsumers offers the room under the shared prefetch to each consumer, starting with a
// different one each time so that no queue is starved.
func (ch *Channel) resumeConsumers() {
	ch.resumeFrom++
	for i := range ch.consumers {
		c := ch.consumers[(ch.resumeFrom+i)%len(ch.consumers)]
		c.queue.resume(ch.client.batch, c)
	}
}

func (q *Queue) resume(b *batch, c *Consumer) {
	q.Lock()
	defer q.Unlock()
	c.resume()
	q.advance(b)
}
