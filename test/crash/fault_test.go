package crash

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/disk"
)

// watchedDir notes that the disk has returned an error, because the broker does not report every
// one: nobody waits for an ack or a dead letter.
type watchedDir struct {
	disk.Dir
	failed *atomic.Bool
}

func (d watchedDir) note(err error) error {
	if err != nil {
		d.failed.Store(true)
	}
	return err
}

func (d watchedDir) Open(name string) (disk.File, error) {
	f, err := d.Dir.Open(name)
	if err != nil {
		return nil, d.note(err)
	}
	return watchedFile{f, d}, nil
}

func (d watchedDir) Rename(from, to string) error { return d.note(d.Dir.Rename(from, to)) }
func (d watchedDir) Remove(name string) error     { return d.note(d.Dir.Remove(name)) }
func (d watchedDir) Sync() error                  { return d.note(d.Dir.Sync()) }

type watchedFile struct {
	disk.File
	dir watchedDir
}

func (f watchedFile) WriteAt(data []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(data, offset)
	return n, f.dir.note(err)
}

func (f watchedFile) Allocate(offset, length int64) error {
	return f.dir.note(f.File.Allocate(offset, length))
}

func (f watchedFile) Punch(offset, length int64) error {
	return f.dir.note(f.File.Punch(offset, length))
}

func (f watchedFile) Sync() error { return f.dir.note(f.File.Sync()) }
