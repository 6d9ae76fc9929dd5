package segment

import (
	"fmt"
	"slices"
)

// secure puts the batches that are not known to be synced on disk. After kill -9 they may be only
// in the page cache, and whatever a visitor builds on them may reach the disk at any moment.
func (l *Log) secure() error {
	for _, s := range l.from(l.found.synced.Segment()) {
		s = l.scannable(s)
		start := max(position(s.number, firstBatchAt), l.found.synced)
		end := start.Offset()
		for offset, header := range l.headers(s, end) {
			if position(s.number, offset) < l.found.end {
				end = offset + header.size()
			}
		}
		if end > start.Offset() {
			if err := l.rewrite(s, start.Offset(), end); err != nil {
				return err
			}
		}
	}
	return nil
}

// rewrite does more than sync, because a sync that failed leaves pages cached but no longer dirty.
func (l *Log) rewrite(s *segment, start, end int) error {
	file, err := l.dir.Open(l.name(s.number))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteAt(s.data[start:end], int64(start)); err != nil {
		return err
	}
	return file.Sync()
}

// resume makes end the end of the log, on disk too, and starts the log's goroutines.
func (l *Log) resume(end Position) error {
	// Segments past the end hold nothing that was ever synced.
	unused := slices.Concat(l.strays, l.from(end.Segment()+1))
	l.strays = nil
	l.editList(func(list []*segment) []*segment {
		return slices.DeleteFunc(list, func(s *segment) bool { return s.number > end.Segment() })
	})
	for _, s := range unused {
		if err := l.recycle(s); err != nil {
			return err
		}
	}
	var err error
	if l.options.Replica != nil {
		// Another copy may give a number again, under which a spare's old batches would parse.
		err = l.removeSpares(func(spare) bool { return true })
	}
	if err != nil {
		return err
	}
	if len(l.list()) > 0 {
		err = l.reopenTail(end)
	} else {
		// A crash left only unfinished files. Starting at 1 shows that nothing was ever retired.
		l.supply.lastNumber, err = 0, l.Trim()
	}
	if err != nil {
		return err
	}
	l.workers.Go(l.runSupply)
	l.workers.Go(l.runCommits)
	return nil
}

func (l *Log) reopenTail(end Position) (err error) {
	s := l.find(end.Segment())
	if s.file, err = l.dir.Open(l.name(s.number)); err != nil {
		return err
	}
	l.tail, s.fresh = s, true
	if err := l.eraseHeaders(s, end.Offset()); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	// After kill -9 the tail's name may be unsynced, and the files past the end must not come back.
	if err := l.dir.Sync(); err != nil {
		return err
	}
	l.dataEnd = end
	l.end.Store(uint64(end))
	l.commit.synced.Store(uint64(end))
	if l.options.Replica != nil {
		l.Agree(l.found.synced)
	}
	switch {
	case !s.unreadable.within(end.Offset(), len(s.data)):
		return nil
	case l.options.Replica != nil:
		return fmt.Errorf("the disk cannot read all of %s", l.Path(end))
	}
	return l.leaveTail()
}

// leaveTail goes on in a new segment, because a write to a page that cannot be read would fail.
func (l *Log) leaveTail() error {
	end := l.End().Offset()
	if !l.tail.unreadable.within(end, end+batchHeaderBytes) {
		return l.roll(0)
	}
	l.tail.closeFile()
	l.tail = nil
	if err := l.roll(0); err != nil {
		return err
	}
	// No batch ends the old tail. The next must say that it is synced, or it would pass for the log's end.
	l.commit.synced.Store(uint64(l.End()))
	return nil
}

// eraseHeaders wipes the batches that reached the disk ahead of a torn one. New batches might
// otherwise end exactly where one of them starts, and bring it back.
func (l *Log) eraseHeaders(s *segment, offset int) error {
	for offset := range l.headers(l.scannable(s), offset) {
		if _, err := s.file.WriteAt(make([]byte, batchHeaderBytes), int64(offset)); err != nil {
			return err
		}
	}
	return nil
}
