package segment

import (
	"hash/crc32"
	"io"
)

// Batch collects records that reach the log together, and survive a crash all or none.
// It is built without the log's lock and is not safe for concurrent use.
type Batch struct {
	buf         []byte
	loans       []loan
	loanedBytes int
	salt        uint32
	digest      uint32
	flags       uint32
}

// minLoanBytes is the size from which a write of its own costs less than a copy.
const minLoanBytes = 64 << 10

// loan is bytes that belong in a batch after buf[:after], and are written from where they lie.
type loan struct {
	after int
	data  []byte
}

// NewBatch returns an empty batch for this log.
func (l *Log) NewBatch() Batch {
	return Batch{buf: make([]byte, batchHeaderBytes), salt: l.salt}
}

// Begin starts a record. The caller appends a payload of at least one byte and passes the result to End.
func (b *Batch) Begin() []byte {
	return append(b.buf, 0, 0, 0, 0, 0, 0, 0, 0)
}

// End finishes the record and returns its offset in the batch. Its position is the batch's plus that.
func (b *Batch) End(buf []byte) (offset int) { return b.EndWith(buf, nil) }

// EndWith is End for a payload that goes on with rest, which must stay unchanged until Reset.
func (b *Batch) EndWith(buf, rest []byte) (offset int) {
	start, offset := len(b.buf), len(b.buf)+b.loanedBytes
	if len(rest) < minLoanBytes {
		buf, rest = append(buf, rest...), nil
	}
	payload := buf[start+RecordHeaderBytes:]
	sum := crc32.Update(b.salt, castagnoli, payload)
	if rest != nil {
		sum = crc32.Update(sum, castagnoli, rest)
		b.loans, b.loanedBytes = append(b.loans, loan{len(buf), rest}), b.loanedBytes+len(rest)
	}
	le.PutUint32(buf[start:], uint32(len(payload)+len(rest)))
	le.PutUint32(buf[start+4:], sum)
	b.buf, b.digest = buf, foldDigest(b.digest, sum)
	return offset
}

// Add adds a record with the given payload and returns its offset in the batch.
func (b *Batch) Add(payload []byte) int { return b.End(append(b.Begin(), payload...)) }

// Mark lets [Log.Marked] find this batch without reading the log's records.
func (b *Batch) Mark() { b.flags |= flagMarked }

// Len returns the size of the records so far.
func (b *Batch) Len() int { return len(b.buf) + b.loanedBytes - batchHeaderBytes }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	const maxKeptBytes = 4 << 20
	if cap(b.buf) > maxKeptBytes {
		b.buf = make([]byte, batchHeaderBytes)
	}
	clear(b.loans)
	*b = Batch{buf: b.buf[:batchHeaderBytes], loans: b.loans[:0], salt: b.salt}
}

func (b *Batch) header() batchHeader {
	return batchHeader{length: b.Len(), flags: b.flags, digest: b.digest}
}

// writeAt puts the batch in a file.
func (b *Batch) writeAt(file io.WriterAt, offset int) error {
	done := 0
	for _, loan := range b.loans {
		for _, piece := range [...][]byte{b.buf[done:loan.after], loan.data} {
			if _, err := file.WriteAt(piece, int64(offset)); err != nil {
				return err
			}
			offset += len(piece)
		}
		done = loan.after
	}
	if done == len(b.buf) {
		return nil
	}
	_, err := file.WriteAt(b.buf[done:], int64(offset))
	return err
}
