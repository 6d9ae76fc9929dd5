// Package store keeps queues of messages, and the broker's definitions, on a log and an index.
// docs/storage.md describes the records and why recovery is right.
//
// Each [Queue] has two locks. Its tail lock is held by a [Writer] from choosing a message's number
// until the message is in the log and the index, so that readers never wait for a write. Its Mutex
// guards the index and is held while a record is read, which is what keeps the segment from being
// recycled under the reader.
//
// Lock order: tail locks by rising queue id, but that of the definitions last; then a queue's Mutex, or Store.mu, or postponed.mu and the log's.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

const (
	indexFileName = "index"
	logExtension  = "log"
)

// Position is a place in the durable log. What was written before it is on disk once Synced reaches it.
type Position = segment.Position

// Waker is told that something it waits for has happened. Wake must not block.
type Waker = segment.Waker

// Runner is a Waker that can also do its work on the caller's goroutine.
type Runner = segment.Runner

// Options says how a store is kept. Only Logger is required.
type Options struct {
	Logger       *slog.Logger
	SegmentBytes int
	// MaxEntries is the most messages that all queues together can hold.
	MaxEntries int
	// DiskReserveBytes is the free space below which DiskLow is true.
	DiskReserveBytes int64
	// OnDiskLow is called when DiskLow changes.
	OnDiskLow func(low bool, freeBytes, reserveBytes int64)
	// OnSync is told of each group commit.
	OnSync func(bytes int64, took time.Duration)
	// Probe, if set, makes a small write to the disk. It is called every few seconds, for [Store.Health].
	Probe func() error
	// BackupPatience is how long the reader of a [Backup] may take nothing. The default is two minutes.
	BackupPatience time.Duration
	// Replica is set on a node of a cluster.
	Replica *Replica
	// Manual turns background maintenance off. The caller runs Reclaim and Checkpoint.
	Manual bool
}

// Store is one data directory.
type Store struct {
	dir       disk.Dir
	options   Options
	logger    *slog.Logger
	log       *segment.Log
	transient *segment.Log
	indexFile disk.File
	pages     *index.Pages

	definitions *Queue
	recovery    Recovery
	onReplay    func(Position) error

	follower  *follower // nil unless it is a replica that does not lead
	savesOwn  bool      // see ownCheckpoint
	ownAgreed Position

	mu          sync.Mutex
	queues      map[uint64]*Queue
	nextQueueID uint64

	postponed   postponed
	maintenance maintenance
	prefetches  chan prefetch
	damage      damageLog
	health      health
	stop        chan struct{}
	workers     sync.WaitGroup
}

// Open recovers the store in dir. The caller then reads [Store.Definitions], claims the queues that
// they name, and calls [Store.Start].
func Open(dir disk.Dir, options Options) (*Store, error) {
	if err := checkFinished(dir); err != nil {
		return nil, err
	}
	s, err := openOnce(dir, options)
	if errors.Is(err, index.ErrFault) {
		return openOnce(dir, options) // the index has been removed
	}
	return s, err
}

func openOnce(dir disk.Dir, options Options) (*Store, error) {
	s := newStore(dir, options)
	if err := s.open(dir, serving); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	return s, nil
}

func newStore(dir disk.Dir, options Options) *Store {
	options.SegmentBytes = cmp.Or(options.SegmentBytes, segment.DefaultSegmentBytes)
	options.MaxEntries = cmp.Or(options.MaxEntries, index.MaxEntries)
	s := &Store{
		dir:        dir,
		options:    options,
		logger:     options.Logger,
		prefetches: make(chan prefetch, maxPrefetches),
		stop:       make(chan struct{}),
	}
	s.maintenance.rolled = make(chan struct{}, 1)
	s.maintenance.spent = make(chan struct{}, 1)
	s.maintenance.reserveBytes.Store(options.DiskReserveBytes)
	return s
}

// purpose is what a store is opened for.
type purpose int

const (
	serving    purpose = iota
	rebuilding         // the index is made anew from the whole log
	inspecting         // the same, and the log is only read
)

