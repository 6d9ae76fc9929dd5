package segment

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/disk"
)

// A long run of small commits is cheapest in a file that was first filled with zeros, in small writes.
// A sync into fresh blocks also commits the file system's journal, and a file that large writes have
// filled is cached in large pages, which each small write must lock and search. For large commits
// zeroing would only double the writing.
const (
	smallCommitBytes = 64 << 10
	smallCommitRun   = 64
	zeroWriteBytes   = 64 << 10
	zeroOutBytes     = 1 << 20 // short, so that commits do not queue behind it
)

// adaptSupply is told of each commit, and asks for a zeroed segment when that would pay.
func (l *Log) adaptSupply(tail *segment, commitBytes int64) {
	c := &l.commit
	if c.smallRun++; commitBytes >= smallCommitBytes {
		c.smallRun = 0
	}
	l.supply.smallCommits.Store(c.smallRun >= smallCommitRun)
	if !tail.zeroed && c.smallRun > 0 && c.smallRun%smallCommitRun == 0 {
		l.prepareSoon()
	}
}

// supplyZeroed prepares the next segment, and leaves the tail early if that leads to a zeroed one.
func (l *Log) supplyZeroed() {
	if !l.hasZeroed() && l.addZeroedSpare() == nil {
		_ = l.removeSpares(func(file spare) bool { return !file.zeroed }) // they would take the places of zeroed ones
	}
	if l.prepare() != nil || !l.hasZeroed() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A replica that has only been extended must leave the choice to the copy that it follows.
	if l.Err() == nil && l.lazy != nil && !l.tail.zeroed && l.supply.next.Load() != nil {
		_ = l.roll(0) // a failure is kept in Err
	}
}

func (l *Log) hasZeroed() bool {
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	next := l.supply.next.Load()
	return next != nil && next.zeroed || slices.ContainsFunc(l.supply.spares, func(file spare) bool { return file.zeroed })
}

// addZeroedSpare takes tens of milliseconds, so it holds no lock: an append that needs a segment makes its own.
func (l *Log) addZeroedSpare() error {
	name := l.name(0) + spareSuffix
	// An earlier run may have left one, and that must not become a segment while it is being written.
	if err := l.removeSpares(func(file spare) bool { return file.name == name }); err != nil {
		return err
	}
	file, err := l.dir.Open(name)
	if err != nil {
		return err
	}
	if err := errors.Join(l.fillWithZeros(file, l.options.SegmentBytes), file.Close()); err != nil {
		return errors.Join(err, l.dir.Remove(name))
	}
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	l.addSpare(spare{name, true})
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
