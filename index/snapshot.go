package index

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

var (
	// ErrStale reports that the pages do not hold what a snapshot says. The lanes must be rebuilt.
	ErrStale = errors.New("the index does not match its checkpoint")

	errMalformed = errors.New("malformed index snapshot")
)

// AppendSnapshot appends which durable entries are live, and on which pages. Those pages are not
// reused until a later snapshot is durable: see [Pages.ReleaseHeld].
func (l *Lane) AppendSnapshot(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, l.next)
	var previous block
	for i := range l.blocks {
		b := &l.blocks[i]
		if durable := b.live &^ b.volatile; durable != 0 {
			b.inSnapshot = true
			dst = binary.AppendUvarint(dst, (b.first-previous.first)/PageEntries+1)
			dst = binary.AppendUvarint(dst, ^durable)
			dst = binary.AppendVarint(dst, int64(b.page)-int64(previous.page))
			previous = *b
		}
	}
	return append(dst, 0)
}

// Restore loads a snapshot into an empty lane and returns the bytes after it. Every entry is ready.
// It fails with [ErrStale] unless each one is as it was written, and valid accepts it.
// valid is asked about one of each run of entries within the same aligned MiB of the log.
func (l *Lane) Restore(snapshot []byte, valid func(Entry) bool) ([]byte, error) {
	const regionShift = 20
	lastRegion := ^uint64(0)
	return l.load(snapshot, func(b *block) error {
		if err := l.pages.claim(b.page); err != nil {
			return err
		}
		b.inSnapshot = true
		// This runs for every queued message at each start, so it keeps to locals.
		entries, id, region := &l.pages.pages[b.page], l.id, lastRegion
		var bytes, stored int64
		var mismatch uint16
		for live := b.live; live != 0; live &= live - 1 {
			i := bits.TrailingZeros64(live) % PageEntries
			e := &entries[i]
			mismatch |= e.check ^ e.sum(id, b.first+uint64(i))
			bytes += int64(e.bodyBytes)
			stored += e.storedBytes()
			if e.location>>regionShift != region {
				if region = e.location >> regionShift; !valid(*e) {
					return ErrStale
				}
			}
		}
		if mismatch != 0 {
			return ErrStale
		}
		lastRegion = region
		l.counts.LiveBytes += bytes
		l.stored += stored
		return nil
	})
}

// Rebuild is Restore without trust in the pages: every entry is blank until [Lane.Replace] fills it.
func (l *Lane) Rebuild(snapshot []byte) ([]byte, error) {
	return l.load(snapshot, func(b *block) error {
		if err := l.pages.Reserve(1); err != nil {
			return err
		}
		defer l.pages.Unreserve(1)
		b.page = l.pages.take()
		l.pages.pages[b.page] = page{}
		return nil
	})
}

// Retain settles the entries that a snapshot of another copy of the lane had seen go, and returns the bytes after it.
func (l *Lane) Retain(snapshot []byte) ([]byte, error) {
	var gone []block
	i := 0
	lack := func(before uint64) {
		for ; i < len(l.blocks) && l.blocks[i].first < before; i++ {
			if l.blocks[i].live != 0 {
				gone = append(gone, l.blocks[i])
			}
		}
	}
	next, rest, err := readSnapshot(snapshot, func(b block) error {
		if lack(b.first); i < len(l.blocks) && l.blocks[i].first == b.first {
			if b.live = l.blocks[i].live &^ b.live; b.live != 0 {
				gone = append(gone, b)
			}
			i++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	lack(next)
	for _, b := range gone {
		for live := b.live; live != 0; live &= live - 1 {
			if seq := b.first + uint64(bits.TrailingZeros64(live)); seq < next {
				l.Settle(seq)
			}
		}
	}
	l.next = max(l.next, next)
	return rest, nil
}

func (l *Lane) load(snapshot []byte, attach func(*block) error) (rest []byte, err error) {
	var b block // outside the loop, as it escapes
	l.next, rest, err = readSnapshot(snapshot, func(saved block) error {
		b = saved
		if err := attach(&b); err != nil {
			return err
		}
		l.blocks = append(l.blocks, b)
		l.counts.Live += bits.OnesCount64(b.live)
		return nil
	})
	l.counts.Ready, l.counts.ReadyBytes = l.counts.Live, l.counts.LiveBytes
	return rest, err
}

func readSnapshot(snapshot []byte, visit func(block) error) (next uint64, rest []byte, err error) {
	ok := true
	number := func() uint64 {
		value, n := binary.Uvarint(snapshot)
		if ok = ok && n > 0; !ok {
			return 0
		}
		snapshot = snapshot[n:]
		return value
	}
	next = number()
	var previous block
	for step := number(); step != 0; step = number() {
		live, zigzag := ^number(), number()
		b := block{
			first: previous.first + (step-1)*PageEntries,
			live:  live,
			ready: live,
			page:  previous.page + uint32(int64(zigzag>>1)^-int64(zigzag&1)),
		}
		if !ok || live == 0 || previous.live != 0 && b.first <= previous.first {
			return 0, nil, errMalformed
		}
		previous = b
		if err := visit(b); err != nil {
			return 0, nil, err
		}
	}
	if !ok {
		return 0, nil, errMalformed
	}
	return next, snapshot, nil
}