// open reads the durable log from logDir, and keeps everything else in s.dir.
func (s *Store) open(logDir disk.Dir, purpose purpose) (err error) {
	durable := segment.Options{
		Extension: logExtension, SegmentBytes: s.options.SegmentBytes, ReadOnly: purpose == inspecting,
		OnRoll: s.maintenance.onRoll, OnStarved: s.maintenance.onRoll, OnSync: s.options.OnSync, OnUnreadable: s.onUnreadable,
	}
	var own []byte
	if r := s.options.Replica; r != nil {
		if s.ownAgreed, own, err = loadOwnCheckpoint(s.dir); err != nil {
			return err
		}
		s.ownAgreed, s.savesOwn = max(s.ownAgreed, r.Base), true
		durable.Replica = new(r.Replica)
		durable.Replica.Agreed = s.ownAgreed
	}
	// This comes first: nothing is touched in a directory of a newer format.
	if s.log, err = segment.Open(logDir, durable); err != nil {
		return err
	}
	transient := segment.Options{
		Extension: "transient", SegmentBytes: s.options.SegmentBytes, Volatile: true,
		OnRoll: s.maintenance.onRoll, OnStarved: s.maintenance.onRoll, OnUnreadable: s.onUnreadable,
	}
	if s.transient, err = segment.Open(s.dir, transient); err != nil {
		return err
	}
	if s.indexFile, err = s.dir.Open(indexFileName); err != nil {
		return err
	}
	s.pages, err = index.OpenPages(s.indexFile, s.options.MaxEntries)
	if errors.Is(err, index.ErrFault) {
		s.loseIndex()
	}
	if err != nil {
		return err
	}
	return s.guarded(func() error { return s.recover(purpose != serving || s.savesOwn && own == nil, own) })
}

// Inspect reads and verifies the whole log in dir, and changes nothing there. The index that it
// builds goes in scratch. The store can be read, but not started. progress is told of bytes read.
func Inspect(dir, scratch disk.Dir, options Options, progress func(done, total int64)) (*Store, error) {
	if err := checkFinished(dir); err != nil {
		return nil, err
	}
	s := newStore(scratch, options)
	s.damage.inspect = true
	s.followReplay(context.Background(), progress)
	if err := s.open(dir, inspecting); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	return s, nil
}

// Start drops the recovered queues that nobody claimed, and opens the store for business.
func (s *Store) Start() error {
	for _, q := range s.Unclaimed() {
		s.Drop(q)
	}
	// From here on messages may be delivered, which the last clean shutdown's checkpoint cannot know.
	batch := s.log.NewBatch()
	batch.Add([]byte{kindStarted})
	_, end, err := s.log.Append(&batch, segment.Vital)
	if err == nil {
		err = s.log.Await(end)
	}
	if err != nil {
		return fmt.Errorf("writing to the log: %w", err)
	}
	if s.recovery.Rebuilt {
		// The last checkpoint names the old pages, so the next start would rebuild again.
		if err := s.Checkpoint(); err != nil {
			s.logger.Warn("no checkpoint was written for the rebuilt index", "error", err)
		}
	}
	s.checkDisk()
	for range prefetchWorkers {
		s.workers.Go(s.runPrefetches)
	}
	if !s.options.Manual {
		s.workers.Go(s.maintain)
		s.workers.Go(s.watchSpace)
	}
	if s.options.Probe != nil {
		s.workers.Go(s.watchDisk)
	}
	// What recovery met is behind it. A supervisor that restarted the broker for that would never stop.
	s.health.damagedAt.Store(nil)
	s.maintenance.started = true
	return nil
}

// Close writes a checkpoint and releases the files. Nothing else may be using the store.
func (s *Store) Close() error {
	s.Stop()
	return s.closeFiles()
}

