package broker

import "sync/atomic"

// Memory accounts for the heap that clients can make grow: messages still arriving, open
// transactions, unacknowledged deliveries and unread output. Queued messages take none.
type Memory struct {
	limit int64
	used  atomic.Int64
}

// Reserve charges n bytes, unless that would pass the limit.
func (m *Memory) Reserve(n int) bool {
	if m.used.Add(int64(n)) > m.limit && m.limit > 0 && n > 0 {
		m.Charge(-n)
		return false
	}
	return true
}

// Tight reports whether half the limit is used. Deliveries then slow down, which keeps room
// for publishers, who can only be refused.
func (m *Memory) Tight() bool { return m.limit > 0 && m.used.Load() > m.limit/2 }

// FitsDelivery reports whether a large body may be copied to a connection, which might then not
// read it. Deliveries leave the last quarter of the limit, and no body is too large for ever.
func (m *Memory) FitsDelivery(bodyBytes int) bool {
	return m.limit == 0 || m.used.Load()+min(int64(bodyBytes), m.limit/4) <= m.limit*3/4
}

// Charge counts n bytes that are already in use, or gives back -n.
func (m *Memory) Charge(n int) { m.used.Add(int64(n)) }

// Fits reports whether n more bytes are within the limit.
func (m *Memory) Fits(n int) bool { return m.limit == 0 || m.used.Load()+int64(n) <= m.limit }

// Used returns the bytes charged.
func (m *Memory) Used() int64 { return m.used.Load() }

// Limit returns the most that can be reserved, or 0 if there is no limit.
func (m *Memory) Limit() int64 { return m.limit }
