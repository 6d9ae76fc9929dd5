package segment

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/disk"
)

const (
	spareSuffix = ".spare"
	maxSpares   = 4

	// A sync into fresh blocks also commits the file system's journal. For a long run of small
	// commits it is cheaper to fill the file with zeros first; for large ones that doubles the writing.
	smallCommitBytes = 64 << 10
	smallCommitRun   = 64
	zeroWriteBytes   = 64 << 10
	zeroOutBytes     = 1 << 20 // short, so that commits do not queue behind it
)

// supply keeps the next segment ready, so that an append does not wait for the file system.
type supply struct {
	next         atomic.Pointer[segment] // changed under mu
	smallCommits atomic.Bool
	spareCount   atomic.Int32
	wanted       chan struct{}

	mu         sync.Mutex
	lastNumber uint64   // the highest that any file has had
	spares     []string // retired files, ready for reuse
}

func (l *Log) prepareSoon() { signal(l.supply.wanted) }

func (l *Log) runSupply() {
	for {
		select {
		case <-l.stop:
			return
		case <-l.supply.wanted:
		}
		// On failure the append that needs the segment tries again, and reports it.
		small := l.supply.smallCommits.Load()
		if small && l.lacksSupply() {
			_ = l.addZeroedSpare()
		}
		switch {
		case l.prepare(0) != nil:
		case small:
			l.leaveFreshTail()
		default:
			l.warmNext()
		}
	}
}

// warmNext gives a fresh segment its pages in the cache. Finding them takes longer than writing to
// them, and would otherwise be done by an append, under the log's lock.
func (l *Log) warmNext() {
	if next := l.supply.next.Load(); next != nil && next.fresh {
		for offset := 0; offset < len(next.data) && l.Err() == nil; offset += StretchBytes {
			next.mapping.Load(offset, StretchBytes)
		}
	}
}

func (l *Log) lacksSupply() bool {
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	return l.supply.next.Load() == nil && len(l.supply.spares) == 0
}

// adaptSupply is told of each commit, and asks for a zeroed segment when that would pay.
func (l *Log) adaptSupply(tail *segment, commitBytes int64) {
	c := &l.commit
	if c.smallRun++; commitBytes >= smallCommitBytes {
		c.smallRun = 0
	}
	l.supply.smallCommits.Store(c.smallRun >= smallCommitRun)
	if tail.fresh && c.smallRun > 0 && c.smallRun%smallCommitRun == 0 {
		l.prepareSoon()
	}
}

func (l *Log) leaveFreshTail() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Err() == nil && l.tail.fresh && l.supply.next.Load() != nil {
		_ = l.roll(0) // a failure is kept in Err
	}
}

func (l *Log) prepare(size int) error {
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	return l.prepareLocked(size)
}

// takeNext returns a prepared segment with room for size bytes.
func (l *Log) takeNext(size int) (*segment, error) {
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	if err := l.prepareLocked(size); err != nil {
		return nil, err
	}
	return l.supply.next.Swap(nil), nil
}

func (l *Log) prepareLocked(size int) error {
	fileBytes := max(l.options.SegmentBytes, align(firstBatchAt+size+batchHeaderBytes))
	unused := l.supply.next.Load()
	if unused != nil && len(unused.data) >= fileBytes {
		return nil
	}
	next, err := l.create(fileBytes)
	if err != nil {
		return err
	}
	l.supply.next.Store(next)
	if unused != nil {
		return errors.Join(unused.close(), l.dir.Remove(l.name(unused.number)))
	}
	return nil
}

// create makes a segment of a spare or a new file. It gets its name only when its header is on disk.
func (l *Log) create(fileBytes int) (*segment, error) {
	s := &segment{number: l.supply.lastNumber + 1}
	spare, recycled := l.takeSpare()
	if !recycled {
		spare = l.name(s.number) + spareSuffix
	}
	var err error
	if s.file, err = l.dir.Open(spare); err != nil {
		return nil, errors.Join(err, l.abandon(spare, recycled))
	}
	s.fresh = !recycled
	if err = l.format(s, fileBytes); err == nil {
		s.mapping, err = s.file.Map(fileBytes, false)
	}
	if err != nil {
		s.closeFile()
		return nil, errors.Join(err, l.abandon(spare, recycled))
	}
	s.data = s.mapping.Bytes()
	if err = l.dir.Rename(spare, l.name(s.number)); err != nil {
		return nil, errors.Join(err, s.close(), l.abandon(spare, recycled))
	}
	l.supply.lastNumber = s.number
	if !l.options.Volatile {
		// After a power cut, a file that the directory does not list is gone.
		if err = l.dir.Sync(); err != nil {
			return nil, errors.Join(l.Fail(err), s.close())
		}
	}
	return s, nil
}

