// Package segment is a checksummed, append-only log on preallocated segment files. Batches are
// written with pwrite and read through memory mappings; one goroutine syncs for every writer.
//
// A log is opened with [Open], read back with [Log.Recover], and only then appended to. After that
// its methods may be called concurrently. Reading takes no lock: the caller must not retire a
// segment while anyone may still read from it.
//
// Lock order: Log.mu or Snapshot.mu, then supply.mu, then Log.listMu. commit.mu is taken alone.
package segment

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
)

// DefaultSegmentBytes is the usual size of a segment file.
const DefaultSegmentBytes = 32 << 20

// ErrClosed is returned by a log after Close.
var ErrClosed = errors.New("the log is closed")

// Options says how a log is kept.
type Options struct {
	// Extension ends the names of the log's files, and tells it from other logs in the directory.
	Extension string
	// SegmentBytes is the size of a file. A batch too large for one gets a larger file.
	SegmentBytes int
	// Volatile logs are never synced, and start empty.
	Volatile bool
	// ReadOnly logs can be recovered and read. Nothing on disk is changed.
	ReadOnly bool
	// Replica is set if the log is one of several copies.
	Replica *Replica
	// OnRoll, if set, is called when a segment is full. It must not block or use the log.
	OnRoll func()
	// OnStarved, if set, is called when [Log.Starved] becomes true. The same holds for it.
	OnStarved func()
	// OnSync, if set, is told of each group commit.
	OnSync func(bytes int64, took time.Duration)
	// OnUnreadable, if set, is told once of each page of a file that the disk cannot read.
	OnUnreadable func(path string, offset int)
}

// Urgency says how far a batch may go into the end of the last segment when no other can be made.
// On a full disk that space is kept for the records that let space be freed.
type Urgency int

const (
	Normal Urgency = iota // leaves five eighths of a segment, so that half a segment can be copied
	Urgent                // leaves a sixteenth
	Vital                 // leaves nothing
)

// Log is one sequence of segments.
type Log struct {
	dir     disk.Dir
	options Options
	salt    uint32

	listMu   sync.Mutex                 // serialises changes to segments
	segments atomic.Pointer[[]*segment] // by number; copied on write
	unsynced []*segment                 // full segments that are still open because they wait for a sync; guarded by listMu
	failure  atomic.Pointer[error]
	written  atomic.Int64
	end      atomic.Uint64 // a Position; changed under mu

	mu      sync.Mutex
	tail    *segment // nil until the first append to an empty log; changed under listMu too
	dataEnd Position // the end of the last batch that holds records
	lazy    *time.Timer
	lazySet bool

	snapshots []*Snapshot // guarded by listMu
	closed    bool        // likewise
	heldBytes atomic.Int64

	found  extent
	strays []*segment // files found by Open that are not part of the log, until Recover recycles them

	supply  supply
	commit  commit
	stop    chan struct{}
	workers sync.WaitGroup
}

// End returns the position just after the last batch.
func (l *Log) End() Position { return Position(l.end.Load()) }

// Written returns how many bytes have been appended since Open.
func (l *Log) Written() int64 { return l.written.Load() }

// Err returns the failure that stopped the log, if any. A failed write or sync is final: the kernel
// may have dropped the pages, so a later sync that succeeds would prove nothing.
func (l *Log) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail stops the log as a failed sync of its own would, and returns [Log.Err].
func (l *Log) Fail(err error) error {
	l.failure.CompareAndSwap(nil, &err)
	for _, waker := range l.takeDue(nil) {
		waker.Wake()
	}
	return l.Err()
}

