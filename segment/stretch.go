package segment

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/disk"
)

// A stretch travels as one piece for each segment that it touches: its position, the size of
// that segment's file, and its length, then its batches.
const pieceHeaderBytes = 16

var errBadStretch = errors.New("a stretch of the log does not fit this copy")

// AppendStretch appends what another copy needs to get from one seal's end to the next.
// None of its segments may be retired meanwhile.
func (l *Log) AppendStretch(dst []byte, from, until Position) ([]byte, error) {
	for {
		s := l.find(from.Segment())
		if s == nil {
			return nil, fmt.Errorf("%s is missing", l.Path(from))
		}
		var next Position
		var ok bool
		if !disk.Try(s.data, func() { dst, next, ok = l.appendPiece(dst, s, from, until) }) || !ok {
			return nil, fmt.Errorf("%s is damaged after offset %d", l.Path(from), from.Offset())
		}
		if from = next; from == until {
			return dst, nil
		}
	}
}

func (l *Log) appendPiece(dst []byte, s *segment, from, until Position) (_ []byte, next Position, ok bool) {
	end, old := from, !l.recent(from)
	for next = end; end < until; next = end {
		header, ok := parseBatchHeader(s.data[end.Offset():], end, l.salt)
		if ok && header.flags&flagEnd != 0 {
			next = position(header.successor(s.number), firstBatchAt)
			break
		}
		if !ok || old && !l.intact(s.data[end.Offset()+batchHeaderBytes:][:header.length], header.digest) {
			return nil, 0, false
		}
		end += Position(header.size())
	}
	dst = le.AppendUint64(dst, uint64(from))
	dst = le.AppendUint32(dst, uint32(len(s.data)))
	dst = le.AppendUint32(dst, uint32(end-from))
	return append(dst, s.data[from.Offset():end.Offset()]...), next, next <= until
}

// Extend writes a stretch that starts at the log's end, and returns its seal. It changes stretch,
// which the seal's payload aliases.
func (l *Log) Extend(stretch []byte) (seal Seal, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return seal, err
	}
	for len(stretch) >= pieceHeaderBytes {
		at, fileBytes, length := Position(le.Uint64(stretch)), int(le.Uint32(stretch[8:])), int(le.Uint32(stretch[12:]))
		if stretch = stretch[pieceHeaderBytes:]; length > len(stretch) || fileBytes > lengthMask {
			return seal, errBadStretch
		}
		if at.Segment() > l.tail.number {
			if err := l.rollTo(l.takeNumbered(at.Segment(), fileBytes)); err != nil {
				return seal, err
			}
		}
		if seal, err = l.writePiece(at, stretch[:length]); err != nil {
			return seal, err
		}
		stretch = stretch[length:]
	}
	if seal.End != l.End() {
		return seal, errBadStretch
	}
	if l.supply.next.Load() == nil && l.room() < l.options.SegmentBytes/16*11 {
		l.prepareSoon()
	}
	return seal, nil
}

func (l *Log) writePiece(at Position, piece []byte) (seal Seal, err error) {
	if at != l.End() || len(piece) > l.room() {
		return seal, errBadStretch
	}
	for offset := 0; offset < len(piece); {
		batch, start := piece[offset:], at+Position(offset)
		header, ok := parseBatchHeader(batch, start, l.salt)
		if !ok {
			return seal, errBadStretch
		}
		// This disk may be behind the sender's, and a torn tail here must not pass for damage.
		header.synced = l.Synced()
		header.put(batch, start, l.salt)
		if offset += header.size(); header.flags&flagSeal != 0 {
			seal.End = at + Position(offset)
			seal.Payload, _ = frameRecord(batch[batchHeaderBytes:])
		}
	}
	if _, err := l.tail.file.WriteAt(piece, int64(at.Offset())); err != nil {
		return seal, l.Fail(err)
	}
	l.end.Add(uint64(len(piece)))
	l.written.Add(int64(len(piece)))
	return seal, nil
}

// takeNumbered is takeNext for a segment that another copy has chosen.
func (l *Log) takeNumbered(number uint64, fileBytes int) (*segment, error) {
	l.supply.mu.Lock()
	defer l.supply.mu.Unlock()
	if next := l.supply.next.Swap(nil); next != nil {
		if next.number == number && len(next.data) == fileBytes {
			return next, nil
		}
		if err := errors.Join(next.close(), l.dir.Remove(l.name(next.number))); err != nil {
			return nil, err
		}
	}
	l.supply.lastNumber = number - 1
	return l.create(fileBytes)
}
