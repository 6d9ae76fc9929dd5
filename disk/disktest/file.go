package disktest

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/leveretmq/leveret/disk"
)

const (
	// Poison is what a closed mapping holds.
	Poison = 0xDB

	// A mapping is real memory here, where the kernel's is only address space.
	maxMappingBytes = 256 << 20
)

var poisonSector = bytes.Repeat([]byte{Poison}, sectorBytes)

type file struct {
	disk   *Disk
	inode  *inode
	name   string
	closed bool
}

// locked runs an operation on an open file.
func (f *file) locked(operation func(d *Disk, n *inode) error) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return f.disk.pathError(f.name, fs.ErrClosed)
	}
	return f.disk.pathError(f.name, operation(f.disk, f.inode))
}

func (f *file) Close() error {
	return f.locked(func(*Disk, *inode) error { f.closed = true; return nil })
}

func (f *file) Size() (size int64, err error) {
	err = f.locked(func(_ *Disk, n *inode) error { size = int64(n.size); return nil })
	return size, err
}

func (d *Disk) allocate(n *inode, start, end int) error {
	if missing := n.missingSectors(start, end); missing > 0 && int64(missing)*sectorBytes > d.capacityBytes-d.usedBytes() {
		return syscall.ENOSPC
	}
	n.reserveCache(end)
	n.setBacked(start/sectorBytes, sectors(end), true)
	n.size = max(n.size, end)
	return nil
}

func (f *file) WriteAt(data []byte, offset int64) (written int, err error) {
	err = f.locked(func(d *Disk, n *inode) error {
		failure := d.begin(Write)
		if failure != nil {
			data = data[:d.random.IntN(len(data)+1)] // a failed write may have written any prefix
		}
		if len(data) == 0 {
			return failure
		}
		if err := d.allocate(n, int(offset), int(offset)+len(data)); err != nil {
			return err
		}
		n.write(data, int(offset))
		written = len(data)
		return failure
	})
	return written, err
}

func (f *file) Allocate(offset, length int64) error {
	return f.locked(func(d *Disk, n *inode) error {
		if err := d.begin(Space); err != nil {
			return err
		}
		return d.allocate(n, int(offset), int(offset+length))
	})
}

func (f *file) Punch(offset, length int64) error {
	return f.locked(func(d *Disk, n *inode) error {
		start, end := int(offset), min(int(offset+length), n.size)
		if err := d.begin(Space); err != nil || start >= end {
			return err
		}
		n.write(make([]byte, end-start), start)
		n.setBacked(sectors(start), end/sectorBytes, false)
		return nil
	})
}

// Sync covers only what was written before it was called, however long it is held.
func (f *file) Sync() error {
	if f.disk.sites.skips() {
		return nil
	}
	return f.locked(func(d *Disk, n *inode) error {
		n.collectStores()
		count, size := n.retired+len(n.writes), n.size
		d.awaitRelease()
		err := d.begin(Sync)
		writes := n.takeWrites(count)
		if err != nil {
			n.forgotten = true
			return err
		}
		for _, w := range writes {
			n.stable = w.onto(n.stable)
		}
		n.stableSize = max(n.stableSize, size)
		return nil
	})
}

// WriteOut promises nothing, so it does nothing.
func (f *file) WriteOut(int64, int64) error { return nil }

func (f *file) Map(length int, writable bool) (disk.Mapping, error) {
	m := &mapping{disk: f.disk, inode: f.inode}
	err := f.locked(func(_ *Disk, n *inode) error {
		if length > maxMappingBytes {
			return fmt.Errorf("a mapping of %d bytes is over the simulated disk's limit of %d", length, maxMappingBytes)
		}
		n.reserveCache(length)
		if writable && n.seen == nil {
			n.seen = extended(n.contents(), 1)
		}
		n.mappings++
		m.data = n.cache[:length:length]
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

type mapping struct {
	disk  *Disk
	inode *inode
	data  []byte
}

func (m *mapping) Bytes() []byte { return m.data }

// Close poisons the memory, once the file has no other mapping.
func (m *mapping) Close() error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.data == nil {
		return syscall.EINVAL
	}
	m.data = nil
	n := m.inode
	if n.mappings--; n.mappings == 0 {
		old := n.cache[:sectors(n.size)*sectorBytes]
		n.cache = slices.Clone(old)
		for sector := range slices.Chunk(old, sectorBytes) {
			copy(sector, poisonSector)
		}
	}
	return nil
}

// Memory is the only place here, so everything is resident and advice has nothing to do.

func (m *mapping) Resident(int, int) bool { return true }
func (m *mapping) Load(int, int)          {}
func (m *mapping) Release()               {}
