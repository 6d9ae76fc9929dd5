package segment

import "hash/crc32"

// Batch collects records that reach the log in one write, and survive a crash all or none.
// It is built without the log's lock and is not safe for concurrent use.
type Batch struct {
	buf    []byte
	salt   uint32
	digest uint32
	flags  uint32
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
func (b *Batch) End(buf []byte) (offset int) {
	offset = len(b.buf)
	payload := buf[offset+RecordHeaderBytes:]
	sum := crc32.Update(b.salt, castagnoli, payload)
	le.PutUint32(buf[offset:], uint32(len(payload)))
	le.PutUint32(buf[offset+4:], sum)
	b.buf, b.digest = buf, foldDigest(b.digest, sum)
	return offset
}

// Add adds a record with the given payload and returns its offset in the batch.
func (b *Batch) Add(payload []byte) int { return b.End(append(b.Begin(), payload...)) }

// Mark lets [Log.Marked] find this batch without reading the log's records.
func (b *Batch) Mark() { b.flags |= flagMarked }

// Len returns the size of the records so far.
func (b *Batch) Len() int { return len(b.buf) - batchHeaderBytes }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	const maxKeptBytes = 4 << 20
	if cap(b.buf) > maxKeptBytes {
		b.buf = make([]byte, batchHeaderBytes)
	}
	b.buf, b.digest, b.flags = b.buf[:batchHeaderBytes], 0, 0
}
