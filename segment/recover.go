package segment

import (
	"iter"
	"slices"
)

// Damage is a stretch of the log that had been synced and no longer matches its checksums.
type Damage struct {
	At Position
	// Bytes aliases the mapping. It is empty when a whole file is missing.
	Bytes []byte
}

// Visitor receives what a scan finds, in the log's order. A payload aliases the mapping.
type Visitor struct {
	Record func(at Position, payload []byte) error
	Damage func(Damage)
}

// Marked yields the intact records of marked batches, newest batch first.
func (l *Log) Marked() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, s := range slices.Backward(l.list()) {
			var payloads [][]byte
			for offset, header := range l.headers(s, firstBatchAt) {
				if header.flags&flagMarked != 0 {
					_ = l.salvage(s, offset+batchHeaderBytes, offset+batchHeaderBytes+header.length, Visitor{
						Record: func(_ Position, payload []byte) error { payloads = append(payloads, payload); return nil },
						Damage: func(Damage) {}, // Recover reports it
					})
				}
			}
			for _, payload := range slices.Backward(payloads) {
				if !yield(payload) {
					return
				}
			}
		}
	}
}

// headers yields every valid batch header from offset on, searching past what does not parse.
func (l *Log) headers(s *segment, offset int) iter.Seq2[int, batchHeader] {
	return func(yield func(int, batchHeader) bool) {
		data, seed := s.data, tag(position(s.number, 0))
		for ; offset+batchHeaderBytes <= len(data); offset += batchAlignment {
			if le.Uint32(data[offset+8:]) != seed^uint32(offset) {
				continue
			}
			if header, ok := parseBatchHeader(data[offset:], position(s.number, offset), l.salt); ok {
				if !yield(offset, header) || header.flags&flagEnd != 0 {
					return
				}
				offset += header.size() - batchAlignment
			}
		}
	}
}

// Recover visits the records from position from on, finds the end of the log, and makes it ready
// for appending. Segments before complete may have been retired; a later one that is missing is damage.
//
// The log ends at the first broken batch, unless a later batch says that this one had been synced.
// Then it is damage: it is reported, its intact records are visited, and the scan goes on.
func (l *Log) Recover(from, complete Position, visitor Visitor) error {
	scan := scan{log: l, visitor: visitor}
	var end Position
	list := l.from(from.Segment())
	for i, s := range list {
		if i == 0 && from != 0 && s.number != from.Segment() {
			visitor.Damage(Damage{At: from})
		}
		var err error
		var successor uint64
		offset := firstBatchAt
		if s.number == from.Segment() {
			offset = min(max(offset, from.Offset()), len(s.data)-batchHeaderBytes)
		}
		if end, successor, err = scan.segment(s, offset); err != nil {
			return err
		}
		if successor == 0 {
			break
		}
		if next := position(successor, 0); l.find(successor) == nil && successor != unknownSuccessor && s.number >= complete.Segment() {
			visitor.Damage(Damage{At: next})
		}
		// A segment that was prepared and passed over may be back after a crash. It holds nothing.
		scan.skipUntil = successor
	}
	if l.options.ReadOnly {
		return nil
	}
	return l.resume(end, scan.synced)
}

// Records visits the records of a full, synced segment.
func (l *Log) Records(number uint64, visitor Visitor) error {
	scan := scan{log: l, visitor: visitor, synced: position(number+1, 0), searched: true}
	_, _, err := scan.segment(l.find(number), firstBatchAt)
	return err
}

const unknownSuccessor = 1

type scan struct {
	log       *Log
	visitor   Visitor
	synced    Position // the furthest that any header seen says the log was synced
	searched  bool     // whether that includes all the headers ahead
	skipUntil uint64
}

