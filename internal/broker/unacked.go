package broker

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/leveretmq/leveret/internal/store"
)

// outstanding is a delivery that has not been answered.
type outstanding struct {
	tag      uint64
	ref      store.Ref
	consumer *Consumer // nil once it has been
	sentAt   int64
}

const (
	outstandingBytes = int(unsafe.Sizeof(outstanding{}))
	// A channel may always have this many deliveries outstanding, so that consumers can drain a broker that is short of memory.
	minOutstanding = 256
)

// unacked is a channel's outstanding deliveries, by tag.
type unacked struct {
	memory   *Memory
	list     []outstanding
	first    int // all before it are answered
	answered int
}

func (u *unacked) count() int { return len(u.list) - u.answered }

// makeRoom reports whether there is memory for one more.
func (u *unacked) makeRoom() bool { return len(u.list) < cap(u.list) || u.grow() }

func (u *unacked) grow() bool {
	if u.answered > 0 && 2*u.answered >= len(u.list) {
		u.compact()
		return true
	}
	extra := max(4, cap(u.list))
	if cap(u.list) < minOutstanding {
		u.memory.Charge(extra * outstandingBytes)
	} else if u.memory.Tight() || !u.memory.Reserve(extra*outstandingBytes) {
		u.compact()
		return len(u.list) < cap(u.list)
	}
	u.list = append(make([]outstanding, 0, cap(u.list)+extra), u.list...)
	return true
}

func (u *unacked) compact() {
	u.list = slices.DeleteFunc(u.list, func(o outstanding) bool { return o.consumer == nil })
	u.first, u.answered = 0, 0
}

func (u *unacked) add(o outstanding) { u.list = append(u.list, o) }

func (u *unacked) free() {
	u.memory.Charge(-cap(u.list) * outstandingBytes)
	u.list, u.first, u.answered = nil, 0, 0
}

// find returns the index of an outstanding delivery, or -1.
func (u *unacked) find(tag uint64) int {
	if u.first == len(u.list) {
		return -1
	}
	i := u.first + int(tag-u.list[u.first].tag)
	if i < u.first || i >= len(u.list) || u.list[i].tag != tag {
		var found bool
		if i, found = slices.BinarySearchFunc(u.list, tag, func(o outstanding, tag uint64) int { return cmp.Compare(o.tag, tag) }); !found {
			return -1
		}
	}
	if u.list[i].consumer == nil {
		return -1
	}
	return i
}

// take answers the delivery at index i.
func (u *unacked) take(dst []answer, i int, verdict Verdict) []answer {
	dst = append(dst, answer{u.list[i], verdict})
	u.list[i].consumer = nil
	u.answered++
	for u.first < len(u.list) && u.list[u.first].consumer == nil {
		u.first++
	}
	if u.first == len(u.list) {
		const maxKept = 8192
		if u.list, u.first, u.answered = u.list[:0], 0, 0; cap(u.list) > maxKept {
			u.free()
		}
	}
	return dst
}

// takeUpTo answers every delivery up to a tag.
func (u *unacked) takeUpTo(dst []answer, tag uint64, verdict Verdict) []answer {
	for u.first < len(u.list) && u.list[u.first].tag <= tag {
		dst = u.take(dst, u.first, verdict)
	}
	return dst
}

// restore makes deliveries outstanding again.
func (u *unacked) restore(answers []answer) {
	if len(answers) == 0 {
		return
	}
	u.compact()
	before := cap(u.list)
	for _, a := range answers {
		u.add(a.outstanding)
	}
	u.memory.Charge((cap(u.list) - before) * outstandingBytes)
	slices.SortFunc(u.list, func(a, b outstanding) int { return cmp.Compare(a.tag, b.tag) })
}
