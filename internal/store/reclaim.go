package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// Space is reclaimed by mark and sweep. Nothing is counted as messages come and go, so acks, purges
// and deletes cost nothing here, and no count can drift.

// policy says when compaction is worth its writing: when the full segments of a log take more than
// ratio times what is live in them, plus slack segments.
type policy struct {
	ratio float64
	slack int
	// compress also rewrites full segments of queues that want their cold messages compressed.
	compress bool
}

var (
	busyPolicy  = policy{ratio: 2, slack: 4} // most of what is live now will soon be consumed
	quietPolicy = policy{ratio: 1.5, slack: 1, compress: true}
	shortPolicy = policy{ratio: 1} // publishers wait for space
)

type segmentKey struct {
	log    *segment.Log
	number uint64
}

// usage is how much of a full segment is live.
type usage struct {
	segment.Info
	liveBytes int64
	rawBytes  int64 // the part of that which is to be compressed and is not yet
}

// hotSegments is how many of the newest full segments are never compressed for being cold.
const hotSegments = 4

// census is the usage of one log's full segments.
type census struct {
	log      *segment.Log
	segments []usage
	last     int
}

func newCensus(log *segment.Log) *census {
	c := &census{log: log}
	tail := log.End().Segment()
	for _, info := range log.Segments() {
		if info.Number < tail {
			c.segments = append(c.segments, usage{Info: info})
		}
	}
	return c
}

func (c *census) count(e index.Entry, compress bool) {
	number := Position(e.Position()).Segment()
	if c.last >= len(c.segments) || c.segments[c.last].Number != number {
		var found bool
		c.last, found = slices.BinarySearchFunc(c.segments, number, func(u usage, n uint64) int { return cmp.Compare(u.Number, n) })
		if !found {
			return
		}
	}
	c.segments[c.last].liveBytes += int64(max(1, e.ShareBytes()))
	if compress && e.Flags()&index.Packed == 0 && e.ShareBytes() < maxPackedRecordBytes/2 {
		c.segments[c.last].rawBytes += int64(e.ShareBytes())
	}
}

func (c *census) dead() []usage {
	return slices.DeleteFunc(slices.Clone(c.segments), func(u usage) bool { return u.liveBytes > 0 })
}

// victims returns the segments to compact, sparsest first.
func (c *census) victims(p policy, segmentBytes int) []usage {
	used := slices.DeleteFunc(slices.Clone(c.segments), func(u usage) bool { return u.liveBytes == 0 })
	waste := func(u usage) float64 { return float64(u.Bytes) - p.ratio*float64(u.liveBytes) }
	excess := -float64(p.slack * segmentBytes)
	for _, u := range used {
		excess += waste(u)
	}
	slices.SortStableFunc(used, func(a, b usage) int { return cmp.Compare(waste(b), waste(a)) })
	// Copies of large messages may fill their new segments only by half, and so gain nothing.
	used = slices.DeleteFunc(used, func(u usage) bool { return 2*u.liveBytes >= int64(u.Bytes) })
	n := 0
	for ; excess > 0 && n < len(used); n++ {
		excess -= waste(used[n])
	}
	victims := used[:n]
	for _, u := range c.segments[:max(0, len(c.segments)-hotSegments)] {
		if p.compress && 2*u.rawBytes >= int64(u.Bytes) {
			victims = append(victims, u)
		}
	}
	return victims
}

// sweep finds what is live in the full segments of the durable and the transient log.
func (s *Store) sweep() [2]*census {
	m := &s.maintenance
	m.sweptAt = s.written()
	durable, transient := newCensus(s.log), newCensus(s.transient)
	var entries, liveBytes int64
	var compress bool
	count := func(_ Ref, e index.Entry) {
		entries++
		liveBytes += int64(e.ShareBytes())
		if e.Flags()&index.Volatile != 0 {
			transient.count(e, false)
		} else {
			durable.count(e, compress)
		}
	}
	queues, pacer := s.allQueues(), s.newPacer()
	for _, q := range queues {
		compress = q.awaitWriter()
		q.walk(&pacer, count)
	}
	m.liveBytes.Store(liveBytes)
	m.sweepEvery = max(int64(s.options.SegmentBytes)*3/2, entries*sweepBytesPerEntry+int64(len(queues))*sweepBytesPerQueue)
	return [2]*census{durable, transient}
}

// awaitWriter returns when what is already in the log for q is in its lanes too.
func (q *Queue) awaitWriter() (compress bool) {
	q.tail.Lock()
	defer q.tail.Unlock()
	q.Lock()
	defer q.Unlock()
	return q.compress
}

// Reclaim compacts sparse segments and recycles those with nothing live.
func (s *Store) Reclaim() error {
	defer s.checkDisk()
	s.maintenance.mu.Lock()
	defer s.maintenance.mu.Unlock()
	p := quietPolicy
	if s.DiskLow() {
		p = shortPolicy
	}
	return s.guarded(func() error { return s.reclaim(p) })
}

func (s *Store) reclaim(p policy) error {
	// What this pass writes it does not compact again, so it ends.
	tails := [2]uint64{s.log.End().Segment(), s.transient.End().Segment()}
	for {
		censuses := s.sweep()
		// Free space first: compaction needs some.
		if err := s.retire(censuses); err != nil {
			return err
		}
		compacted, err := s.compactVictims(censuses, tails, p)
		if compacted == 0 {
			return err
		}
		if err != nil || p == busyPolicy {
			return errors.Join(err, s.retire(s.sweep()))
		}
	}
}

func (s *Store) compactVictims(censuses [2]*census, tails [2]uint64, p policy) (compacted int, err error) {
	// Each round is bounded, so that checkpoints and shutdown do not wait long.
	budget := checkpointSegments * int64(s.options.SegmentBytes)
	m := &s.maintenance
	for i, c := range censuses {
		for _, victim := range c.victims(p, s.options.SegmentBytes) {
			// One that is still live after compaction holds a damaged record, and would be tried for ever.
			key := segmentKey{c.log, victim.Number}
			if m.compacted[key] || victim.Number > tails[i] {
				continue
			}
			if budget <= 0 || s.stopping() {
				return compacted, err
			}
			if failure := s.compact(c.log, victim.Number); failure != nil {
				err = errors.Join(err, failure)
				break // the other log may have room
			}
			if m.compacted == nil {
				m.compacted = make(map[segmentKey]bool)
			}
			m.compacted[key] = true
			budget -= victim.liveBytes + int64(victim.Bytes)/16
			compacted++
		}
	}
	return compacted, err
}

func (s *Store) stopping() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

func (s *Store) retire(censuses [2]*census) error {
	for _, c := range slices.Backward(censuses[:]) {
		dead := c.dead()
		if c.log == s.log && s.options.Replica != nil {
			dead = s.withoutNeeded(dead)
		}
		// A dead segment may hold the acks of messages in a live one. A checkpoint takes their place.
		if c.log == s.log && len(dead) > 0 {
			if err := s.checkpoint(false, dead); err != nil {
				return err
			}
		}
		for _, u := range dead {
			if err := s.retireSegment(c.log, u.Number); err != nil {
				return err
			}
			delete(s.maintenance.compacted, segmentKey{c.log, u.Number})
		}
	}
	s.limitBackups()
	return nil
}