// Stop is the first half of Close, after which a replica's log can still be read. A second call does nothing.
func (s *Store) Stop() {
	if s.stopping() {
		return
	}
	close(s.stop)
	s.workers.Wait()
	if s.maintenance.started && s.Err() == nil {
		if err := s.checkpoint(true, nil); err != nil && !errors.Is(err, ErrDeposed) {
			s.logger.Warn("no checkpoint was written, so the next start will replay more of the log", "error", err)
		}
	}
}

func (s *Store) closeFiles() (err error) {
	for _, log := range []*segment.Log{s.log, s.transient} {
		if log != nil {
			err = errors.Join(err, log.Close())
		}
	}
	if s.pages != nil {
		err = errors.Join(err, s.pages.Close())
	}
	if s.indexFile != nil {
		err = errors.Join(err, s.indexFile.Close())
	}
	return err
}

// Synced returns how far the log is on disk: in a cluster, on this one and on a majority.
func (s *Store) Synced() Position { return s.log.Synced() }

// Behind reports whether bulk writes had better wait for a sync, which it then asks for.
func (s *Store) Behind() bool { return s.log.Behind() }

// End returns how far the log has been written.
func (s *Store) End() Position { return s.log.End() }

// Notify has the log synced up to until, and wakes waker when it is, or when the store has failed.
func (s *Store) Notify(until Position, waker Waker) { s.log.Notify(until, waker) }

// Await blocks until the log is on disk up to until.
func (s *Store) Await(until Position) error { return s.log.Await(until) }

// Err returns the failure after which nothing more can be made durable, if there has been one.
func (s *Store) Err() error { return s.log.Err() }

// NewQueue returns an empty queue with an id that no stored record has.
func (s *Store) NewQueue(durable bool) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queue(s.nextQueueID)
	q.durable, q.claimed = durable, true
	return q
}

// Claim returns the durable queue that a definition names, with its recovered messages.
func (s *Store) Claim(id uint64) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queue(id)
	q.claimed = true
	if companion := s.queues[id|companionBit]; companion != nil {
		companion.claimed = true
	}
	return q
}

const companionBit = 1 << 48

// Companion returns a second queue that lives and dies with q, for records about its messages.
// Unless create is set, it returns nil if there is none yet.
func (s *Store) Companion(q *Queue, create bool) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	companion := s.queues[q.id|companionBit]
	if companion == nil && create {
		companion = s.queue(q.id | companionBit)
		companion.durable, companion.claimed = q.durable, true
	}
	return companion
}

// IsCompanion reports whether q was made by [Store.Companion].
func (q *Queue) IsCompanion() bool { return q.id&companionBit != 0 }

func (s *Store) queue(id uint64) *Queue {
	q := s.queues[id]
	if q == nil {
		q = &Queue{store: s, id: id, durable: true}
		s.queues[id] = q
		s.nextQueueID = max(s.nextQueueID, id&^companionBit+1)
	}
	return q
}

// Unclaimed returns the recovered queues that no definition has named, by id.
func (s *Store) Unclaimed() []*Queue {
	queues := slices.DeleteFunc(s.allQueues(), func(q *Queue) bool { return q.claimed })
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
	return queues
}

func (s *Store) allQueues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*Queue, 0, len(s.queues)), maps.Values(s.queues))
}

func (s *Store) lookup(id uint64) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[id]
}

// Drop discards a queue and all its messages. If the queue is durable, the removal of its
// definition must be in the log already.
func (s *Store) Drop(q *Queue) {
	if companion := s.Companion(q, false); companion != nil && companion != q {
		s.Drop(companion)
	}
	s.discard(q)
}

func (s *Store) discard(q *Queue) {
	q.tail.Lock()
	q.Lock()
	q.dropped, q.retries = true, retries{}
	for i := range q.lanes {
		q.lanes[i].Clear()
	}
	q.Unlock()
	q.tail.Unlock()

	s.mu.Lock()
	delete(s.queues, q.id)
	s.mu.Unlock()
	s.maintenance.touch()
}

func (s *Store) logOf(e index.Entry) *segment.Log {
	if e.Flags()&index.Volatile != 0 {
		return s.transient
	}
	return s.log
}
