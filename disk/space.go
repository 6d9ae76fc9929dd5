package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// IsFull reports whether an operation failed for want of space, and may succeed later.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func (f osFile) Allocate(offset, length int64) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	growth := offset + length - size
	err = f.call("fallocate", func() error {
		if growth >= minCountedBytes && !f.hasRoomFor(growth) {
			return unix.ENOSPC
		}
		return unix.Fallocate(f.fd, 0, offset, length)
	})
	switch {
	case err == nil && growth >= minCountedBytes:
		f.countAllocated()
	case errors.Is(err, unix.EOPNOTSUPP): // ext3
		return f.fillHoles(offset, offset+length)
	case growth <= 0 && IsFull(err):
		// A full XFS or Btrfs refuses even a range that the file already has.
		return f.fillHoles(offset, offset+length)
	}
	return err
}

// hasRoomFor is false where Btrfs would give out the space that its metadata needs, and then fail a sync.
func (f osFile) hasRoomFor(bytes int64) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(f.fd, &stat) != nil || stat.Type != unix.BTRFS_SUPER_MAGIC || freeBytes(&stat) >= bytes
}

// minCountedBytes is the least growth of a file that is worth countAllocated.
const minCountedBytes = 1 << 20

// countAllocated has Btrfs commit its metadata. Until it does, which may take 30 s, it reports the
// allocated space as free. Other file systems refuse the request, and need none.
func (f osFile) countAllocated() {
	const startSync, waitSync = 0x80089418, 0x40089416 // BTRFS_IOC_START_SYNC and BTRFS_IOC_WAIT_SYNC
	if unix.IoctlSetInt(f.fd, startSync, 0) == nil {
		_ = unix.IoctlSetInt(f.fd, waitSync, 0)
	}
}

// fillHoles writes zeros wherever the range holds no data.
func (f osFile) fillHoles(offset, end int64) error {
	zeros := make([]byte, 64<<10)
	for offset < end {
		hole, err := f.seek(offset, unix.SEEK_HOLE, offset)
		if err != nil {
			return err
		}
		data, err := f.seek(hole, unix.SEEK_DATA, end)
		if err != nil {
			return err
		}
		for offset = hole; offset < min(data, end); {
			n, err := f.WriteAt(zeros[:min(int64(len(zeros)), min(data, end)-offset)], offset)
			if err != nil {
				return err
			}
			offset += int64(n)
		}
	}
	return nil
}

// seek returns where the next hole or data starts, or otherwise if the file ends first.
func (f osFile) seek(offset int64, whence int, otherwise int64) (int64, error) {
	found, err := f.Seek(offset, whence)
	if errors.Is(err, unix.ENXIO) {
		return otherwise, nil
	}
	return found, err
}

func (f osFile) Punch(offset, length int64) error {
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return f.call("fallocate", func() error { return unix.Fallocate(f.fd, mode, offset, length) })
}

// overwriteInPlace turns off Btrfs's copy on write, with which every write needs new space, however
// much was allocated. It has effect only on an empty file, and other file systems refuse it.
func (f osFile) overwriteInPlace() {
	const noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
	if flags, err := unix.IoctlGetUint32(f.fd, unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(f.fd, unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
	}
}
