package broker

import (
	"cmp"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/leveretmq/leveret/internal/store"
)

// outstanding is a delivery that has not been answered.
type outstanding struct {
	tag      uint64
	ref      store.Ref
	consumer *Consumer
	sentAt   int64
}

// run is up to 64 deliveries that one turn made to one consumer, whose tags and refs both rise by one.
type run struct {
	outstanding        // the first
	length      uint64 // how many there were
	open        uint64 // bit i is set while the ith is unanswered
}

func (r *run) at(i uint64) outstanding {
	return outstanding{r.tag + i, r.ref + store.Ref(i), r.consumer, r.sentAt}
}

const (
	runBytes = int(unsafe.Sizeof(run{}))
	// A channel may always have this many runs, so that consumers can drain a broker that is short of memory.
	minRuns = 4
	// freeShareBytes is what a client may have for its outstanding deliveries, however short memory is.
	freeShareBytes = 16 << 10
)

// share bounds the outstanding deliveries of one client. A worker may finish those of a closed channel.
type share struct {
	memory *Memory
	bytes  atomic.Int64
	count  int // of its open channels
}

// reserve lets a client have as much as is then left below three eighths of the budget. However
// many hoard, there is room for the next, and they never make memory tight for the rest.
func (s *share) reserve(n int) bool {
	m, total := s.memory, s.bytes.Load()+int64(n)
	if m.limit > 0 && total > freeShareBytes && total > m.limit*3/8-m.clients.Load()-int64(n) {
		return false
	}
	s.charge(n)
	return true
}

func (s *share) charge(n int) {
	s.bytes.Add(int64(n))
	s.memory.Charge(n)
}

// full bounds the count as well: each delivery may come back, and then take memory in its queue.
func (s *share) full() bool {
	const bytesOnReturn = 32
	return s.memory.limit > 0 && int64(s.count)*bytesOnReturn >= s.memory.limit
}

// unacked is a channel's outstanding deliveries, by tag.
type unacked struct {
	share  *share
	runs   []run
	first  int // all before it are answered
	closed int // how many runs are answered
	count  int
}

// makeRoom reports whether the client may have one more.
func (u *unacked) makeRoom() bool {
	return (u.count == 0 || !u.share.full()) && (len(u.runs) < cap(u.runs) || u.grow())
}

func (u *unacked) grow() bool {
	extra := max(minRuns, cap(u.runs))
	switch {
	case cap(u.runs) == 0:
		u.share.charge(extra * runBytes)
	case 2*u.closed >= len(u.runs) || !u.share.reserve(extra*runBytes):
		u.compact()
		return len(u.runs) < cap(u.runs)
	}
	u.runs = append(make([]run, 0, cap(u.runs)+extra), u.runs...)
	return true
}

func (u *unacked) compact() {
	if u.closed > 0 {
		u.runs = slices.DeleteFunc(u.runs, func(r run) bool { return r.open == 0 })
		u.first, u.closed = 0, 0
	}
}

// resize moves the runs that are open to a list of another size.
func (u *unacked) resize(size int) {
	u.compact()
	u.share.charge((size - cap(u.runs)) * runBytes)
	u.runs = append(make([]run, 0, size), u.runs...)
}

func (u *unacked) free() {
	u.share.charge(-cap(u.runs) * runBytes)
	u.runs, u.first, u.closed = nil, 0, 0
}

// add takes the channel's next delivery, for which there is room.
func (u *unacked) add(o outstanding) {
	u.count++
	u.share.count++
	if n := len(u.runs); n > 0 {
		if last := &u.runs[n-1]; last.open != 0 && last.length < 64 && last.at(last.length) == o {
			last.open |= 1 << last.length
			last.length++
			return
		}
	}
	u.runs = append(u.runs, run{o, 1, 1})
}

// from returns the run that a tag falls in, or else the next, or nil.
func (u *unacked) from(tag uint64) *run {
	rest := u.runs[u.first:]
	if len(rest) > 0 && tag < rest[0].tag+rest[0].length {
		return &rest[0]
	}
	i, _ := slices.BinarySearchFunc(rest, tag, func(r run, tag uint64) int { return cmp.Compare(r.tag+r.length-1, tag) })
	if i < len(rest) {
		return &rest[i]
	}
	return nil
}

// find returns the run that a tag falls in, or nil.
func (u *unacked) find(tag uint64) *run {
	if r := u.from(tag); r != nil && tag >= r.tag {
		return r
	}
	return nil
}

