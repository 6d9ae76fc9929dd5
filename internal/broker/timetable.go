package broker

import "github.com/leveretmq/leveret/internal/store"

// timetable is a heap of messages by due time, and then by place in the queue. An item takes 12
// bytes, in pages, so that ten million take 120 MB and growing copies nothing.
type timetable struct {
	pages [][]appointment
	count int
}

const timetablePage = 4096

// appointment is 42 bits of Unix milliseconds, 8 of priority and 46 of the message's number.
type appointment [3]uint32

const (
	seqBits     = 46
	refBitsHigh = 8 + seqBits - 32 // how many bits of the ref share a word with the time
)

func newAppointment(due int64, ref store.Ref) appointment {
	packed := uint64(ref.Priority())<<seqBits | uint64(ref)&(1<<seqBits-1)
	high := uint64(min(due, 1<<42-1))<<refBitsHigh | packed>>32
	return appointment{uint32(high >> 32), uint32(high), uint32(packed)}
}

func (a appointment) high() uint64 { return uint64(a[0])<<32 | uint64(a[1]) }
func (a appointment) due() int64   { return int64(a.high() >> refBitsHigh) }

func (a appointment) ref() store.Ref {
	packed := a.high()&(1<<refBitsHigh-1)<<32 | uint64(a[2])
	return store.MakeRef(uint8(packed>>seqBits), packed&(1<<seqBits-1))
}

func (a appointment) before(b appointment) bool {
	return a.high() < b.high() || a.high() == b.high() && a[2] < b[2]
}

func (t *timetable) at(i int) *appointment { return &t.pages[i/timetablePage][i%timetablePage] }

func (t *timetable) add(due int64, ref store.Ref) {
	if t.count == len(t.pages)*timetablePage {
		t.pages = append(t.pages, make([]appointment, 0, min(t.count, timetablePage)))
	}
	a, last := newAppointment(due, ref), &t.pages[len(t.pages)-1]
	*last = append(*last, a)
	i := t.count
	for t.count++; i > 0 && a.before(*t.at((i - 1) / 2)); i = (i - 1) / 2 {
		*t.at(i) = *t.at((i - 1) / 2)
	}
	*t.at(i) = a
}

// first returns the earliest appointment. There must be one.
func (t *timetable) first() appointment { return *t.at(0) }

func (t *timetable) removeFirst() {
	a := t.removeLast()
	if t.count > 0 {
		t.sink(0, a)
	}
}

func (t *timetable) removeLast() appointment {
	t.count--
	a, last := *t.at(t.count), len(t.pages)-1
	if t.pages[last] = t.pages[last][:len(t.pages[last])-1]; len(t.pages[last]) == 0 && last > 0 {
		t.pages[last], t.pages = nil, t.pages[:last]
	}
	return a
}

func (t *timetable) sink(i int, a appointment) {
	for child := 2*i + 1; child < t.count; i, child = child, 2*child+1 {
		if child+1 < t.count && t.at(child+1).before(*t.at(child)) {
			child++
		}
		if !t.at(child).before(a) {
			break
		}
		*t.at(i) = *t.at(child)
	}
	*t.at(i) = a
}

// retain drops the appointments of the messages that keep refuses, and all but one of the same.
func (t *timetable) retain(keep func(store.Ref) bool) {
	old := *t
	*t = timetable{}
	var previous appointment
	for ; old.count > 0; old.removeFirst() {
		if a := old.first(); a != previous && keep(a.ref()) {
			t.add(a.due(), a.ref())
			previous = a
		}
	}
}