func (l *Log) abandon(spare string, recycled bool) error {
	if recycled {
		l.addSpare(spare)
		return nil
	}
	return disk.RemoveIfPresent(l.dir, spare)
}

func (l *Log) format(s *segment, fileBytes int) error {
	// Touching a mapping of unallocated space on a full disk would raise SIGBUS.
	if err := s.file.Allocate(0, int64(fileBytes)); err != nil {
		return err
	}
	if _, err := s.file.WriteAt(fileHeader{Version, l.salt, s.number}.encode(), 0); err != nil || l.options.Volatile {
		return err
	}
	return s.file.Sync()
}

// addZeroedSpare takes tens of milliseconds, so it holds no lock: an append that needs a segment makes its own.
func (l *Log) addZeroedSpare() error {
	name := l.name(0) + spareSuffix
	file, err := l.dir.Open(name)
	if err != nil {
		return err
	}
	if err := errors.Join(l.fillWithZeros(file, l.options.SegmentBytes), file.Close()); err != nil {
		return errors.Join(err, l.dir.Remove(name))
	}
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	l.addSpare(name)
	return nil
}

func (l *Log) fillWithZeros(file disk.File, fileBytes int) error {
	zeros := make([]byte, zeroWriteBytes)
	for offset := 0; offset < fileBytes; offset += len(zeros) {
		if _, err := file.WriteAt(zeros[:min(len(zeros), fileBytes-offset)], int64(offset)); err != nil {
			return err
		}
		if end := offset + len(zeros); end%zeroOutBytes == 0 {
			if err := errors.Join(l.Err(), file.WriteOut(int64(end-zeroOutBytes), zeroOutBytes)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) addSpare(name string) {
	l.supply.spares = append(l.supply.spares, name)
	l.supply.spareCount.Add(1)
}

func (l *Log) takeSpare() (string, bool) {
	last := len(l.supply.spares) - 1
	if last < 0 {
		return "", false
	}
	name := l.supply.spares[last]
	l.supply.spares = l.supply.spares[:last]
	l.supply.spareCount.Add(-1)
	return name, true
}

// Retire takes a full, synced segment out of the log, and keeps its file for reuse or removes it.
// After a crash it may be back.
func (l *Log) Retire(number uint64) error {
	s := l.find(number)
	if s == nil || number >= l.End().Segment() || !l.options.Volatile && number >= l.Synced().Segment() {
		return errors.New("only a full, synced segment can be retired")
	}
	l.editList(func(list []*segment) []*segment {
		return slices.DeleteFunc(list, func(other *segment) bool { return other == s })
	})
	return l.recycle(s)
}

func (l *Log) recycle(s *segment) error {
	// Unmapping and removing are slow, and a roll must not wait for them, so the lock is taken last.
	if err := s.close(); err != nil {
		return err
	}
	name := l.name(s.number)
	if s.sparse || len(s.data) != l.options.SegmentBytes || l.supply.spareCount.Load() >= maxSpares {
		return l.dir.Remove(name)
	}
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	if err := l.dir.Rename(name, name+spareSuffix); err != nil {
		return err
	}
	l.addSpare(name + spareSuffix)
	return nil
}

// SpareBytes returns the disk space that the log holds for reuse.
func (l *Log) SpareBytes() int64 {
	return int64(l.supply.spareCount.Load()) * int64(l.options.SegmentBytes)
}

// Trim gives back what an idle log does not need: its spare files and its mapped pages.
func (l *Log) Trim() error {
	for _, s := range l.list() {
		s.mapping.Release()
	}
	if next := l.supply.next.Load(); next != nil {
		next.mapping.Release()
	}
	for {
		l.supply.mu.Lock()
		name, ok := l.takeSpare()
		l.supply.mu.Unlock()
		if !ok {
			return nil
		}
		if err := l.dir.Remove(name); err != nil {
			return err
		}
	}
}

// Writable reports why an ordinary batch could not be appended now, if it could not.
func (l *Log) Writable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	if l.tail == nil {
		return l.roll(0) // a first segment must not be passed over: no earlier one could say so
	}
	return l.prepare(0)
}
