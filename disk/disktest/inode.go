package disktest

import (
	"bytes"
	"slices"
)

const sectorBytes = 512

// inode is a file's contents, twice: in the page cache and on the disk. Both are whole sectors long.
type inode struct {
	cache []byte // mappings alias it, so it does not move while there are any
	size  int

	stable     []byte
	stableSize int
	writes     []write // unsynced, oldest first
	retired    int     // how many writes came before those
	forgotten  bool    // a failed sync left the cache with bytes that will never be written

	backed        []bool // by sector
	backedSectors int

	mappings int
	seen     []byte // the cache when stores were last looked for; nil unless it was mapped writable
}

// write is some whole sectors as they were at one moment. Its data is never changed.
type write struct {
	offset int
	data   []byte
}

func sectors(n int) int { return (n + sectorBytes - 1) / sectorBytes }

// extended returns b with zeros added, to at least n bytes in whole sectors.
func extended(b []byte, n int) []byte {
	if n = sectors(n) * sectorBytes; n > len(b) {
		return append(b, make([]byte, n-len(b))...)
	}
	return b
}

func (w write) onto(b []byte) []byte {
	b = extended(b, w.offset+len(w.data))
	copy(b[w.offset:], w.data)
	return b
}

func (n *inode) reserveCache(length int) {
	if length > len(n.cache) && n.mappings > 0 {
		panic("disktest: a file cannot outgrow its open mappings")
	}
	n.cache = extended(n.cache, length)
}

// missingSectors returns how many sectors of a range have no space behind them.
func (n *inode) missingSectors(start, end int) (missing int) {
	for i := start / sectorBytes; i < sectors(end); i++ {
		if i >= len(n.backed) || !n.backed[i] {
			missing++
		}
	}
	return missing
}

func (n *inode) setBacked(first, end int, backed bool) {
	n.backed = append(n.backed, make([]bool, max(0, end-len(n.backed)))...)
	for i := first; i < end; i++ {
		switch {
		case backed && !n.backed[i]:
			n.backedSectors++
		case !backed && n.backed[i]:
			n.backedSectors--
		}
		n.backed[i] = backed
	}
}

func (n *inode) write(data []byte, offset int) {
	copy(n.cache[offset:], data)
	start, end := offset&^(sectorBytes-1), sectors(offset+len(data))*sectorBytes
	n.record(write{start, slices.Clone(n.cache[start:end])})
}

func (n *inode) record(w write) {
	n.writes = append(n.writes, w)
	if n.seen != nil {
		n.seen = w.onto(n.seen)
	}
}

// collectStores turns what was stored through mappings into unsynced writes.
func (n *inode) collectStores() {
	if n.seen == nil {
		return
	}
	n.seen = extended(n.seen, n.size)
	var sector [sectorBytes]byte
	for at := 0; at < n.size; at += sectorBytes {
		copyLive(sector[:], n.cache[at:])
		if bytes.Equal(sector[:], n.seen[at:at+sectorBytes]) {
			continue
		}
		if n.missingSectors(at, at+1) > 0 {
			panic("disktest: a store into a hole of a mapped file, which raises SIGBUS on a full disk")
		}
		n.record(write{at, slices.Clone(sector[:])})
	}
}

func (n *inode) contents() []byte {
	data := extended(nil, n.size)
	copyLive(data, n.cache)
	return data
}

// copyLive reads memory that others may be storing to, as the kernel's writeback does.
// The race detector would see a call to copy.
//
//go:norace
func copyLive(dst, src []byte) {
	const step = 64
	for at := 0; at < len(dst); at += step {
		*(*[step]byte)(dst[at:]) = *(*[step]byte)(src[at:])
	}
}

// takeWrites removes and returns the unsynced writes among the first count ever made.
func (n *inode) takeWrites(count int) []write {
	taken := n.writes[:max(0, count-n.retired)]
	n.writes, n.retired = n.writes[len(taken):], n.retired+len(taken)
	return taken
}
