package broker

import (
	"crypto/sha256"
	"sync"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

const (
	dedupHeader = "x-deduplication-header"

	defaultCacheSize      = 100_000
	defaultCacheTTLMillis = 24 * 60 * 60 * 1000
	maxCacheSize          = 10_000_000
)

// dedupPolicy is a queue's deduplication settings, and its window.
type dedupPolicy struct {
	size, ttlMillis int64
	window          *window
}

// window is the keys that a queue has seen. Each is a small record in the queue's companion,
// written in the same batch as its message, so the two survive a crash together or not at all.
type window struct {
	stored *store.Queue
	label  string

	mu     sync.Mutex // held through a commit, and until what it added has been kept or undone
	seen   map[dedupKey]sighting
	newest store.Ref

	policy     *dedupPolicy // that of the commit
	key        dedupKey     // of the message being added
	hasKey     bool
	added      []dedupKey
	duplicates bool
}

// dedupKey is a digest, so that a key of any length takes the same room.
type dedupKey [16]byte

type sighting struct {
	ref store.Ref
	at  int64
}

func newDedupPolicy(from sources) *dedupPolicy {
	if on, _ := from.first("x-message-deduplication").Bool(); !on {
		return nil
	}
	return &dedupPolicy{size: from.least("x-cache-size", defaultCacheSize), ttlMillis: from.least("x-cache-ttl", defaultCacheTTLMillis)}
}

// configureDedup gives new settings the queue's window, or empties it if they have no use for it.
func (q *Queue) configureDedup(b *batch, s *settings) {
	if old := q.settings.Load().dedup; old != nil && s.dedup != nil {
		s.dedup.window = old.window
		return
	}
	stored := b.broker.store.Companion(q.stored, s.dedup != nil)
	if stored == nil {
		return
	}
	stored.Lock()
	defer stored.Unlock()
	if s.dedup == nil {
		b.writer.Purge(stored)
		return
	}
	w := &window{stored: stored, label: "the deduplication keys of " + q.label, seen: make(map[dedupKey]sighting)}
	for ref, ok := stored.Following(0); ok; ref, ok = stored.Following(ref + 1) {
		if key, intact := w.read(b, ref); intact {
			w.seen[key], w.newest = sighting{ref, b.message.Time}, ref
		}
	}
	s.dedup.window = w
}

func (w *window) read(b *batch, ref store.Ref) (key dedupKey, intact bool) {
	if intact = b.reader.Read(w.stored, ref, w.label, &b.message); intact {
		copy(key[:], b.message.Body)
	} else {
		b.writer.Settle(w.stored, ref)
	}
	return key, intact
}

func (b *batch) openWindow(p *dedupPolicy) {
	w := p.window
	b.writer.Lock(w.stored)
	w.mu.Lock()
	w.policy, w.added, w.duplicates = p, w.added[:0], false
	b.windows = append(b.windows, w)
}

func (p *dedupPolicy) covers(s sighting, now int64) bool {
	return int64(p.window.newest-s.ref) < p.size && now-s.at < p.ttlMillis
}

func (p *dedupPolicy) isDuplicate(b *batch, s *staged) bool {
	w := p.window
	var properties proto.Properties
	_ = properties.Parse(s.Properties) // they were checked when it was published
	value, has := properties.Headers().Get(dedupHeader)
	if w.hasKey = has && !w.stored.Dropped(); !w.hasKey {
		return false
	}
	b.editedProperties = appendCanonical(b.editedProperties[:0], value)
	digest := sha256.Sum256(b.editedProperties)
	w.key = dedupKey(digest[:len(w.key)])
	earlier, seen := w.seen[w.key]
	if seen = seen && p.covers(earlier, b.now); seen {
		w.duplicates, b.durable = true, b.durable || w.stored.Durable()
	}
	return seen
}

// remember adds the key that isDuplicate has just found new.
func (p *dedupPolicy) remember(b *batch, s *staged) {
	w := p.window
	if !w.hasKey {
		return
	}
	b.writer.Add(&store.Message{Time: b.now, Persistent: s.Persistent, Body: w.key[:]}, []store.Target{{Queue: w.stored}})
	w.newest = b.writer.Added(w.stored)
	w.seen[w.key], w.added = sighting{w.newest, b.now}, append(w.added, w.key)
}

// closeWindows ends a commit's use of its windows. A duplicate may be confirmed only when the first
// of its kind is on disk, so if there was one it returns a position that is past them all.
func (b *batch) closeWindows(committed bool) (barrier store.Position) {
	windows := b.windows
	b.windows = b.windows[:0]
	for _, w := range windows {
		if w.close(b, committed) {
			barrier = b.broker.store.End()
		}
	}
	clear(windows)
	return barrier
}

func (w *window) close(b *batch, committed bool) (duplicates bool) {
	defer w.mu.Unlock()
	if !committed {
		for _, key := range w.added {
			delete(w.seen, key)
		}
		return false
	}
	w.stored.Lock()
	defer w.stored.Unlock()
	for ref, _, ok := w.stored.Peek(); ok; ref, _, ok = w.stored.Peek() {
		key, intact := w.read(b, ref)
		if intact && w.policy.covers(sighting{ref, b.message.Time}, b.now) {
			break
		}
		if b.writer.Settle(w.stored, ref); w.seen[key].ref == ref {
			delete(w.seen, key)
		}
	}
	return w.duplicates
}
