package store

import (
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// follower is a recovery that goes on as the log is agreed. One goroutine uses it.
type follower struct {
	replay
	applied Position

	aligned    Position // where the last of the leader's checkpoints began
	saveWanted bool
	kept       []uint64 // the segments that the leader keeps, up to the last of them
	changedAt  time.Time
}

// Follow applies what has been agreed since the last call, and does a follower's upkeep.
func (s *Store) Follow() error {
	defer s.checkDisk()
	return s.guarded(func() error {
		f := s.follower
		if err := f.catchUp(); err != nil {
			return err
		}
		if f.saveWanted {
			if err := f.save(); !IsDiskFull(err) {
				return err
			}
		}
		if !f.changedAt.IsZero() && time.Since(f.changedAt) > quietTicks*maintenanceTick {
			f.changedAt = time.Time{}
			return s.trim()
		}
		return nil
	})
}

// Lead ends following, once the whole log is agreed. The store is then as a single broker's is after Open.
func (s *Store) Lead(onDiskLow func(low bool, freeBytes, reserveBytes int64)) error {
	return s.guarded(func() error {
		if err := s.follower.catchUp(); err != nil {
			return err
		}
		s.options.OnDiskLow = onDiskLow
		s.finishRecovery(s.follower.bytes)
		s.follower = nil
		return nil
	})
}

func (f *follower) catchUp() error {
	log, from := f.store.log, f.applied
	if f.applied = log.Synced(); f.applied == from {
		return nil
	}
	f.changedAt = time.Now()
	return log.Follow(from, f.applied, segment.Visitor{Record: f.record, Damage: f.damage})
}

// save writes this node's checkpoint, and then retires what the leader has.
func (f *follower) save() error {
	s := f.store
	unfilled := false
	for _, q := range s.queues {
		if q.forgetSettledRetries(); s.recovery.Rebuilt {
			q.Walk(func(_ Ref, e index.Entry) { unfilled = unfilled || e.Position() == 0 })
		}
	}
	if err := s.checkpoint(s.recovery.Clean, nil); err != nil {
		return err
	}
	f.saveWanted, f.bytes, s.recovery.Rebuilt = false, 0, unfilled
	var err error
	for _, info := range s.log.Segments() {
		if i, kept := slices.BinarySearch(f.kept, info.Number); !kept && i < len(f.kept) {
			err = errors.Join(err, s.retireSegment(s.log, info.Number))
		}
	}
	return err
}

func (f *follower) noteKept(record []byte) error {
	d, number := decoder{data: record, at: 1}, uint64(0)
	for f.kept = f.kept[:0]; d.more(); f.kept = append(f.kept, number) {
		number += d.number()
	}
	return d.err()
}

// align drops what one of the leader's checkpoints no longer has. Some removals have no other record:
// those of a deleted queue, of a transient queue, and acks for which the disk had no room.
func (f *follower) align(record []byte) error {
	c, err := parseCheckpoint(record)
	if err != nil || c.from == f.aligned {
		return err
	}
	s := f.store
	f.aligned, f.saveWanted, f.last = c.from, true, nil
	s.nextQueueID, s.recovery.Clean = max(s.nextQueueID, c.nextQueueID), c.clean
	listed := make(map[*Queue]bool, len(s.queues))
	list := func(q *Queue) bool {
		listed[q] = true
		return true
	}
	err = s.eachSaved(c, list, func(l *lane, snapshot []byte) ([]byte, error) { return l.Retain(snapshot) }, nil)
	if err != nil {
		return err
	}
	for _, q := range s.allQueues() {
		switch {
		case listed[q]:
		case q.seenAt < c.from:
			s.discard(q)
		default: // it may be newer than the checkpoint
			q.settleIf(func(e index.Entry) bool { return Position(e.Position()) < c.from })
		}
	}
	return nil
}

// settleIf is for recovery, when nothing else uses the queue. It returns how many messages it removed.
func (q *Queue) settleIf(gone func(index.Entry) bool) int {
	var refs []Ref
	q.Walk(func(ref Ref, e index.Entry) {
		if gone(e) {
			refs = append(refs, ref)
		}
	})
	for _, ref := range refs {
		q.settle(ref)
	}
	return len(refs)
}
