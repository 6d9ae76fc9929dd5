package segment

import (
	"bytes"
	"cmp"
	"fmt"
)

// Replica makes a log one of several copies that have the same batches at the same positions.
//
// Its owner cuts the log into stretches with [Log.Seal], and says with [Log.Agree] how far enough
// copies have it. That position is then what [Log.Synced] gives, and what every wait goes by.
type Replica struct {
	// Base is where the shared history starts. Seals before it are of an earlier one.
	Base Position
	// Agreed is a position that is known to have been agreed.
	Agreed Position
	// Cut, if set, is the end of a seal. What follows it is dropped.
	Cut Position
	// Commit is called for each group commit. flush puts all that has been written on this disk.
	Commit func(flush func() error) error
}

// Seal is the batch that ends a stretch. Scans pass over it.
type Seal struct {
	End     Position
	Payload []byte
}

// keptSealSegments is how many segments before the agreed position are searched for seals at a start.
const keptSealSegments = 4

// surveySeals ends a replica at its last seal: what follows was never offered to the other copies.
func (l *Log) surveySeals() error {
	r, found := l.options.Replica, &l.found
	list := l.list()
	list = list[max(0, len(list)-len(l.from(found.synced.Segment()))-keptSealSegments):]
	list = list[max(0, len(list)-len(l.from(r.Base.Segment()))):]
	limit, expected := min(found.end, cmp.Or(r.Cut, found.end)), r.Base.Segment()
	seals := []Seal{{End: r.Base}}
	for _, s := range list {
		if s.number < expected {
			continue // it was prepared and passed over
		}
		if s.number > expected {
			if s.number > found.synced.Segment() {
				break
			}
			seals = nil
		}
		seals, expected = l.appendSeals(seals, l.scannable(s), limit)
	}
	if len(seals) == 0 || seals[len(seals)-1].End < found.synced || l.find(found.synced.Segment()) == nil {
		return fmt.Errorf("%s is damaged or missing where the agreed log ends", l.Path(found.synced))
	}
	found.seals, found.end = seals, seals[len(seals)-1].End
	return nil
}

// appendSeals also returns the number of the segment that follows s, or 0 if s does not say.
func (l *Log) appendSeals(seals []Seal, s *segment, limit Position) ([]Seal, uint64) {
	for offset, header := range l.headers(s, firstBatchAt) {
		end := position(s.number, offset+header.size())
		if header.flags&flagEnd != 0 {
			return seals, header.successor(s.number)
		}
		if header.flags&flagSeal != 0 && l.options.Replica.Base < end && end <= limit {
			if payload, _, ok := parseRecord(s.data[offset+batchHeaderBytes:], l.salt); ok {
				seals = append(seals, Seal{end, bytes.Clone(payload)})
			}
		}
	}
	return seals, 0
}

// TakeSeals returns the last seals that Open found, with no segment missing between them. If they
// reach back to the base, the first stands for that and has no payload.
func (l *Log) TakeSeals() []Seal {
	seals := l.found.seals
	l.found.seals = nil
	return seals
}

// Seal ends a stretch, and returns where.
func (l *Log) Seal(payload []byte) (Position, error) {
	batch := l.NewBatch()
	batch.flags = flagSeal
	batch.Add(payload)
	_, end, err := l.Append(&batch, Vital)
	return end, err
}

// Agree says that the log is safe up to the end of a seal, which is on this disk too.
// Whoever waits for that is woken when the commit ends.
func (l *Log) Agree(end Position) { l.commit.synced.Store(uint64(end)) }

// AskCommit has a group commit made, without waiting for it.
func (l *Log) AskCommit() { l.commit.wanted.ring() }

// Follow visits the records between two positions, which are agreed.
func (l *Log) Follow(from, until Position, visitor Visitor) error {
	_, err := l.replay(from, until, from, visitor)
	return err
}

// Distance returns about how many bytes lie between two positions.
func (l *Log) Distance(from, to Position) int64 {
	return max(0, (int64(to.Segment())-int64(from.Segment()))*int64(l.options.SegmentBytes)+int64(to.Offset()-from.Offset()))
}
