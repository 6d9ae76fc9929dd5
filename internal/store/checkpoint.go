package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/segment"
)

// checkpointCopies is 2 because acks that a checkpoint covers are recycled: it is their only record.
const checkpointCopies = 2

// checkpoint is the state of every durable queue, at moments no earlier than the log position from.
type checkpoint struct {
	from        Position
	clean       bool // it was written at shutdown
	nextQueueID uint64
	queues      []byte
}

// Checkpoint bounds how much of the log the next start replays.
func (s *Store) Checkpoint() error {
	s.maintenance.mu.Lock()
	defer s.maintenance.mu.Unlock()
	return s.checkpoint(false, nil)
}

// checkpoint stops nothing: each queue is saved at its own moment, and replaying a record whose
// effect is already saved changes nothing. retiring is the segments that will go once it is written.
func (s *Store) checkpoint(clean bool, retiring []usage) error {
	held, written := s.pages.Held(), s.log.Written()
	c := checkpoint{from: s.log.End(), clean: clean}
	if s.follower != nil {
		c.from = s.follower.applied
	}
	for _, q := range s.allQueues() {
		if q.durable {
			c.queues = q.appendSnapshot(c.queues)
		}
	}
	s.mu.Lock()
	c.nextQueueID = s.nextQueueID
	s.mu.Unlock()

	// Whatever the checkpoint names must be on disk before it is. In a cluster's log it names no pages
	// that anybody trusts, and a handover waits for it, so there it goes first.
	record := c.encode()
	inLog := func() error { return s.appendCheckpoint(record, retiring) }
	steps := []func() error{s.awaitAll, s.syncIndex, inLog}
	switch {
	case s.follower != nil:
		steps = []func() error{s.syncIndex}
	case s.options.Replica != nil:
		steps = []func() error{inLog, s.syncIndex}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if s.savesOwn {
		if err := s.saveOwnCheckpoint(record); err != nil {
			return err
		}
	}
	s.pages.ReleaseHeld(held)
	s.maintenance.checkpointedAt = written
	s.maintenance.checkpoints.Add(1)
	return nil
}

func (s *Store) awaitAll() error { return s.log.Await(s.log.End()) }

func (s *Store) syncIndex() error {
	if err := s.pages.Sync(); err != nil {
		// The kernel may drop the pages, and the queues would then read stale entries.
		return s.log.Fail(fmt.Errorf("syncing the index: %w", err))
	}
	return nil
}

func (s *Store) appendCheckpoint(record []byte, retiring []usage) error {
	batch := s.log.NewBatch()
	batch.Mark()
	if s.options.Replica != nil && len(retiring) > 0 {
		batch.Add(s.keptRecord(retiring))
	}
	for range checkpointCopies {
		batch.Add(record)
	}
	_, end, err := s.log.Append(&batch, segment.Vital)
	if err != nil {
		return err
	}
	return s.log.Await(end)
}

// unusedLane stands in a checkpoint for a priority that a queue has not used.
var unusedLane lane

func (q *Queue) appendSnapshot(dst []byte) []byte {
	// With the tail lock, every batch that is in the log is in the lanes too.
	q.tail.Lock()
	defer q.tail.Unlock()
	q.Lock()
	defer q.Unlock()
	if q.dropped || len(q.lanes) == 0 {
		return dst
	}
	dst = binary.AppendUvarint(dst, q.id)
	priorities := int(q.lanes[len(q.lanes)-1].priority) + 1
	dst = binary.AppendUvarint(dst, uint64(priorities))
	for priority := range priorities {
		l := cmp.Or(q.lane(MakeRef(uint8(priority), 0)), &unusedLane)
		dst = l.AppendSnapshot(binary.AppendUvarint(dst, l.taken))
	}
	dst = binary.AppendUvarint(dst, uint64(q.retries.count))
	for ref, r := range q.retries.each() {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(ref)), r.count())
		dst = binary.AppendUvarint(dst, uint64(r.due()))
	}
	return dst
}

// restore loads the queues of a checkpoint. load reads one lane's snapshot and returns what follows.
func (s *Store) restore(c checkpoint, load func(*lane, []byte) ([]byte, error)) error {
	isNew := func(q *Queue) bool {
		q.seenAt = s.ownAgreed
		return len(q.lanes) == 0
	}
	return s.eachSaved(c, isNew, load, func(q *Queue, ref Ref, r retry) { q.retries.set(ref, r) })
}

// eachSaved goes through the queues of a checkpoint, with their lanes and, unless it is nil, their retries.
// A queue that is not accepted makes the checkpoint malformed.
func (s *Store) eachSaved(c checkpoint, accept func(*Queue) bool, load func(*lane, []byte) ([]byte, error), retried func(*Queue, Ref, retry)) error {
	d := decoder{data: c.queues}
	for d.more() {
		q, lanes := s.queue(d.number()), d.number()
		if lanes > 256 || !accept(q) {
			return errMalformed
		}
		for priority := range lanes {
			l := q.grow(uint8(priority))
			l.taken = d.number()
			rest, err := load(l, d.rest())
			if err != nil {
				return err
			}
			d.at = len(d.data) - len(rest)
			if l.Next() == 0 {
				i, _ := q.search(uint8(priority))
				q.lanes = slices.Delete(q.lanes, i, i+1)
			}
		}
		for n := d.number(); n > 0 && !d.failed; n-- {
			if ref, r := Ref(d.number()), newRetry(d.number(), int64(d.number())); retried != nil {
				retried(q, ref, r)
			}
		}
	}
	return d.err()
}

func (c checkpoint) encode() []byte {
	record := []byte{kindCheckpoint, 0}
	if c.clean {
		record[1] = 1
	}
	record = binary.AppendUvarint(record, uint64(c.from))
	record = binary.AppendUvarint(record, c.nextQueueID)
	if len(c.queues) <= maxPlainCheckpointBytes {
		return append(append(record, 0), c.queues...)
	}
	return compressor().EncodeAll(c.queues, append(record, 1))
}

// maxPlainCheckpointBytes spares a small broker the compressor's memory.
const maxPlainCheckpointBytes = 4096

func parseCheckpoint(record []byte) (c checkpoint, err error) {
	d := decoder{data: record}
	kind, clean := d.number(), d.number()
	c = checkpoint{from: Position(d.number()), clean: clean == 1, nextQueueID: d.number()}
	compressed := d.number() == 1
	if kind != kindCheckpoint || d.failed {
		return c, errMalformed
	}
	if c.queues = d.rest(); compressed {
		if c.queues, err = decompressor().DecodeAll(c.queues, nil); err != nil {
			return c, errMalformed
		}
	}
	return c, nil
}
