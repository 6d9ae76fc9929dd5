package store

import (
	"encoding/binary"
	"errors"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// The first byte of a record. docs/storage.md draws each kind.
const (
	kindMessage    = 1 // a message, and its place in each queue that got it
	kindSettled    = 2 // ranges of messages that are gone
	kindDelivered  = 3 // how often messages have been delivered
	kindPacked     = 4 // message records copied by compaction, compressed
	kindCheckpoint = 5
	kindStarted    = 6
	kindKept       = 7 // the segments that a cluster's leader keeps
)

var errMalformed = errors.New("a record with a valid checksum is malformed")

// Message is a message as it is stored. Its slices alias the buffer it was parsed from.
type Message struct {
	// Time is when it entered its queues, in Unix milliseconds.
	Time int64
	// TTL is its own time to live in milliseconds, if HasTTL.
	TTL    int64
	HasTTL bool
	// Persistent asks for it to survive a restart in durable queues. It is not stored.
	Persistent bool

	Exchange   []byte
	RoutingKey []byte
	// Notes is a field table of what the broker knows about the message beyond its properties.
	Notes      []byte
	Properties []byte
	Body       []byte
}

// Ref names a message within its queue: a priority in the top byte, then a number.
type Ref uint64

const refPriorityShift = 56

// MakeRef joins a priority and a number.
func MakeRef(priority uint8, seq uint64) Ref { return Ref(uint64(priority)<<refPriorityShift | seq) }

// Priority returns the priority at which the message is kept.
func (r Ref) Priority() int { return int(r.priority()) }

func (r Ref) priority() uint8 { return uint8(r >> refPriorityShift) }
func (r Ref) seq() uint64     { return uint64(r) & (1<<refPriorityShift - 1) }

// place is a message's place in a queue.
type place struct {
	queueID uint64
	ref     Ref
}

func appendPlace(dst []byte, p place) []byte {
	dst = binary.AppendUvarint(dst, p.queueID)
	dst = append(dst, p.ref.priority())
	return binary.AppendUvarint(dst, p.ref.seq())
}

// appendMessageHead appends a message record, all but the body that ends it. places holds the output of appendPlace.
func appendMessageHead(dst []byte, m *Message, places []byte) []byte {
	dst = append(dst, kindMessage)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(m.Time))
	dst = appendSized(dst, places)
	if m.HasTTL {
		dst = binary.AppendUvarint(dst, uint64(m.TTL)+1)
	} else {
		dst = append(dst, 0)
	}
	dst = appendSized(dst, m.Exchange)
	dst = appendSized(dst, m.RoutingKey)
	dst = appendSized(dst, m.Notes)
	return appendSized(dst, m.Properties)
}

func appendSized(dst, b []byte) []byte {
	if len(b) == 0 {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// parseMessage fills m from a message record and returns the record's places.
func parseMessage(record []byte, m *Message) (places decoder, ok bool) {
	const fixedBytes = 9
	if len(record) < fixedBytes || record[0] != kindMessage {
		return decoder{}, false
	}
	m.Time = int64(binary.LittleEndian.Uint64(record[1:]))
	d := decoder{data: record, at: fixedBytes}
	places.data = d.sized()
	ttl := d.number()
	m.TTL, m.HasTTL = int64(ttl)-1, ttl != 0
	m.Exchange = d.sized()
	m.RoutingKey = d.sized()
	m.Notes = d.sized()
	m.Properties = d.sized()
	m.Body = d.rest()
	return places, !d.failed
}

// newEntry returns the index entry of a message whose record takes shareBytes for each queue.
func newEntry(at Position, m *Message, flags index.Flags, shareBytes int) index.Entry {
	if m.HasTTL {
		flags |= index.Timed
	}
	return index.NewEntry(uint64(at), flags, len(m.Body), shareBytes)
}

// share splits a record's space among the queues that hold it.
func share(payloadBytes, places int) int {
	if places <= 1 {
		return segment.RecordHeaderBytes + payloadBytes
	}
	return (segment.RecordHeaderBytes+payloadBytes)/places + 1
}

// decoder reads a record's fields. After a failure it gives zeros and has no more.
type decoder struct {
	data   []byte
	at     int
	failed bool
}

func (d *decoder) more() bool { return d.at < len(d.data) }

func (d *decoder) fail() { d.at, d.failed = len(d.data), true }

func (d *decoder) err() error {
	if d.failed {
		return errMalformed
	}
	return nil
}

func (d *decoder) rest() []byte { return d.data[d.at:] }

func (d *decoder) number() uint64 {
	if d.more() && d.data[d.at] < 0x80 {
		d.at++
		return uint64(d.data[d.at-1])
	}
	value, n := binary.Uvarint(d.rest())
	if n <= 0 {
		d.fail()
		return 0
	}
	d.at += n
	return value
}

func (d *decoder) bytes(n uint64) []byte {
	if n > uint64(len(d.data)-d.at) {
		d.fail()
		return nil
	}
	start := d.at
	d.at += int(n)
	return d.data[start:d.at:d.at]
}

func (d *decoder) sized() []byte {
	// Nearly every field is short enough for a length of one byte.
	if start := d.at + 1; start <= len(d.data) {
		if n := d.data[d.at]; n < 0x80 && start+int(n) <= len(d.data) {
			d.at = start + int(n)
			return d.data[start:d.at:d.at]
		}
	}
	return d.bytes(d.number())
}

func (d *decoder) place() place {
	queueID, priority, seq := d.number(), d.bytes(1), d.number()
	if d.failed || seq >= 1<<refPriorityShift-1 {
		d.fail()
		return place{}
	}
	return place{queueID, MakeRef(priority[0], seq)}
}

// appendPlaces decodes the rest as places.
func (d *decoder) appendPlaces(dst []place) []place {
	for d.more() {
		if p := d.place(); !d.failed {
			dst = append(dst, p)
		}
	}
	return dst
}
