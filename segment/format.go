package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// The layout is drawn in docs/storage.md.
const (
	// Version is the newest format that this package reads, and the one it writes.
	Version = 1

	magic = "LEVERLOG"

	// A file starts with two copies of its header, in separate disk sectors.
	fileHeaderBytes  = 28
	secondHeaderAt   = 512
	firstBatchAt     = 1024
	batchHeaderBytes = 24
	batchAlignment   = 8

	// RecordHeaderBytes is what a record takes in the log beyond its payload.
	RecordHeaderBytes = 8

	offsetBits = 28
	// MaxBatchBytes bounds a batch, so that it fits in a segment whose offsets fit in a Position.
	MaxBatchBytes = 1<<offsetBits - 32<<20

	minSegmentBytes = 2 * firstBatchAt
	maxSegmentBytes = 1 << (offsetBits - 1)

	lengthMask = 1<<offsetBits - 1
	flagEnd    = 1 << 31 // the segment ends here; the digest field holds the next one's number
	flagMarked = 1 << 30
	flagSeal   = 1 << 29
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Position is a place in a log: a segment's number and an offset in it. Positions grow with every
// append and are never reused. The top three bits are always clear.
type Position uint64

func position(number uint64, offset int) Position {
	return Position(number<<offsetBits | uint64(offset))
}

// Segment returns the number of the segment that holds p.
func (p Position) Segment() uint64 { return uint64(p) >> offsetBits }

// Offset returns the offset of p in its segment's file.
func (p Position) Offset() int { return int(p & lengthMask) }

// VersionError reports a file written by a newer release.
type VersionError struct {
	Path    string
	Version uint32
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this release reads up to version %d; run a newer Leveret",
		e.Path, e.Version, Version)
}

type fileHeader struct {
	version uint32
	salt    uint32
	number  uint64
}

func (h fileHeader) encode() []byte {
	b := append(make([]byte, 0, firstBatchAt), magic...)
	b = le.AppendUint32(b, h.version)
	b = le.AppendUint32(b, h.salt)
	b = le.AppendUint64(b, h.number)
	b = le.AppendUint32(b, crc32.Checksum(b, castagnoli))
	copy(b[secondHeaderAt:firstBatchAt], b)
	return b[:firstBatchAt]
}

func parseFileHeader(data []byte) (fileHeader, bool) {
	for _, at := range []int{0, secondHeaderAt} {
		b := data[at : at+fileHeaderBytes]
		if string(b[:8]) == magic && crc32.Checksum(b[:24], castagnoli) == le.Uint32(b[24:]) {
			return fileHeader{le.Uint32(b[8:]), le.Uint32(b[12:]), le.Uint64(b[16:])}, true
		}
	}
	return fileHeader{}, false
}

type batchHeader struct {
	length int // of the records
	flags  uint32
	digest uint32   // of the records' checksums, which ties them to this batch
	synced Position // how far the log was on disk when the batch was written
}

func (h batchHeader) size() int { return align(batchHeaderBytes + h.length) }

// successor returns the number of the segment that an end batch leads to.
func (h batchHeader) successor(of uint64) uint64 { return of + uint64(h.digest-uint32(of)) }

func align(n int) int { return (n + batchAlignment - 1) &^ (batchAlignment - 1) }

// tag differs for every place in the log, so a search for batches rarely needs the checksum.
func tag(at Position) uint32 { return uint32(at.Offset()) ^ uint32(at.Segment())*0x9E3779B1 }

// headerSum is seeded with the segment's number, so a recycled file's old batches never parse, and
// with the log's secret salt, so neither does a message body made to look like a batch.
func headerSum(b []byte, at Position, salt uint32) uint32 {
	return crc32.Update(salt^uint32(at.Segment()), castagnoli, b[4:batchHeaderBytes])
}

func (h batchHeader) put(b []byte, at Position, salt uint32) {
	le.PutUint32(b[4:], uint32(h.length)|h.flags)
	le.PutUint32(b[8:], tag(at))
	le.PutUint32(b[12:], h.digest)
	le.PutUint64(b[16:], uint64(h.synced))
	le.PutUint32(b, headerSum(b, at, salt))
}

// parseBatchHeader reads the header at the start of b, which runs to the end of its segment.
func parseBatchHeader(b []byte, at Position, salt uint32) (batchHeader, bool) {
	if len(b) < batchHeaderBytes || le.Uint32(b[8:]) != tag(at) || le.Uint32(b) != headerSum(b, at, salt) {
		return batchHeader{}, false
	}
	word := le.Uint32(b[4:])
	h := batchHeader{int(word & lengthMask), word &^ lengthMask, le.Uint32(b[12:]), Position(le.Uint64(b[16:]))}
	return h, h.size() <= len(b)
}

// parseRecord returns the payload of the record at the start of b, if its checksum holds.
func parseRecord(b []byte, salt uint32) (payload []byte, sum uint32, ok bool) {
	if payload, ok = frameRecord(b); !ok {
		return nil, 0, false
	}
	sum = le.Uint32(b[4:])
	return payload, sum, crc32.Update(salt, castagnoli, payload) == sum
}

// frameRecord is parseRecord without the checksum.
func frameRecord(b []byte) (payload []byte, ok bool) {
	if len(b) < RecordHeaderBytes {
		return nil, false
	}
	end := RecordHeaderBytes + int(le.Uint32(b))
	if end == RecordHeaderBytes || end > len(b) {
		return nil, false
	}
	return b[RecordHeaderBytes:end:end], true
}

func foldDigest(digest, sum uint32) uint32 { return (digest^sum)*0x9E3779B1 + 1 }
