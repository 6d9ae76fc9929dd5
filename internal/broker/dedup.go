package broker

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/dedup"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
)

const dedupHeader = "x-deduplication-header"

// dedupState is the keys that a queue has seen. Each is a small record in the queue's companion,
// written in the same batch as its message, so the two survive a crash together or not at all.
type dedupState struct {
	queue       *Queue
	stored      *store.Queue
	bytes       atomic.Int64 // the window's memory
	storedBytes atomic.Int64 // its records, if they outlast their messages
	grows       atomic.Bool  // another key would take more

	mu     sync.Mutex // held through a commit, and until what it added has been kept or undone
	window dedup.Window

	// Of the commit.
	rule       *policy.Dedup
	text       []byte
	key        dedup.Key // of the message being added
	hasKey     bool
	added      int
	duplicates bool
}

// noMessage stands in a key's record for a message that is not known.
const noMessage = ^store.Ref(0)

// dedupFor returns the state that goes with new settings. If they have no use for one, it forgets the keys.
func (q *Queue) dedupFor(b *batch, s *policy.Settings) *dedupState {
	if old := q.settings.Load().dedup; old != nil && s.Dedup != nil {
		return old
	}
	stored := b.broker.store.Companion(q.stored, s.Dedup != nil)
	if stored == nil {
		return nil
	}
	stored.Lock()
	defer stored.Unlock()
	if s.Dedup == nil {
		b.writer.Purge(stored)
		return nil
	}
	d, label, m := &dedupState{queue: q, stored: stored}, "the deduplication keys of "+q.label, &b.outgoing.message
	for ref, ok := stored.Following(0); ok; ref, ok = stored.Following(ref + 1) {
		if !b.reader.Read(stored, ref, label, m) || len(m.Body) < len(d.key) {
			b.writer.Settle(stored, ref)
			continue
		}
		e := dedup.Entry{Key: dedup.Key(m.Body), Record: ref, Message: noMessage, At: m.Time}
		if rest := m.Body[len(d.key):]; len(rest) >= 8 {
			e.Message = store.Ref(binary.LittleEndian.Uint64(rest))
		}
		d.window.Add(e)
	}
	d.rule = s.Dedup
	d.measure()
	return d
}

func (b *batch) openWindow(t *touch) {
	d := t.settings.dedup
	b.writer.Lock(d.stored)
	d.mu.Lock()
	d.rule, d.added, d.duplicates = t.settings.Dedup, 0, false
	b.stage.windows = append(b.stage.windows, d)
}

// counts reports whether a key still makes a duplicate, given how many came after it.
func (d *dedupState) counts(e *dedup.Entry, newer int, now int64) bool {
	if d.rule.Windowed {
		return int64(newer) < d.rule.Size && now-e.At < d.rule.TTLMillis
	}
	if newer < d.added { // its message is in this commit
		return true
	}
	d.queue.Lock()
	defer d.queue.Unlock()
	_, queued := d.queue.stored.Entry(e.Message)
	return queued && newer < policy.MaxCacheSize
}

func (b *batch) isDuplicate(t *touch, s *staged) bool {
	d := t.settings.dedup
	value, has := message.Header(&s.Message, dedupHeader)
	if d.hasKey = has && !d.stored.Dropped(); !d.hasKey {
		return false
	}
	d.text = field.AppendCanonical(d.text[:0], value)
	d.key = dedup.NewKey(d.text)
	e, newer := d.window.Find(&d.key)
	if e == nil || !d.counts(e, newer, b.now) {
		return false
	}
	d.duplicates = true
	b.stage.durable = b.stage.durable || d.stored.Durable()
	return true
}

// remember adds the key that isDuplicate has just found new.
func (d *dedupState) remember(b *batch, s *staged, ref store.Ref) {
	if !d.hasKey {
		return
	}
	d.text = binary.LittleEndian.AppendUint64(append(d.text[:0], d.key[:]...), uint64(ref))
	b.writer.Add(&message.Message{Time: b.now, Persistent: s.Persistent, Body: d.text}, []store.Target{{Queue: d.stored}})
	d.window.Add(dedup.Entry{Key: d.key, Record: b.writer.Added(d.stored), Message: ref, At: b.now})
	d.added++
}

// closeWindows ends a commit's use of its windows. A duplicate may be confirmed only when the first
// of its kind is safe, so if there was one it returns a position that is past them all.
func (b *batch) closeWindows(committed bool) (barrier Position) {
	st := &b.stage
	for _, d := range st.windows {
		if !committed {
			continue
		}
		if d.added = 0; d.duplicates {
			barrier = b.broker.store.End()
		}
		d.forgetOld(b)
	}
	st.unlockWindows()
	return barrier
}

// unlockWindows undoes what a commit has added and not kept.
func (st *stage) unlockWindows() {
	for _, d := range st.windows {
		for ; d.added > 0; d.added-- {
			d.window.RemoveNewest()
		}
		d.mu.Unlock()
	}
	st.windows = emptied(st.windows)
}

// forgetOld drops keys that no longer count. Those behind one that still does go when they are the majority.
func (d *dedupState) forgetOld(b *batch) {
	w := &d.window
	forget := func(e dedup.Entry) {
		d.stored.Lock()
		defer d.stored.Unlock()
		b.writer.Settle(d.stored, e.Record)
	}
	for n := 0; w.Len() > 0; n++ {
		oldest := w.Oldest()
		if d.counts(&oldest, w.Len()-1, b.now) {
			break
		}
		if n == 2*maxStagedMessages {
			b.broker.workers.schedule(&d.queue.job, b.now)
			break
		}
		forget(oldest)
		w.RemoveOldest()
	}
	const spareKeys = 4 * maxStagedMessages
	if !d.rule.Windowed && w.Len() > spareKeys && w.Len() > 2*d.queue.Backlog().Live+spareKeys {
		w.Retain(func(e dedup.Entry) bool {
			keep := d.counts(&e, 0, b.now)
			if !keep {
				forget(e)
			}
			return keep
		})
	}
	d.measure()
}

// measure publishes the window's size, and has the queue's job run when its oldest key is due to go.
func (d *dedupState) measure() {
	const recordBytes = 56
	w, stored := &d.window, 0
	if d.rule.Windowed && w.Len() > 0 {
		stored = w.Len() * recordBytes
		d.queue.vhost.broker.workers.schedule(&d.queue.job, w.Oldest().At+d.rule.TTLMillis+retryMillis)
	}
	d.bytes.Store(int64(w.Bytes()))
	d.storedBytes.Store(int64(stored))
	d.grows.Store(!d.rule.Windowed || int64(w.Len()) < d.rule.Size)
}

// tidy forgets old keys between commits.
func (d *dedupState) tidy(b *batch, rule *policy.Dedup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rule = rule
	d.forgetOld(b)
}
