package front

import "github.com/leveretmq/leveret/internal/refusal"

// stall watches for a connection that sits on memory that others need.
type stall struct {
	traffic uint64
	checks  int // in a row, with next to no traffic
}

// holdsMemory reports whether the connection is in the middle of something that takes memory.
func (l *Link) holdsMemory() bool { return l.Account().Used() > 0 }

// CheckStall returns an error if the connection has held memory for some seconds without moving, and
// so keeps large messages from being delivered.
func (l *Link) CheckStall() error {
	const heartbeatNoise, stalledChecks = 1024, 5
	s, traffic := &l.stall, l.conn.BytesIn()+l.conn.BytesOut()
	s.checks++
	if traffic-s.traffic > heartbeatNoise || l.wantsPause || !l.holdsMemory() {
		s.checks = 0
	}
	s.traffic = traffic
	if s.checks >= stalledChecks && !l.Memory().FitsDelivery(l.broker.MaxMessageBytes()) {
		return refusal.New(refusal.Exhausted, "the broker's memory limit is reached, and this connection has stalled in the middle of a message")
	}
	return nil
}