// segment visits s from offset on. It returns where the batches end, and the number of the segment
// that follows, or 0 if the log ends there.
func (sc *scan) segment(s *segment, offset int) (end Position, successor uint64, err error) {
	l := sc.log
	for {
		at := position(s.number, offset)
		header, ok := parseBatchHeader(s.data[offset:], at, l.salt)
		first := offset + batchHeaderBytes
		switch {
		case ok && header.flags&flagEnd != 0:
			return at, s.number + uint64(header.digest-uint32(s.number)), nil
		case ok && l.intact(s.data[first:first+header.length], header.digest):
			sc.synced = max(sc.synced, header.synced)
			err = sc.visit(s, first, first+header.length)
		case offset == firstBatchAt && sc.unused(s):
			return at, max(sc.skipUntil, unknownSuccessor), nil
		case !sc.wasSynced(at):
			return at, 0, nil
		case ok:
			err = l.salvage(s, first, first+header.length, sc.visitor)
		default:
			next, found := l.nextHeader(s, offset)
			if !found {
				// What follows may be from the file's earlier life, so none of it is visited.
				sc.visitor.Damage(Damage{at, s.data[offset:]})
				return at, unknownSuccessor, nil
			}
			sc.visitor.Damage(Damage{at, s.data[offset:first]})
			err = l.salvage(s, first, next, sc.visitor)
			header.length = next - first
		}
		if err != nil {
			return 0, 0, err
		}
		offset += header.size()
	}
}

// unused reports whether the log went past s without writing to it.
func (sc *scan) unused(s *segment) bool { return s.number < sc.skipUntil }

func (sc *scan) wasSynced(at Position) bool {
	if !sc.searched && sc.synced <= at {
		sc.searched = true
		offset := at.Offset()
		for _, s := range sc.log.from(at.Segment()) {
			for _, header := range sc.log.headers(s, offset) {
				sc.synced = max(sc.synced, header.synced)
			}
			offset = firstBatchAt
		}
	}
	return sc.synced > at
}

func (sc *scan) visit(s *segment, offset, end int) error {
	for offset < end {
		next := offset + RecordHeaderBytes + int(le.Uint32(s.data[offset:]))
		if err := sc.visitor.Record(position(s.number, offset), s.data[offset+RecordHeaderBytes:next:next]); err != nil {
			return err
		}
		offset = next
	}
	return nil
}

func (l *Log) nextHeader(s *segment, broken int) (int, bool) {
	for offset := range l.headers(s, broken+batchHeaderBytes) {
		return offset, true
	}
	return 0, false
}

func (l *Log) intact(records []byte, want uint32) bool {
	var digest uint32
	for len(records) > 0 {
		payload, sum, ok := parseRecord(records, l.salt)
		if !ok {
			return false
		}
		digest = foldDigest(digest, sum)
		records = records[RecordHeaderBytes+len(payload):]
	}
	return digest == want
}

// salvage visits the intact records between offset and end, and reports the stretches between them.
func (l *Log) salvage(s *segment, offset, end int, visitor Visitor) error {
	for offset < end {
		if payload, _, ok := parseRecord(s.data[offset:end], l.salt); ok {
			if err := visitor.Record(position(s.number, offset), payload); err != nil {
				return err
			}
			offset += RecordHeaderBytes + len(payload)
			continue
		}
		next := offset + l.brokenLength(s.data[offset:end])
		if next-offset >= RecordHeaderBytes { // anything shorter is padding
			visitor.Damage(Damage{position(s.number, offset), s.data[offset:next]})
		}
		offset = next
	}
	return nil
}

// brokenLength returns how far it is from the broken record at the start of b to the next intact one.
func (l *Log) brokenLength(b []byte) int {
	if len(b) < RecordHeaderBytes {
		return len(b)
	}
	startsRecord := func(at int) bool { _, _, ok := parseRecord(b[at:], l.salt); return ok }
	// Usually the length is right, and trusting it spares a search that is slow in the worst case.
	if claimed := RecordHeaderBytes + int(le.Uint32(b)); claimed == len(b) || claimed < len(b) && startsRecord(claimed) {
		return claimed
	}
	for at := 1; at < len(b); at++ {
		if startsRecord(at) {
			return at
		}
	}
	return len(b)
}
