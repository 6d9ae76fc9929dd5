package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/segment"
)

// ErrDeposed is the failure of a replica that no longer leads. It is no fault of the disk.
var ErrDeposed = errors.New("this node no longer leads the cluster")

// Replica makes a store one of a cluster's copies. It is opened as a follower, which only applies
// its log, and [Store.Lead] makes it a broker's. "Synced" then means synced on a majority too.
type Replica struct {
	segment.Replica
	// Needed returns the positions from which other nodes have yet to get the log.
	Needed func() []Position
	// Forget is called before a segment is retired, and returns when nobody reads it or an earlier one.
	Forget func(segment uint64)
	// Damaged is told of damage in the log, and reports whether the store is to stop before it drops anything for that.
	Damaged func(at Position) (stop bool)
}

const (
	// maxUnagreedBytes bounds what a slow majority leaves to one commit.
	maxUnagreedBytes = 16 << 20
	// catchUpBytes is how much dead log is kept for a node that is behind, beyond the size of a snapshot.
	catchUpBytes = 1 << 30
)

// Log returns the durable log, for the cluster that copies it.
func (s *Store) Log() *segment.Log { return s.log }

// Overrun reports whether publishers must wait for the other nodes.
func (s *Store) Overrun() bool {
	return s.options.Replica != nil && s.log.Behind() && s.log.UnsyncedBytes() > maxUnagreedBytes
}

// SetOthersLow says whether another running voter is short of disk space. DiskLow follows it.
func (s *Store) SetOthersLow(low bool) {
	if s.maintenance.othersLow.Swap(low) != low {
		s.maintenance.onRoll()
	}
}

// withoutNeeded leaves out the dead segments that spare a node a snapshot, as far as that is
// cheaper and there is room.
func (s *Store) withoutNeeded(dead []usage) []usage {
	free, err := s.dir.FreeBytes()
	if err != nil || s.DiskLow() {
		return dead
	}
	m := &s.maintenance
	budget := min(catchUpBytes+m.liveBytes.Load(), free-m.reserveBytes.Load())
	needed, n := s.options.Replica.Needed(), len(dead)
	for i, u := range slices.Backward(dead) {
		if budget -= int64(u.Bytes); budget < 0 {
			break
		}
		suffices := func(p Position) bool { return p.Segment() <= u.Number && (i == 0 || p.Segment() > dead[i-1].Number) }
		if slices.ContainsFunc(needed, suffices) {
			n = i
		}
	}
	if n < len(dead) {
		m.touch() // to look again
	}
	return dead[:n]
}

// keptRecord tells the followers which segments outlast a checkpoint.
func (s *Store) keptRecord(retiring []usage) []byte {
	record, previous := []byte{kindKept}, uint64(0)
	for _, info := range s.log.Segments() {
		if len(retiring) > 0 && retiring[0].Number == info.Number {
			retiring = retiring[1:]
			continue
		}
		record, previous = binary.AppendUvarint(record, info.Number-previous), info.Number
	}
	return record
}

func (s *Store) retireSegment(log *segment.Log, number uint64) error {
	if r := s.options.Replica; r != nil && log == s.log {
		r.Forget(number)
	}
	return log.Retire(number)
}

// ownCheckpoint is where a replica keeps the checkpoint that names its index's pages. Those in the
// log name the pages of whoever led, and serve only to rebuild an index.
func ownCheckpoint(dir disk.Dir) disk.Twin { return disk.Twin{Dir: dir, Name: "checkpoint"} }

func (s *Store) saveOwnCheckpoint(record []byte) error {
	return ownCheckpoint(s.dir).Save(append(binary.LittleEndian.AppendUint64(nil, uint64(s.log.Synced())), record...))
}

// loadOwnCheckpoint returns no record if there is none. agreed is how far the log was when it was saved.
func loadOwnCheckpoint(dir disk.Dir) (agreed Position, record []byte, err error) {
	const agreedBytes = 8
	contents, err := ownCheckpoint(dir).Load()
	if len(contents) <= agreedBytes {
		return 0, nil, err
	}
	return Position(binary.LittleEndian.Uint64(contents)), contents[agreedBytes:], err
}

// Found prepares a single broker's directory, or an empty one, to be a cluster's first copy.
// It returns the base of that cluster's history.
func Found(dir disk.Dir, options Options) (base Position, err error) {
	s, err := Open(dir, options)
	if err != nil {
		return 0, err
	}
	s.savesOwn = true
	err = s.guarded(func() error { return s.checkpoint(s.recovery.Clean, nil) })
	return s.log.Synced(), errors.Join(err, s.closeFiles())
}

// Dissolve makes a replica's directory a single broker's again.
func Dissolve(dir disk.Dir) error {
	// The log's last checkpoint may name another node's pages, so the index is to be rebuilt.
	if err := disk.RemoveIfPresent(dir, indexFileName); err != nil {
		return err
	}
	return ownCheckpoint(dir).Remove()
}

// Exists reports whether dir holds a store.
func Exists(dir disk.Dir) (bool, error) {
	if err := checkFinished(dir); err != nil {
		return false, err
	}
	return segment.Exists(dir, logExtension)
}
