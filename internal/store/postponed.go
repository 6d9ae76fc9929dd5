package store

import (
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/segment"
)

// postponed is what writers have settled and left for the next commit, whoever makes it. The acks
// of many consumers thereby share one write.
type postponed struct {
	waiting atomic.Bool // changed under mu

	mu      sync.Mutex
	settled []settledRange
}

// Postpone is Commit for a writer that may leave what it has settled to the next one. If it
// returns true, no other is due, and the caller must soon make one.
func (w *Writer) Postpone() (due bool) {
	if len(w.slots) > 0 || len(w.delivered) > 0 {
		_, _ = w.Commit() // what was settled stays so
		return false
	}
	defer w.Abort()
	if w.changed {
		w.store.maintenance.touch()
	}
	if len(w.settled) == 0 {
		return false
	}
	p := &w.store.postponed
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled = append(p.settled, w.settled...)
	return !p.waiting.Swap(true)
}

// appendWithPostponed is appendDurable with what has been postponed. Other writers wait for it
// meanwhile, so nothing that they write, or then tell a client, overtakes it.
func (w *Writer) appendWithPostponed(urgency segment.Urgency) (start, end Position, err error) {
	p := &w.store.postponed
	if !p.waiting.Load() {
		return w.appendDurable(urgency)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.settled {
		w.noteSettled(r.first, r.count)
	}
	// A disk that has no room for messages may still have some for these.
	if start, end, err = w.appendDurable(urgency); err == nil || urgency > segment.Normal {
		p.settled = p.settled[:0]
		p.waiting.Store(false)
	}
	return start, end, err
}
