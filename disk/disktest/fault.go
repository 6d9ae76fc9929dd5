package disktest

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// Op is a set of kinds of operation. Only those that change the disk are counted, or fail.
type Op int

const (
	Write Op = 1 << iota
	Sync     // of a file or the directory
	Space    // Allocate and Punch
	Name     // creating, renaming and removing

	AnyOp = Write | Sync | Space | Name
)

// ErrStopped is what every change to a disk fails with after Stop.
var ErrStopped = errors.New("the simulated machine has stopped")

type faults struct {
	stop, fail countdown
	hold       *hold
}

type countdown struct {
	kinds Op
	left  int
}

func (c *countdown) due(kind Op) bool {
	if c.kinds&kind == 0 || c.left == 0 {
		return false
	}
	c.left--
	return c.left == 0
}

// begin counts an operation, and returns the error that it is to fail with.
func (d *Disk) begin(kind Op) error {
	if d.faults.stop.due(kind) {
		d.stop()
	}
	switch {
	case d.frozen != nil:
		return ErrStopped
	case d.faults.fail.due(kind):
		return syscall.EIO
	}
	return nil
}

// Stop fixes the moment that Kill and PowerCut show. Every later change fails, so the code under
// test can confirm nothing that the images lack, and can still be closed.
func (d *Disk) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stop()
}

func (d *Disk) stop() {
	if d.frozen == nil {
		d.frozen = d.killed()
	}
}

// StopAt stops the disk just before the nth operation of the given kinds from now, counting from 1.
func (d *Disk) StopAt(kinds Op, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults.stop = countdown{kinds, n}
}

// Stopped reports whether the disk has stopped.
func (d *Disk) Stopped() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.frozen != nil
}

// FailAt fails the nth operation of the given kinds from now with EIO, once. As on Linux, a failed
// sync of a file drops its dirty pages: they can still be read, and no later sync writes them.
func (d *Disk) FailAt(kinds Op, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults.fail = countdown{kinds, n}
}

// SetCapacity makes whatever would take the files past that many bytes fail with ENOSPC.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacityBytes = bytes
}

// FlipBit damages a file, on the disk and in the cache.
func (d *Disk) FlipBit(name string, offset int, bit uint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.names[name]
	n.stable = extended(n.stable, offset+1)
	for _, data := range [][]byte{n.cache, n.stable, n.seen} {
		if offset < len(data) {
			data[offset] ^= 1 << bit
		}
	}
}

type hold struct {
	reached, released chan struct{}
	once              sync.Once
}

// HoldSyncs makes syncs wait until release is called. reached is closed when the first one does.
func (d *Disk) HoldSyncs() (reached <-chan struct{}, release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := &hold{reached: make(chan struct{}), released: make(chan struct{})}
	d.faults.hold = h
	return h.reached, sync.OnceFunc(func() { close(h.released) })
}

func (d *Disk) awaitRelease() {
	if h := d.faults.hold; h != nil {
		d.mu.Unlock()
		defer d.mu.Lock()
		h.once.Do(func() { close(h.reached) })
		<-h.released
	}
}

// sites is the places in the code that sync. A disk shares it with its images.
type sites struct {
	mu      sync.Mutex
	seen    map[string]bool
	skipped string
}

// skips notes the caller of the Sync that calls it, and reports whether that sync is to do nothing.
func (s *sites) skips() bool {
	pc, _, line, _ := runtime.Caller(2)
	site := fmt.Sprintf("%s:%d", path.Base(runtime.FuncForPC(pc).Name()), line)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[site] = true
	return site == s.skipped
}

// SyncSites lists the places, as "package.function:line", that have synced this disk or its images.
func (d *Disk) SyncSites() []string {
	d.sites.mu.Lock()
	defer d.sites.mu.Unlock()
	return slices.Sorted(maps.Keys(d.sites.seen))
}

// SkipSyncs makes the syncs from one of SyncSites succeed without effect, here and in the images.
// A crash test that still passes does not show that sync to be needed.
func (d *Disk) SkipSyncs(site string) {
	d.sites.mu.Lock()
	defer d.sites.mu.Unlock()
	d.sites.skipped = site
}
