package segment

import (
	"cmp"
	"iter"
	"slices"
)

// Damage is a stretch of the log that had been synced and no longer matches its checksums.
type Damage struct {
	At Position
	// Bytes may alias the mapping, and has zeros for what the disk cannot read. It is empty when a whole file is missing.
	Bytes []byte
}

// Visitor receives what a scan finds, in the log's order. A payload aliases the mapping.
type Visitor struct {
	Record func(at Position, payload []byte) error
	Damage func(Damage)
}

// Marked yields the intact records of marked batches, newest batch first. It is for use
// before Recover, and leaves out the torn tail that Recover will drop.
func (l *Log) Marked() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, s := range slices.Backward(l.list()) {
			s = l.scannable(s)
			var payloads [][]byte
			for offset, header := range l.headers(s, firstBatchAt) {
				if header.flags&flagMarked != 0 && position(s.number, offset) < l.recoverable() {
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

// extent is how far the log reached when it was opened.
type extent struct {
	synced Position // the furthest that any header says the log was synced
	end    Position // of the unbroken run of batches from there
	seals  []Seal
}

// recoverable returns how far Recover visits. The rest of a replica may yet be dropped.
func (l *Log) recoverable() Position {
	if l.options.Replica != nil {
		return l.found.synced
	}
	return l.found.end
}

// survey finds the log's extent. Headers never go back on what is synced, so the newest say it all.
func (l *Log) survey() error {
	r := l.options.Replica
	if r != nil {
		l.found.synced = max(r.Base, r.Agreed)
	}
	for _, s := range slices.Backward(l.list()) {
		written := false
		for _, header := range l.headers(l.scannable(s), firstBatchAt) {
			l.found.synced, written = max(l.found.synced, header.synced), true
		}
		if written {
			break
		}
	}
	ignore := Visitor{Record: func(Position, []byte) error { return nil }, Damage: func(Damage) {}}
	l.found.end, _ = l.replay(l.found.synced, 0, 0, ignore)
	if r != nil {
		return l.surveySeals()
	}
	return nil
}

// Recover visits the records from position from on, and makes the log ready
// for appending. Segments before complete may have been retired; a later one that is missing is damage.
//
// The log ends at the first broken batch, unless a later batch says that this one had been synced.
// Then it is damage: it is reported, its intact records are visited, and the scan goes on.
func (l *Log) Recover(from, complete Position, visitor Visitor) error {
	if l.options.ReadOnly {
		_, err := l.replay(from, 0, complete, visitor)
		return err
	}
	if err := l.secure(); err != nil {
		return err
	}
	if l.options.Replica != nil {
		if _, err := l.replay(from, l.found.synced, complete, visitor); err != nil {
			return err
		}
		return l.resume(l.found.end)
	}
	end, err := l.replay(from, 0, complete, visitor)
	if err != nil {
		return err
	}
	return l.resume(end)
}

// replay goes on to the log's end if until is 0.
func (l *Log) replay(from, until, complete Position, visitor Visitor) (end Position, err error) {
	scan := scan{log: l, visitor: visitor, synced: cmp.Or(until, l.found.synced), complete: complete}
	list := l.from(from.Segment())
	for i, s := range list {
		if i == 0 && from != 0 && s.number != from.Segment() {
			visitor.Damage(Damage{At: from})
		}
		var successor uint64
		offset := firstBatchAt
		if s.number == from.Segment() {
			offset = min(max(offset, from.Offset()), len(s.data)-batchHeaderBytes)
		}
		last := until != 0 && s.number >= until.Segment()
		if last {
			s = &segment{number: s.number, data: s.data[:max(offset, min(until.Offset(), len(s.data)))]}
		}
		if end, successor, err = scan.segment(s, offset); err != nil {
			return 0, err
		}
		if successor == 0 || last {
			break
		}
		if next := position(successor, 0); l.find(successor) == nil && successor != unknownSuccessor && s.number >= complete.Segment() {
			visitor.Damage(Damage{At: next})
		}
		// A segment that was prepared and passed over may be back after a crash. It holds nothing.
		scan.skipUntil = successor
	}
	return end, nil
}

// Records visits the records of a full, synced segment.
func (l *Log) Records(number uint64, visitor Visitor) error {
	scan := scan{log: l, visitor: visitor, synced: position(number+1, 0)}
	_, _, err := scan.segment(l.find(number), firstBatchAt)
	return err
}

const unknownSuccessor = 1

type scan struct {
	log       *Log
	visitor   Visitor
	synced    Position // a broken batch before it is damage, and any other is the end
	complete  Position
	skipUntil uint64
}

// segment visits s from offset on. It returns where the batches end, and the number of the segment
// that follows, or 0 if the log ends there.
func (sc *scan) segment(s *segment, offset int) (end Position, successor uint64, err error) {
	l := sc.log
	s = l.scannable(s)
	for {
		at := position(s.number, offset)
		header, ok := parseBatchHeader(s.data[offset:], at, l.salt)
		first := offset + batchHeaderBytes
		switch {
		case ok && header.flags&flagEnd != 0:
			return at, header.successor(s.number), nil
		case ok && l.intact(s.data[first:first+header.length], header.digest):
			if header.flags&flagSeal == 0 {
				err = sc.visit(s, first, first+header.length)
			}
		case offset == firstBatchAt && sc.unused(s):
			return at, max(sc.skipUntil, unknownSuccessor), nil
		case at >= sc.synced:
			return at, 0, nil
		case ok && header.flags&flagSeal != 0: // it held nothing that a visitor could miss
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
func (sc *scan) unused(s *segment) bool {
	if s.number < sc.skipUntil {
		return true
	}
	if s.number >= sc.complete.Segment() {
		return false
	}
	// The segment whose end would say so may have been retired.
	_, written := sc.log.nextHeader(s, firstBatchAt)
	return !written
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
