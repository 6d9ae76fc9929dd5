package segment

import (
	"sync"
	"sync/atomic"
	"time"
)

// lazySyncDelay is how long a batch that nobody waits for may stay unsynced.
const lazySyncDelay = 100 * time.Millisecond

// A Waker is told that something it waits for has happened. Wake must not block. Wakers are compared with ==.
type Waker interface{ Wake() }

// A Runner is a Waker that can also do its work on the caller's goroutine, which spares a thread
// its wake-up. The caller of WakeNow holds no lock.
type Runner interface {
	Waker
	WakeNow()
}

// commit is the group commit: whatever arrives during one sync is the next batch.
type commit struct {
	synced      atomic.Uint64 // a Position
	syncedBytes atomic.Int64
	wanted      bell
	gathered    bell // ends a hold

	mu         sync.Mutex
	waiters    []waiter
	gatherer   Gatherer
	heldUntil  time.Time // zero unless the next commit is being held
	askedBytes int64     // what had been written when the last waiter came

	smallRun int // how many commits in a row were small; owned by the goroutine that syncs
}

type waiter struct {
	until Position
	waker Waker
}

// Synced returns the position up to which the log is on disk.
func (l *Log) Synced() Position { return Position(l.commit.synced.Load()) }

// maxUnsyncedBytes takes a fast disk a few milliseconds, which every confirm behind it must wait.
const maxUnsyncedBytes = 2 << 20

// UnsyncedBytes returns how much has been written since the last commit began.
func (l *Log) UnsyncedBytes() int64 { return l.Written() - l.commit.syncedBytes.Load() }

// Behind reports whether bulk writes had better wait, because much is not yet synced. It then asks for a sync.
func (l *Log) Behind() bool {
	behind := l.UnsyncedBytes() > maxUnsyncedBytes && l.End() > l.Synced() && l.Err() == nil
	if behind {
		l.commit.wanted.ring()
	}
	return behind
}

// Notify has the log synced up to until, and wakes waker when it is, or when the log has failed.
func (l *Log) Notify(until Position, waker Waker) {
	c := &l.commit
	c.mu.Lock()
	if l.Synced() >= until || l.Err() != nil {
		c.mu.Unlock()
		waker.Wake()
		return
	}
	c.waiters = append(c.waiters, waiter{until, waker})
	now, written := time.Now(), l.Written()
	c.gatherer.Ask(now, written-c.askedBytes)
	c.askedBytes = written
	hold := c.gatherer.Hold(now)
	sooner := now.Add(hold).Before(c.heldUntil)
	c.mu.Unlock()
	if sooner {
		c.gathered.ring()
	}
	c.wanted.ring()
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
	var due []Waker
	for c := &l.commit; l.Err() == nil; {
		c.wanted.wait()
		c.gather()
		if err := l.sync(); err != nil {
			_ = l.Fail(err)
		}
		due = l.takeDue(due[:0])
		wakeAll(due)
	}
}

// gather returns when the next commit is to start.
func (c *commit) gather() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		now := time.Now()
		hold := c.gatherer.Hold(now)
		if hold == 0 {
			break
		}
		c.heldUntil = now.Add(hold)
		c.mu.Unlock()
		c.gathered.waitAtMost(hold)
		c.mu.Lock()
	}
	c.heldUntil = time.Time{}
	c.gatherer.Begin()
}

// sync makes one commit.
func (l *Log) sync() (err error) {
	c := &l.commit
	began, before := time.Now(), c.syncedBytes.Load()
	if r := l.options.Replica; r != nil {
		err = r.Commit(l.flush)
	} else {
		err = l.flush()
	}
	bytes := c.syncedBytes.Load() - before
	if err != nil || bytes == 0 {
		return err
	}
	ended := time.Now()
	c.mu.Lock()
	c.gatherer.End(ended, ended.Sub(began))
	c.mu.Unlock()
	if l.options.OnSync != nil {
		l.options.OnSync(bytes, ended.Sub(began))
	}
	return nil
}

// flush puts all that has been written on this disk.
func (l *Log) flush() error {
	// Not under mu, which a writer holds for the length of its write.
	l.listMu.Lock()
	end, written, tail, full := l.End(), l.Written(), l.tail, l.unsynced
	l.unsynced = nil
	l.listMu.Unlock()
	if err := l.Err(); err != nil || end <= l.Synced() && len(full) == 0 {
		return err
	}

	for _, s := range full {
		if err := s.file.Sync(); err != nil {
			return err
		}
		s.closeFile()
	}
	if err := tail.file.Sync(); err != nil {
		return err
	}
	if l.options.Replica == nil {
		l.commit.synced.Store(uint64(end))
	}
	l.adaptSupply(tail, written-l.commit.syncedBytes.Swap(written))
	return nil
}

// wakeAll runs a lone waiter here. Several would hold up the next sync, and are left to their own threads.
func wakeAll(wakers []Waker) {
	defer clear(wakers)
	if len(wakers) == 1 {
		if runner, ok := wakers[0].(Runner); ok {
			runner.WakeNow()
			return
		}
	}
	for _, waker := range wakers {
		waker.Wake()
	}
}

// takeDue appends the waiters whose wait is over.
func (l *Log) takeDue(due []Waker) []Waker {
	c := &l.commit
	c.mu.Lock()
	defer c.mu.Unlock()
	synced, failed := l.Synced(), l.Err() != nil
	waiting := c.waiters[:0]
	for _, w := range c.waiters {
		if w.until > synced && !failed {
			waiting = append(waiting, w)
		} else if len(due) == 0 || due[len(due)-1] != w.waker {
			due = append(due, w.waker)
		}
	}
	clear(c.waiters[len(waiting):])
	c.waiters = waiting
	return due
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
		l.commit.wanted.ring()
		l.syncLater()
		return
	}
	l.recordSynced()
}

// recordSynced writes an empty batch, whose header says that the batches before it are on disk.
// Without it, damage to the last of them would pass for a torn write.
func (l *Log) recordSynced() {
	if l.Err() == nil && l.room() >= batchHeaderBytes {
		_ = l.write(new(l.NewBatch())) // a failure is kept in Err
	}
}
