package bench

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// A stamp is two little-endian words at the start of a body:
//
//	sequence (48 bits) | source (16 bits)
//	sent (40 bits)     | check (24 bits)
//
// The check covers the other fields, the queue and the round, so that a body of only 16 bytes is
// verified too, as is its routing.
const (
	stampBytes   = 16
	sentUnitBits = 6 // sent counts 64 ns, which lasts 19 hours
	checkBits    = 24
)

// stamp identifies a message.
type stamp struct {
	source   int           // the publisher, and within it the priority
	sequence uint64        // counts the source's messages to one queue, or to all of them by fanout
	sent     time.Duration // since the start of the round
}

// poolSpan is how many different offsets a filler can start at. The pool stays in the L2 cache.
const poolSpan = 256 << 10

// bodies makes and verifies the bodies of one round. A body is filler, a slice of a random pool chosen by
// the stamp's check, with the stamp written over its start.
type bodies struct {
	salt      uint64
	pool      []byte
	bodyBytes int
}

func newBodies(bodyBytes int) *bodies {
	b := &bodies{salt: rand.Uint64(), bodyBytes: bodyBytes, pool: make([]byte, 0, poolSpan+bodyBytes+8)}
	for len(b.pool) < poolSpan+bodyBytes {
		b.pool = binary.LittleEndian.AppendUint64(b.pool, rand.Uint64())
	}
	return b
}

// stampHeader carries the stamp of a body that is too short to hold it.
const stampHeader = "stamp"

func (b *bodies) stampInHeader() bool { return b.bodyBytes < stampBytes }

func (b *bodies) hash(identity, sent uint64, lane int) uint64 {
	h := (identity ^ b.salt) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32 ^ sent ^ uint64(lane)<<40) * 0xbf58476d1ce4e5b9
	return (h ^ h>>29) * 0x94d049bb133111eb >> (64 - checkBits)
}

func (b *bodies) filler(check uint64) []byte {
	return b.pool[check%poolSpan:][:b.bodyBytes]
}

// seal writes s to dst and returns the filler that goes with it.
func (b *bodies) seal(dst *[stampBytes]byte, s stamp, lane int) (filler []byte) {
	identity, sent := s.sequence<<16|uint64(s.source), uint64(s.sent)>>sentUnitBits
	check := b.hash(identity, sent, lane)
	binary.LittleEndian.PutUint64(dst[8:], sent<<checkBits|check)
	binary.LittleEndian.PutUint64(dst[:], identity)
	return b.filler(check)
}

// open is the inverse of seal. It reports whether src was sealed for this lane in this round.
func (b *bodies) open(src *[stampBytes]byte, lane int) (s stamp, filler []byte, ok bool) {
	second, identity := binary.LittleEndian.Uint64(src[8:]), binary.LittleEndian.Uint64(src[:])
	sent := second >> checkBits
	check := b.hash(identity, sent, lane)
	s = stamp{source: int(uint16(identity)), sequence: identity >> 16, sent: time.Duration(sent << sentUnitBits)}
	return s, b.filler(check), check == second&(1<<checkBits-1)
}
