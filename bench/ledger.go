package bench

import (
	"errors"
	"math"
)

// The ways in which a broker fails a run. Errors from Run wrap them.
var (
	ErrLost      = errors.New("message lost")
	ErrRepeated  = errors.New("message repeated")
	ErrReordered = errors.New("message reordered")
	ErrDamaged   = errors.New("message damaged")
	ErrNacked    = errors.New("message nacked")
	ErrStalled   = errors.New("broker stalled")
	ErrClosed    = errors.New("closed by the broker")
)

// ledger records which of one source's messages have come out of one queue. Its memory follows the
// distance between the oldest missing message and the newest arrival, at one bit each.
type ledger struct {
	base    uint64   // the first sequence number of current; all below it have arrived
	current uint64   // a bit for each of the 64 numbers from base
	later   []uint64 // the words after current
}

// record notes an arrival and reports whether it is the first of that message.
func (l *ledger) record(sequence uint64) bool {
	if sequence < l.base {
		return false
	}
	word := &l.current
	if index := int((sequence - l.base) / 64); index > 0 {
		for len(l.later) < index {
			l.later = append(l.later, 0)
		}
		word = &l.later[index-1]
	}
	bit := uint64(1) << (sequence % 64)
	if *word&bit != 0 {
		return false
	}
	*word |= bit
	for l.current == math.MaxUint64 {
		l.base, l.current = l.base+64, 0
		if len(l.later) > 0 {
			l.current = l.later[0]
			l.later = l.later[:copy(l.later, l.later[1:])]
		}
	}
	return true
}
