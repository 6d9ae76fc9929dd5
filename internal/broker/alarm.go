package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// Blocked returns why all publishers must wait, or "" if they need not.
func (b *Broker) Blocked() string {
	if b.store.DiskLow() {
		return "low on disk"
	}
	return ""
}

// Blocked is for a client that has something to publish. It returns why that must wait, or "" if it
// need not. The client is woken when that changes.
func (c *Client) Blocked() (reason string) {
	if _, err := c.turnBatch(); err != nil {
		return ""
	}
	if q := c.heldBy; q != nil && q.overBudget() {
		c.broker.workers.schedule(&q.job, c.Now()+pollMillis) // it may have keys to forget
		_ = c.later(pollMillis)
		return "low on memory"
	}
	c.heldBy, reason = nil, c.broker.Blocked()
	c.blocked.Store(true) // first, so that the end of an alarm either finds it or is seen here
	if reason == "" && c.vhost.overQuota() {
		reason = "vhost '" + c.vhost.name + "' is at its " + LimitBytes + " limit"
	}
	c.blocked.Store(reason != "")
	return reason
}

// heldBackBy reports whether a message must wait because one of its queues would need more memory for it, and has too much.
func (c *Client) heldBackBy(queues []*Queue, m *message.Message) bool {
	for _, q := range queues {
		s := q.settings.Load()
		needsMemory := m.HasTTL || q.traits.delays || s.dedup != nil && s.dedup.grows.Load() || s.DeadLetter != nil && s.Overflow == policy.DropHead
		if needsMemory && q.overBudget() && !c.passesHold(len(m.Body)+len(m.Properties)) {
			c.heldBy = q
			c.blocked.Store(true)
			return true
		}
	}
	return false
}

// maxFarewellBytes is what all leaving clients together may store during one disk alarm.
const maxFarewellBytes = 16 << 20

// maxFarewellEntries is how many messages they may add to queues that are held back, while the queues' memory stays full.
const maxFarewellEntries = 16 << 10

// passesAlarm reports whether a leaving client may publish a message in spite of the disk's alarm or its vhost's quota.
func (c *Client) passesAlarm(size int) bool {
	const recordBytes = 64
	if c.farewell <= 0 {
		return false
	}
	overdrawn := c.vhost.overdrawn()
	if !overdrawn && c.broker.store.DiskLow() {
		cost := int64(size + recordBytes)
		overdrawn = c.broker.farewellBytes.Add(cost)-cost >= maxFarewellBytes
	}
	return c.spendFarewell(size, overdrawn)
}

// passesHold is passesAlarm for one queue that is short of memory.
func (c *Client) passesHold(size int) bool {
	return c.farewell > 0 && c.spendFarewell(size, c.broker.farewellEntries.Add(1) > maxFarewellEntries)
}

// spendFarewell has a leaving client wait like any other once what they all share is overdrawn.
// Otherwise connecting for each message would escape the alarm.
func (c *Client) spendFarewell(size int, overdrawn bool) bool {
	if overdrawn && !c.removedAhead {
		return false
	}
	c.farewell -= int32(max(size, 1))
	return true
}

// HeldBack is Blocked for a client that an alarm has held back, and "" for any other.
func (c *Client) HeldBack() string {
	if !c.blocked.Load() {
		return ""
	}
	return c.Blocked()
}

// AnswerAhead says that the client's answers to deliveries go ahead of its blocked publishes. Those may be the
// results of what it has acknowledged, so once an answer has removed a message, they are stored when it leaves, whatever is overdrawn.
func (c *Client) AnswerAhead() { c.answersAhead = true }
