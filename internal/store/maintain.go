package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/segment"
)

const (
	maintenanceTick = time.Second
	// checkpointSegments is how much log a crash may leave to replay, in segments.
	checkpointSegments = 4
	// quietTicks is how long nothing must change before spare files and mapped pages are given back.
	quietTicks = 3

	// A sweep costs time for each entry and queue, so one runs only after this much has been
	// written for each. That keeps its cost a constant share of the work, at any backlog.
	sweepBytesPerEntry = 32
	sweepBytesPerQueue = 2048
)

// maintenance is the background work: checkpoints, reclaiming space and watching the disk.
type maintenance struct {
	rolled    chan struct{} // tells maintain of a full segment
	spent     chan struct{} // and watchSpace
	changed   atomic.Bool   // since the last tick
	diskLow   atomic.Bool
	othersLow atomic.Bool
	started   bool

	reserveBytes atomic.Int64
	checking     sync.Mutex // held by checkDisk, so that an old answer cannot overwrite a newer one

	checkpoints    atomic.Int64
	compactedBytes atomic.Int64
	liveBytes      atomic.Int64

	mu             sync.Mutex // held during each pass; guards the rest
	checkpointedAt int64      // the durable log's Written at the last checkpoint
	sweptAt        int64      // both logs' Written at the last sweep
	sweepEvery     int64
	compacted      map[segmentKey]bool
}

