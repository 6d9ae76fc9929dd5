// Package audit is the one source of events about who did what. It feeds the log, the event exchange and the API.
//
// Recording takes one short lock, under which nothing else is taken, so an event loop may do it with any
// lock held. Events are logged and published a moment later, by one goroutine that exists only for that.
package audit

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxRecent and maxPending are for each class.
	maxRecent  = 2000
	maxPending = 5000
	// gathering is how long events wait for more, so that a busy loop need not wake a thread for each.
	gathering = 5 * time.Millisecond
	// maxFlushWait is how long a log that takes nothing can hold up the answer to a change.
	maxFlushWait = time.Second
)

// Trail is a broker's events. It is safe for concurrent use.
type Trail struct {
	logger  *slog.Logger
	publish func(*Event)

	sending sync.Mutex // taken before mu
	changes atomic.Uint64

	mu        sync.Mutex
	lastID    uint64
	recent    [classCount][]*Event // oldest first
	pending   []*Event
	waiting   [classCount]int // how many of each are pending
	quotas    quotas
	dropped   uint64
	periodEnd *time.Timer // nil until the period's first event
	scheduled bool        // send is running, or will
	closed    bool
}

// New returns a trail that logs each event and then passes it to publish, which must not keep it waiting.
func New(logger *slog.Logger, publish func(*Event)) *Trail {
	return &Trail{logger: logger, publish: publish}
}

// Record adds an event, or counts it if there are too many like it. The details are names and values
// in turn, and a value is a string, a list of them, a bool, an int, an int64 or a field table.
func (t *Trail) Record(e Event, details ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	if t.periodEnd == nil {
		t.quotas, t.periodEnd = quotas{tallies: make(map[source]*tally)}, time.AfterFunc(period, t.endPeriod)
	}
	if !t.quotas.admit(&e, t.waiting[e.Kind.Class] < maxPending) {
		t.dropped++
		return
	}
	t.add(e, details)
}

func (t *Trail) add(given Event, details []any) {
	t.lastID++
	by := Actor{clip(given.By.User), given.By.Peer, given.By.Protocol}
	e := &Event{given.Kind, by, clip(given.VHost), clip(given.Name), given.Messages, t.lastID, time.Now(), encode(details)}
	class := e.Kind.Class
	if len(t.recent[class]) == maxRecent {
		t.recent[class][0], t.recent[class] = nil, t.recent[class][1:]
	}
	t.recent[class] = append(t.recent[class], e)
	if t.waiting[class] == maxPending { // a sum of dropped events, while the log takes nothing
		return
	}
	if class == Change {
		t.changes.Add(1)
	}
	t.waiting[class]++
	t.pending = append(t.pending, e)
	t.schedule()
}

func (t *Trail) schedule() {
	if !t.scheduled && !t.closed && len(t.pending) > 0 {
		t.scheduled = true
		time.AfterFunc(gathering, t.send)
	}
}

// endPeriod records how many events each source has lost, and renews the quotas.
func (t *Trail) endPeriod() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.periodEnd == nil {
		return
	}
	for s, tally := range t.quotas.tallies {
		if tally.dropped > 0 {
			by := Actor{User: s.user, Peer: netip.AddrPortFrom(s.host, 0)}
			t.add(Event{Kind: s.kind.dropped(), By: by, VHost: s.vhost, Name: s.kind.Key, Messages: tally.droppedMessages}, []any{"count", tally.dropped})
		}
	}
	t.periodEnd.Stop()
	t.quotas, t.periodEnd = quotas{}, nil
}

func (t *Trail) send() {
	t.sending.Lock()
	defer t.sending.Unlock()
	t.mu.Lock()
	events := t.pending
	t.pending, t.waiting = nil, [classCount]int{}
	t.mu.Unlock()

	for _, e := range events {
		if ctx := context.Background(); t.logger.Enabled(ctx, classes[e.Kind.Class].level) {
			_ = t.logger.Handler().Handle(ctx, e.logRecord()) // there is nowhere else to say it
		}
		t.publish(e)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.scheduled = false
	t.schedule()
}

// Flush returns once the events so far have been logged.
func (t *Trail) Flush() { t.send() }

// Changes returns how many events of the class [Change] there have been.
func (t *Trail) Changes() uint64 { return t.changes.Load() }

// FlushChanges is Flush if there has been a change since Changes gave a count. It gives up on a log that is stuck.
func (t *Trail) FlushChanges(since uint64) {
	if t.Changes() == since {
		return
	}
	logged := make(chan struct{})
	go func() {
		t.send()
		close(logged)
	}()
	select {
	case <-logged:
	case <-time.After(maxFlushWait):
	}
}

// Close logs what is left. Later events are ignored.
func (t *Trail) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.endPeriod()
	t.send()
}

// Recent returns the latest events of every class, oldest first within each. They must not be changed.
func (t *Trail) Recent() []*Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(t.recent[:]...)
}

// Dropped returns how many events were only counted.
func (t *Trail) Dropped() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}
