package segment

import (
	"sync"
	"sync/atomic"
	"time"
)

// lazySyncDelay is how long a batch that nobody waits for may stay unsynced.
const lazySyncDelay = 100 * time.Millisecond

// A Waker is told that something it waits for has happened. Wake must not block.
type Waker interface{ Wake() }

// commit is the group commit. There is no timer: whatever arrives during one sync is the next batch.
type commit struct {
	synced atomic.Uint64 // a Position
	wanted chan struct{}

	mu      sync.Mutex
	waiters []waiter

	// Owned by the goroutine that syncs.
	syncedBytes int64
	smallRun    int // how many commits in a row were small
}

type waiter struct {
	until Position
	waker Waker
}

// Synced returns the position up to which the log is on disk.
func (l *Log) Synced() Position { return Position(l.commit.synced.Load()) }

// Notify has the log synced up to until, and wakes waker when it is, or when the log has failed.
func (l *Log) Notify(until Position, waker Waker) {
	c := &l.commit
	c.mu.Lock()
	done := l.Synced() >= until || l.Err() != nil
	if !done {
		c.waiters = append(c.waiters, waiter{until, waker})
	}
	c.mu.Unlock()
	if done {
		waker.Wake()
	} else {
		signal(c.wanted)
	}
}

type channelWaker chan struct{}

func (c channelWaker) Wake() { close(c) }

// Await blocks until the log is on disk up to until.
func (l *Log) Await(until Position) error {
	done := make(channelWaker)
	l.Notify(until, done)
	<-done
	if l.Synced() >= until {
		return nil
	}
	return l.Err()
}

func (l *Log) runCommits() {
	for l.Err() == nil {
		<-l.commit.wanted
		if err := l.sync(); err != nil {
			_ = l.Fail(err)
		}
	}
}

func (l *Log) sync() error {
	l.mu.Lock()
	end, written, tail, full := l.End(), l.Written(), l.tail, l.unsynced
	l.unsynced = nil
	l.mu.Unlock()
	if err := l.Err(); err != nil || end <= l.Synced() {
		return err
	}

	began := time.Now()
	for _, s := range full {
		if err := s.file.Sync(); err != nil {
			return err
		}
		s.closeFile()
	}
	if err := tail.file.Sync(); err != nil {
		return err
	}
	l.commit.synced.Store(uint64(end))
	l.wakeWaiters()

	bytes := written - l.commit.syncedBytes
	l.commit.syncedBytes = written
	l.adaptSupply(tail, bytes)
	if l.options.OnSync != nil {
		l.options.OnSync(bytes, time.Since(began))
	}
	return nil
}

func (l *Log) wakeWaiters() {
	c := &l.commit
	c.mu.Lock()
	defer c.mu.Unlock()
	synced, failed := l.Synced(), l.Err() != nil
	waiting := c.waiters[:0]
	for _, w := range c.waiters {
		if w.until <= synced || failed {
			w.waker.Wake()
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(c.waiters[len(waiting):])
	c.waiters = waiting
}

// syncLater sees to it that the last batch is synced even if nobody asks. The caller holds mu.
func (l *Log) syncLater() {
	switch {
	case l.lazySet || l.options.Volatile:
		return
	case l.lazy == nil:
		l.lazy = time.AfterFunc(lazySyncDelay, l.onLazyTimer)
	default:
		l.lazy.Reset(lazySyncDelay)
	}
	l.lazySet = true
}

func (l *Log) onLazyTimer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lazySet = false
	if l.Err() == nil && l.dataEnd > l.Synced() {
		signal(l.commit.wanted)
		l.syncLater()
		return
	}
	l.recordSynced()
}

// recordSynced writes an empty batch, whose header says that the batches before it are on disk.
// Without it, damage to the last of them would pass for a torn write.
func (l *Log) recordSynced() {
	if l.Err() == nil && l.room() >= batchHeaderBytes {
		var empty [batchHeaderBytes]byte
		_ = l.write(empty[:], batchHeader{}) // a failure is kept in Err
	}
}
