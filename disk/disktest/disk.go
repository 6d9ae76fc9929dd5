// Package disktest is the crashable twin of a [disk.Dir]. It lives in memory, knows what has been
// synced, and makes images of what a power cut or kill -9 would leave. An image is a Disk of its own.
//
// One lock guards a Disk and its files. Stores through a writable mapping take no lock: they are
// found by comparison when the file is synced or imaged. The seed decides every choice made here,
// but not the order in which the goroutines under test arrive.
package disktest

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/leveretmq/leveret/disk"
)

const defaultCapacityBytes = 1 << 40

// Disk is a directory on a simulated disk.
type Disk struct {
	mu     sync.Mutex
	random *rand.Rand

	names   map[string]*inode // as a process sees them
	stable  map[string]*inode // as of the last directory sync
	renames []rename          // the steps between the two

	capacityBytes int64
	faults        faults
	sites         *sites
	frozen        *Disk // the state at the moment of Stop
}

// rename gives a file a name. A creation has no from, and a removal no to.
type rename struct {
	file     *inode
	from, to string
}

func (r rename) apply(names map[string]*inode) {
	if names[r.from] == r.file {
		delete(names, r.from)
	}
	if r.to != "" {
		names[r.to] = r.file
	}
}

// New returns an empty disk.
func New(seed uint64) *Disk {
	return &Disk{
		random:        rand.New(rand.NewPCG(seed, 0)),
		names:         map[string]*inode{},
		stable:        map[string]*inode{},
		capacityBytes: defaultCapacityBytes,
		sites:         &sites{seen: map[string]bool{}},
	}
}

func (d *Disk) Path(name string) string { return "disktest/" + name }

func (d *Disk) pathError(name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "access", Path: d.Path(name), Err: err}
}

func (d *Disk) Open(name string) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.names[name] == nil {
		if err := d.begin(Name); err != nil {
			return nil, d.pathError(name, err)
		}
		d.rename(rename{file: &inode{}, to: name})
	}
	return &file{disk: d, inode: d.names[name], name: name}, nil
}

func (d *Disk) rename(r rename) {
	r.apply(d.names)
	d.renames = append(d.renames, r)
}

func (d *Disk) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.names)), nil
}

func (d *Disk) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.names[from] == nil {
		return d.pathError(from, syscall.ENOENT)
	}
	if err := d.begin(Name); err != nil {
		return d.pathError(from, err)
	}
	d.rename(rename{d.names[from], from, to})
	return nil
}

func (d *Disk) Remove(name string) error { return d.Rename(name, "") }

func (d *Disk) Sync() error {
	if d.sites.skips() {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.awaitRelease()
	if err := d.begin(Sync); err != nil {
		return d.pathError("", err)
	}
	d.stable, d.renames = maps.Clone(d.names), nil
	return nil
}

func (d *Disk) FreeBytes() (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(0, d.capacityBytes-d.usedBytes()), nil
}

// UsedBytes returns the space that the files take. Holes take none.
func (d *Disk) UsedBytes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usedBytes()
}

func (d *Disk) usedBytes() (total int64) {
	for _, n := range d.names {
		total += int64(n.backedSectors) * sectorBytes
	}
	return total
}

// Contents returns a copy of a file as a process would read it, or nil if there is none.
func (d *Disk) Contents(name string) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.names[name]; n != nil {
		return n.contents()[:n.size]
	}
	return nil
}
