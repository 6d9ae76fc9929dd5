package netpoll

import "slices"

const (
	minBufferBytes = 512
	spareBuffers   = 32
	spareBytes     = 2 << 20 // what a free list may keep indefinitely
)

// A freeList holds a loop's spare buffers, the most recently used last.
type freeList struct {
	buffers [][]byte
	bytes   int
}

// take returns an empty buffer with room for size bytes, and not much more.
func (f *freeList) take(size int) []byte {
	size = max(size, minBufferBytes)
	for i, b := range slices.Backward(f.buffers) {
		if size <= cap(b) && cap(b) <= 3*size {
			return f.remove(i)
		}
	}
	return make([]byte, 0, size+size/2) // slack lets it serve the next, slightly larger request
}

// takeLargest is for output, whose size is not known beforehand.
func (f *freeList) takeLargest() []byte {
	if len(f.buffers) == 0 {
		return f.take(0)
	}
	largest := 0
	for i, b := range f.buffers {
		if cap(b) >= cap(f.buffers[largest]) {
			largest = i
		}
	}
	return f.remove(largest)
}

func (f *freeList) put(b []byte) {
	if cap(b) < minBufferBytes {
		return
	}
	if len(f.buffers) == spareBuffers {
		f.remove(0)
	}
	f.buffers = append(f.buffers, b[:0])
	f.bytes += cap(b)
}

func (f *freeList) remove(i int) []byte {
	b := f.buffers[i]
	f.buffers = slices.Delete(f.buffers, i, i+1)
	f.bytes -= cap(b)
	return b
}

// A buffer is a queue of bytes that holds memory only while it is in use.
// Bytes move only when as many have been consumed or added, so the work is linear.
type buffer struct {
	data  []byte // the queued bytes, somewhere in store
	store []byte
}

// lend readies data for a handler to append to. Call reclaim afterwards.
func (b *buffer) lend(spare *freeList) {
	if b.store == nil {
		b.store = spare.takeLargest()
		b.data = b.store
	} else {
		b.compact()
	}
}

// reclaim follows data to a new array if the handler outgrew the old one.
func (b *buffer) reclaim() {
	if lastByte(b.data) != lastByte(b.store) {
		b.store = b.data[:0]
	}
}

func lastByte(b []byte) *byte {
	if cap(b) == 0 {
		return nil
	}
	return &b[:cap(b)][cap(b)-1]
}

func (b *buffer) compact() {
	if consumed := cap(b.store) - cap(b.data); consumed >= len(b.data) {
		b.data = append(b.store, b.data...)
	}
}

// reserve makes room for n more bytes.
func (b *buffer) reserve(spare *freeList, n int) {
	b.compact()
	if cap(b.data)-len(b.data) < n {
		b.move(spare, len(b.data)+n)
	}
}

func (b *buffer) add(spare *freeList, p []byte) {
	b.reserve(spare, len(p))
	b.data = append(b.data, p...)
}

// shrink keeps a few bytes that may wait for long from pinning a large buffer.
func (b *buffer) shrink(spare *freeList) {
	if cap(b.store) > 8*max(len(b.data), minBufferBytes) {
		b.move(spare, len(b.data))
	}
}

func (b *buffer) move(spare *freeList, size int) {
	store := spare.take(size)
	b.data = append(store, b.data...)
	spare.put(b.store)
	b.store = store
}

func (b *buffer) consume(spare *freeList, n int) {
	if n == len(b.data) {
		b.drop(spare)
	} else {
		b.data = b.data[n:]
	}
}

func (b *buffer) drop(spare *freeList) {
	spare.put(b.store)
	*b = buffer{}
}
