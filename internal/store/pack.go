package store

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

const (
	// packBytes is how much is compressed together, and so decompressed to read one message.
	packBytes = 64 << 10
	// A record larger than maxPackedRecordBytes is copied as it is, and stays readable in place.
	maxPackedRecordBytes = 1 << 20
)

// The options are constants, so creating these cannot fail. Both are safe for concurrent use.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(4*segment.MaxBatchBytes))
		return decoder
	})
)

func packedFlag(record []byte) index.Flags {
	if record[0] == kindPacked {
		return index.Packed
	}
	return 0
}

// unpacked is a packed record, decompressed.
type unpacked struct {
	source  index.Entry // an entry that points to it
	data    []byte
	records []packedRecord // one for each place
	last    int
}

type packedRecord struct {
	place  place
	record []byte
}

func (u *unpacked) load(record []byte) (err error) {
	u.source, u.records, u.last = index.Entry{}, u.records[:0], 0
	if u.data, err = decompressor().DecodeAll(record[1:], u.data[:0]); err != nil {
		return errMalformed
	}
	var m Message
	d := decoder{data: u.data}
	for d.more() {
		record := d.sized()
		places, ok := parseMessage(record, &m)
		for ok && places.more() {
			u.records = append(u.records, packedRecord{places.place(), record})
		}
		if !ok || places.failed {
			return errMalformed
		}
	}
	return d.err()
}

// find returns the message record for a place out of the packed record that e points to.
func (u *unpacked) find(e index.Entry, packed []byte, p place) ([]byte, bool) {
	if u.source.Position() != e.Position() || (u.source.Flags()^e.Flags())&index.Volatile != 0 {
		if u.load(packed) != nil {
			return nil, false
		}
		u.source = e
	}
	// A queue reads in order, so the search starts where the last one ended.
	for _, from := range [...]int{u.last, 0} {
		if i := slices.IndexFunc(u.records[from:], func(r packedRecord) bool { return r.place == p }); i >= 0 {
			u.last = from + i
			return u.records[u.last].record, true
		}
	}
	return nil, false
}

// messageVisitor is given a message, its places, and the share of the log's space that each has.
type messageVisitor func(m *Message, places []place, shareBytes int) error

// messageWalker finds the messages in records.
type messageWalker struct {
	message  Message
	places   []place
	unpacked unpacked
}

// walk visits the messages of a message or packed record, and ignores other kinds.
func (w *messageWalker) walk(record []byte, visit messageVisitor) error {
	switch record[0] {
	case kindMessage:
		return w.one(record, len(record), visit)
	case kindPacked:
		if err := w.unpacked.load(record); err != nil {
			return err
		}
		for d := (decoder{data: w.unpacked.data}); d.more(); {
			inner := d.sized()
			if err := w.one(inner, len(inner)*len(record)/len(w.unpacked.data), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *messageWalker) one(record []byte, storedBytes int, visit messageVisitor) error {
	places, ok := parseMessage(record, &w.message)
	w.places = places.appendPlaces(w.places[:0])
	if !ok || places.failed {
		return errMalformed
	}
	return visit(&w.message, w.places, share(storedBytes, len(w.places)))
}