func (m *maintenance) onRoll() {
	for _, c := range [...]chan struct{}{m.rolled, m.spent} {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}

func (m *maintenance) touch() {
	if !m.changed.Load() { // a load leaves the cache line shared between cores
		m.changed.Store(true)
	}
}

func (s *Store) written() int64 { return s.log.Written() + s.transient.Written() }

func (s *Store) maintain() {
	m := &s.maintenance
	ticker := time.NewTicker(maintenanceTick)
	defer ticker.Stop()
	var (
		unswept   = true // something has changed since the last timed sweep
		nextSweep time.Time
		lastTick  = s.written()
		quiet     int
		lastError string
	)
	for {
		var err error
		select {
		case <-s.stop:
			return
		case <-m.rolled:
			err = s.guarded(s.keepUp)
		case now := <-ticker.C:
			if quiet++; m.changed.Swap(false) {
				unswept, quiet = true, 0
			}
			busy := s.written()-lastTick > int64(s.options.SegmentBytes)
			lastTick = s.written()
			switch {
			case unswept && (s.DiskLow() || !busy && now.After(nextSweep)):
				err = s.Reclaim()
				unswept, quiet = err != nil, 0
				nextSweep = time.Now().Add(min(20*time.Since(now), 10*time.Second))
			case quiet == quietTicks || quiet > quietTicks && s.log.SpareBytes()+s.transient.SpareBytes() > 0:
				err = s.trim()
			}
		}
		if err = errors.Join(err, s.Err()); err != nil && err.Error() != lastError && !errors.Is(err, ErrDeposed) {
			lastError = err.Error()
			if s.Err() != nil {
				s.logger.Error("the log has failed: nothing more will be confirmed until the broker is restarted", "error", s.Err())
			} else {
				s.logger.Warn("storage maintenance failed and will be tried again", "error", err)
			}
		}
		s.checkDisk()
	}
}

// watchSpace checks the free space whenever a segment has filled or cannot be made.
// It is apart from maintain, during one of whose passes fast publishers could use up the whole reserve.
func (s *Store) watchSpace() {
	for {
		select {
		case <-s.stop:
			return
		case <-s.maintenance.spent:
			s.checkDisk()
		}
	}
}

// keepUp does what is due after a segment has filled.
func (s *Store) keepUp() error {
	m := &s.maintenance
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.written()-m.sweptAt >= m.sweepEvery {
		if err := s.reclaim(busyPolicy); err != nil {
			return err
		}
	}
	if s.log.Written()-m.checkpointedAt >= checkpointSegments*int64(s.options.SegmentBytes) {
		return s.checkpoint(false, nil)
	}
	return nil
}

func (s *Store) trim() error {
	for _, q := range s.allQueues() {
		q.Lock()
		for i := range q.lanes {
			q.lanes[i].Trim()
		}
		q.Unlock()
	}
	// Held pages wait for a checkpoint, and an idle store would never write one.
	const maxHeldPages = 1024
	if s.pages.Held() > maxHeldPages && !s.DiskLow() {
		if err := s.Checkpoint(); err != nil {
			return err
		}
	}
	return errors.Join(s.log.Trim(), s.transient.Trim(), s.pages.Trim())
}

// DiskLow reports whether publishers should wait for space.
func (s *Store) DiskLow() bool { return s.maintenance.diskLow.Load() }

// SetDiskReserve changes [Options.DiskReserveBytes]. DiskLow follows it before this returns.
func (s *Store) SetDiskReserve(bytes int64) {
	s.maintenance.reserveBytes.Store(bytes)
	s.checkDisk()
}

func (s *Store) checkDisk() {
	s.maintenance.checking.Lock()
	defer s.maintenance.checking.Unlock()
	defer s.limitBackups()
	free, err := s.dir.FreeBytes()
	if err != nil {
		return
	}
	reserve := s.maintenance.reserveBytes.Load()
	low := free+s.log.SpareBytes()+s.transient.SpareBytes() < reserve
	low = low || s.maintenance.othersLow.Load()
	// Free bytes do not show a quota, so a segment that cannot be made may be the first sign.
	low = low || reserve > 0 && (lacksSpace(s.log) || lacksSpace(s.transient))
	if !low && s.DiskLow() {
		// For the same reason, the way back is to try.
		low = s.Err() == nil && s.log.Writable() != nil
	}
	s.setDiskLow(low, free)
}

func lacksSpace(log *segment.Log) bool { return log.Starved() && IsDiskFull(log.Writable()) }

func (s *Store) setDiskLow(low bool, freeBytes int64) {
	if s.maintenance.diskLow.Swap(low) == low {
		return
	}
	if s.options.OnDiskLow != nil {
		s.options.OnDiskLow(low, freeBytes, s.maintenance.reserveBytes.Load())
	}
}

// refused raises the alarm at once when a write finds the disk full.
func (s *Store) refused(err error) error {
	if s.transient.Err() != nil {
		return s.log.Fail(err) // one failed state is all that the rest has to watch
	}
	switch {
	case s.Err() != nil: // maintain logs it
	case !IsDiskFull(err):
		s.logRefusal(err)
	case !s.DiskLow():
		free, _ := s.dir.FreeBytes()
		s.setDiskLow(true, free)
	}
	return err
}

// IsDiskFull reports whether a write failed for want of space, and may succeed later.
func IsDiskFull(err error) bool { return disk.IsFull(err) }

// Stats is a summary for monitoring. The last four count from Open.
type Stats struct {
	FreeBytes      int64
	ReserveBytes   int64
	LogBytes       int64 // the size of the segment files in use
	LiveBytes      int64 // how much of that held queued messages and definitions at the last sweep
	WrittenBytes   int64
	CompactedBytes int64
	Checkpoints    int64
	DamageReports  int64
}

// Stats returns a summary for monitoring.
func (s *Store) Stats() Stats {
	m := &s.maintenance
	stats := Stats{
		ReserveBytes: m.reserveBytes.Load(), LiveBytes: m.liveBytes.Load(), WrittenBytes: s.written(),
		CompactedBytes: m.compactedBytes.Load(), Checkpoints: m.checkpoints.Load(), DamageReports: s.damage.count.Load(),
	}
	stats.FreeBytes, _ = s.dir.FreeBytes()
	for _, info := range append(s.log.Segments(), s.transient.Segments()...) {
		stats.LogBytes += int64(info.Bytes)
	}
	return stats
}
