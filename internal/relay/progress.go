package relay

import (
	"sync"
	"time"
)

// The states of a relay.
const (
	StateStarting   = "starting"
	StateRunning    = "running"
	StateFlow       = "flow"       // the destination has refused a message, which will be sent again
	StateBlocked    = "blocked"    // the destination takes no publishes for now, or has nowhere to put a message
	StatePaused     = "paused"     // its parameter says so, and it holds no connection
	StateTerminated = "terminated" // it has failed, and tries again unless it has no ReconnectDelay
)

// Progress is a relay at one moment.
type Progress struct {
	State, Reason string
	Timestamp     string // when the state last changed, in UTC
	Forwarded     uint64 // confirmed and then acknowledged
	Pending       int    // taken from the source and not yet acknowledged
	Remaining     int64
}

// BlockedStatus returns the state of a relay that is connected, and otherwise nothing.
func (p *Progress) BlockedStatus() string {
	if p.State == StateRunning || p.State == StateFlow || p.State == StateBlocked {
		return p.State
	}
	return ""
}

// LiveProgress is written by a relay's goroutine, and read by others.
type LiveProgress struct {
	mu       sync.Mutex
	progress Progress
}

// Read returns the progress so far.
func (l *LiveProgress) Read() Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

// SetState reports whether the state or its reason is new.
func (l *LiveProgress) SetState(state, reason string) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.progress
	if p.State == state && p.Reason == reason {
		return false
	}
	p.State, p.Reason, p.Timestamp = state, reason, time.Now().UTC().Format(time.DateTime)
	return true
}

// Count adds to Forwarded, and sets the other two.
func (l *LiveProgress) Count(forwarded, pending int, remaining int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.progress.Forwarded += uint64(forwarded)
	l.progress.Pending, l.progress.Remaining = pending, remaining
}