// has reports whether a delivery is outstanding.
func (u *unacked) has(tag uint64) bool {
	r := u.find(tag)
	return r != nil && r.open>>(tag-r.tag)&1 != 0
}

// take appends the answer to one delivery, unless that is not outstanding.
func (u *unacked) take(dst []answer, tag uint64, verdict Verdict) (_ []answer, found bool) {
	r := u.find(tag)
	if r == nil || r.open>>(tag-r.tag)&1 == 0 {
		return dst, false
	}
	dst = append(dst, answer{r.at(tag - r.tag), verdict})
	u.close(r, tag-r.tag)
	return dst, true
}

// takeUpTo appends the answers to the deliveries up to a tag, until dst is limit long. It reports whether that was all.
func (u *unacked) takeUpTo(dst []answer, limit int, tag uint64, verdict Verdict) (_ []answer, done bool) {
	for u.first < len(u.runs) {
		r := &u.runs[u.first]
		i := uint64(bits.TrailingZeros64(r.open))
		if r.tag+i > tag {
			break
		}
		if len(dst) >= limit {
			return dst, false
		}
		dst = append(dst, answer{r.at(i), verdict})
		u.close(r, i)
	}
	return dst, true
}

// tagSpan is the deliveries from one tag to another: all of them, or only those to one consumer.
type tagSpan struct {
	first, last uint64
	only        *Consumer
}

// takeSpan appends the answers to a span's deliveries, until dst is about limit long, and shortens
// the span by those. It reports whether that was all.
func (u *unacked) takeSpan(dst []answer, limit int, span *tagSpan, verdict Verdict) (_ []answer, done bool) {
	for span.first <= span.last {
		r := u.from(span.first)
		if r == nil || r.tag > span.last {
			break
		}
		if len(dst) >= limit {
			return dst, false
		}
		low, high := max(span.first, r.tag)-r.tag, min(span.last-r.tag, r.length-1)
		span.first = r.tag + high + 1
		if span.only != nil && r.consumer != span.only {
			continue
		}
		// Only the last close of a run can move it.
		for open := r.open >> low << low & (2<<high - 1); open != 0; open &= open - 1 {
			i := uint64(bits.TrailingZeros64(open))
			dst = append(dst, answer{r.at(i), verdict})
			u.close(r, i)
		}
	}
	return dst, true
}

// close marks the ith of a run as answered, and gives back memory when most of the list is.
func (u *unacked) close(r *run, i uint64) {
	u.count--
	if !r.consumer.channel.closed {
		u.share.count--
	}
	if r.open &^= 1 << i; r.open != 0 {
		return
	}
	r.consumer = nil
	u.closed++
	for u.first < len(u.runs) && u.runs[u.first].open == 0 {
		u.first++
	}
	if u.first == len(u.runs) {
		u.runs, u.first, u.closed = u.runs[:0], 0, 0
	}
	const maxKeptRuns = 2048
	if open := len(u.runs) - u.closed; cap(u.runs) > maxKeptRuns && open < cap(u.runs)/4 {
		u.resize(max(2*open, minRuns))
	}
}

// restore makes deliveries outstanding again.
func (u *unacked) restore(answers []answer) {
	u.compact()
	var gone []run // whose runs have been dropped
	for _, a := range answers {
		if r := u.find(a.tag); r != nil {
			r.open |= 1 << (a.tag - r.tag)
		} else {
			gone = append(gone, run{a.outstanding, 1, 1})
		}
	}
	u.count += len(answers)
	u.share.count += len(answers)
	if size := len(u.runs) + len(gone); size > cap(u.runs) {
		u.resize(size)
	}
	u.runs = append(u.runs, gone...)
	slices.SortFunc(u.runs, func(a, b run) int { return cmp.Compare(a.tag, b.tag) })
}

// oldestByConsumer returns when each consumer's oldest outstanding delivery was sent.
func (u *unacked) oldestByConsumer() map[*Consumer]int64 {
	if u.count == 0 {
		return nil
	}
	oldest := make(map[*Consumer]int64)
	var last *Consumer
	for _, r := range u.runs[u.first:] {
		if r.open != 0 && r.consumer != last {
			if last = r.consumer; oldest[last] == 0 {
				oldest[last] = r.sentAt
			}
		}
	}
	return oldest
}
