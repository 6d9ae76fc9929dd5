package segment

import "slices"

// resume makes end the end of the log, on disk too, and starts the log's goroutines.
// synced is how far the log is known to be on disk already.
func (l *Log) resume(end, synced Position) error {
	// Segments past the end hold nothing that was ever synced.
	unused := append(l.strays, l.from(end.Segment()+1)...)
	l.strays = nil
	l.editList(func(list []*segment) []*segment {
		return slices.DeleteFunc(list, func(s *segment) bool { return s.number > end.Segment() })
	})
	for _, s := range unused {
		if err := l.recycle(s); err != nil {
			return err
		}
	}
	if len(l.list()) > 0 {
		if err := l.reopenTail(end, synced); err != nil {
			return err
		}
	}
	l.workers.Go(l.runSupply)
	l.workers.Go(l.runCommits)
	return nil
}

func (l *Log) reopenTail(end, synced Position) (err error) {
	// After kill -9 the page cache may hold batches that the disk does not. They were just replayed
	// and will be built on, so they must not be lost to a power cut now.
	for _, s := range l.from(min(synced, end).Segment()) {
		if s.file, err = l.dir.Open(l.name(s.number)); err != nil {
			return err
		}
		if s.number == end.Segment() {
			l.tail, s.fresh = s, true
			if err := l.eraseHeaders(s, end.Offset()); err != nil {
				return err
			}
		}
		if err := s.file.Sync(); err != nil {
			return err
		}
		if s != l.tail {
			s.closeFile()
		}
	}
	// The tail's name may be just as unsynced as its contents.
	if err := l.dir.Sync(); err != nil {
		return err
	}
	l.dataEnd = end
	l.end.Store(uint64(end))
	l.commit.synced.Store(uint64(end))
	return nil
}

// eraseHeaders wipes the batches that reached the disk ahead of a torn one. New batches might
// otherwise end exactly where one of them starts, and bring it back.
func (l *Log) eraseHeaders(s *segment, offset int) error {
	for offset := range l.headers(s, offset) {
		if _, err := s.file.WriteAt(make([]byte, batchHeaderBytes), int64(offset)); err != nil {
			return err
		}
	}
	return nil
}
