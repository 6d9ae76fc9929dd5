package broker

import "sync/atomic"

// Counter names something that is counted.
type Counter int

const (
	Published Counter = iota
	Routed            // one for each queue that a message entered
	Confirmed
	Returned // unroutable and mandatory
	Dropped  // unroutable
	Delivered
	DeliveredNoAck
	Got
	GotNoAck
	GotEmpty
	Redelivered
	Acked
	DeadLettered
	Deduplicated
	ConnectionsOpened
	ConnectionsClosed
	ChannelsOpened
	ChannelsClosed
	QueuesDeclared
	QueuesCreated
	QueuesDeleted
	counterCount
)

// Counters holds a count for each Counter. Counts only rise.
type Counters [counterCount]uint64

// Add adds other to c.
func (c *Counters) Add(other *Counters) {
	for i, n := range other {
		c[i] += n
	}
}

type atomicCounters [counterCount]atomic.Uint64

func (c *atomicCounters) add(other *Counters) {
	for i, n := range other {
		if n > 0 {
			c[i].Add(n)
		}
	}
}

func (c *atomicCounters) load() (counts Counters) {
	for i := range c {
		counts[i] = c[i].Load()
	}
	return counts
}