// Append writes a batch and returns where it starts and ends. Its records can be read at once, and
// are on disk when [Log.Synced] reaches end. If no space can be found, nothing is added and the
// log stays usable.
func (l *Log) Append(b *Batch, urgency Urgency) (start, end Position, err error) {
	if b.Len() > MaxBatchBytes {
		return 0, 0, fmt.Errorf("a batch of %d bytes is over the limit of %d", b.Len(), MaxBatchBytes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return 0, 0, err
	}
	if err := l.makeRoom(b.header().size(), urgency); err != nil {
		return 0, 0, err
	}
	start = l.End()
	if err := l.write(b); err != nil {
		return 0, 0, err
	}
	l.dataEnd = l.End()
	l.syncLater()
	return start, l.dataEnd, nil
}

// write puts a batch at the end of the tail.
func (l *Log) write(b *Batch) error {
	at, header := l.End(), b.header()
	header.synced = l.Synced()
	header.put(b.buf, at, l.salt)
	if err := b.writeAt(l.tail.file, at.Offset()); err != nil {
		if disk.IsFull(err) && header.flags&flagEnd == 0 {
			// Btrfs may want new space even for allocated blocks. Nothing was dropped, and the next batch overwrites this one.
			return err
		}
		return l.Fail(err)
	}
	if header.flags&flagEnd == 0 { // End is read without the lock, and nothing starts after a segment's last batch
		l.end.Add(uint64(header.size()))
	}
	l.written.Add(int64(header.size()))
	return nil
}

// room returns the tail's free bytes, less those of the batch that will end it.
func (l *Log) room() int {
	if l.tail == nil {
		return 0
	}
	return len(l.tail.data) - l.End().Offset() - batchHeaderBytes
}

func (l *Log) makeRoom(size int, urgency Urgency) error {
	left := l.room() - size
	keep := 0
	if urgency < Vital {
		keep = l.options.SegmentBytes / 8 >> urgency
	}
	switch {
	case left < 0:
		return l.roll(size + keep)
	case l.supply.next.Load() != nil:
	case left < keep:
		return l.prepare()
	case urgency == Normal && left < l.options.SegmentBytes/8*5 && l.Starved():
		// Only after a failure: on a sound disk, appends go on while the next segment is made.
		return l.prepare()
	case left < l.options.SegmentBytes/16*11:
		l.prepareSoon()
	}
	return nil
}

// roll ends the tail and goes on in a segment with room for size bytes.
func (l *Log) roll(size int) error {
	return l.rollTo(l.takeNext(size))
}

func (l *Log) rollTo(next *segment, err error) error {
	if err != nil {
		return err
	}
	full := l.tail
	if full != nil {
		full.sparse = full.fresh && l.room() > l.options.SegmentBytes/8
		marker := l.NewBatch()
		marker.flags, marker.digest = flagEnd, uint32(next.number)
		if err := l.write(&marker); err != nil {
			return errors.Join(err, next.close())
		}
	}
	l.editList(func(list []*segment) []*segment {
		if full != nil && !l.options.Volatile {
			l.unsynced = append(l.unsynced, full)
		}
		l.tail = next
		return append(list, next)
	})
	l.end.Store(uint64(position(next.number, firstBatchAt)))
	if full == nil {
		return nil
	}
	if l.options.Volatile {
		full.closeFile()
	}
	if !l.supply.smallCommits.Load() {
		l.prepareSoon() // warming the next takes about as long as filling this one
	}
	if l.options.OnRoll != nil {
		l.options.OnRoll()
	}
	return nil
}

// Close syncs what was appended and releases the files. Nobody may be reading.
func (l *Log) Close() error {
	l.endSnapshots()
	var err error
	if l.options.Replica == nil { // a replica's owner has waited for what could be agreed
		if err = l.Err(); err == nil && !l.options.Volatile && !l.options.ReadOnly {
			err = l.Await(l.End())
		}
	}
	l.mu.Lock()
	if l.lazySet {
		l.lazy.Stop()
		l.recordSynced()
	}
	_ = l.Fail(ErrClosed)
	l.mu.Unlock()
	close(l.stop)
	l.commit.wanted.ring()
	l.workers.Wait()

	if next := l.supply.next.Swap(nil); next != nil {
		err = errors.Join(err, next.close())
	}
	for _, s := range append(l.strays, l.list()...) {
		err = errors.Join(err, s.close())
	}
	if l.options.Volatile {
		err = errors.Join(err, Remove(l.dir, l.options.Extension))
	}
	return err
}

// signal leaves a token in a channel of capacity one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
