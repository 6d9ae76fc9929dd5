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

// lazyCounters takes no memory until something is counted.
type lazyCounters struct{ counts *Counters }

func (c *lazyCounters) add(counter Counter, n uint64) {
	if c.counts == nil {
		c.counts = new(Counters)
	}
	c.counts[counter] += n
}

func (c *lazyCounters) load() Counters {
	if c.counts == nil {
		return Counters{}
	}
	return *c.counts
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

// MessageSizeBounds are the upper bounds, in bytes, of the classes in which bodies are counted. One more class takes the rest.
var MessageSizeBounds = [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8}

// MessageSizes describes the messages that have been published.
type MessageSizes struct {
	Counts     [len(MessageSizeBounds) + 1]uint64
	Bytes      uint64
	Confirming uint64 // how many came on a channel in confirm mode
}

func (s *MessageSizes) observe(bodyBytes int, confirming bool) {
	class := 0
	for class < len(MessageSizeBounds) && bodyBytes > MessageSizeBounds[class] {
		class++
	}
	s.Counts[class]++
	s.Bytes += uint64(bodyBytes)
	if confirming {
		s.Confirming++
	}
}

type atomicSizes struct {
	counts            [len(MessageSizeBounds) + 1]atomic.Uint64
	bytes, confirming atomic.Uint64
}

func (a *atomicSizes) add(s *MessageSizes) {
	for i, n := range s.Counts {
		if n > 0 {
			a.counts[i].Add(n)
		}
	}
	a.bytes.Add(s.Bytes)
	a.confirming.Add(s.Confirming)
}

// MessageSizes describes what has been published since the broker started.
func (b *Broker) MessageSizes() MessageSizes {
	s := MessageSizes{Bytes: b.sizes.bytes.Load(), Confirming: b.sizes.confirming.Load()}
	for i := range s.Counts {
		s.Counts[i] = b.sizes.counts[i].Load()
	}
	return s
}
