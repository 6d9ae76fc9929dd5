// Package disk is the one seam between Leveret and the file system. Everything that must survive a
// power cut goes through it, so that tests can put a disk that loses, tears and fails in its place.
//
// All methods may be called concurrently.
package disk

import (
	"errors"
	"io"
	"io/fs"
)

// Dir is a flat directory. Creating, renaming and removing are durable only after Sync.
type Dir interface {
	// Open opens a file for reading and writing, creating it empty if it is absent.
	Open(name string) (File, error)
	List() ([]string, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
	FreeBytes() (int64, error)
	// Path names a file for messages to the operator.
	Path(name string) string
}

// File is an open file. Its contents and size, however written, are durable only after Sync.
type File interface {
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Allocate reserves disk space for a range, growing the file if need be.
	Allocate(offset, length int64) error
	// Punch gives a range's space back. It then reads as zeros.
	Punch(offset, length int64) error
	Sync() error
	// WriteOut hands a range to the disk and waits for it. That makes nothing durable, but leaves Sync less to do.
	WriteOut(offset, length int64) error
	// Map maps length bytes, which may reach past the end of the file. The mapping outlives Close.
	Map(length int, writable bool) (Mapping, error)
}

// Mapping is a shared memory mapping of a file. Only Bytes touches the memory, so the advice
// methods are harmless after Close.
type Mapping interface {
	io.Closer
	Bytes() []byte
	// Resident reports whether a range can be read without waiting for the disk.
	Resident(offset, length int) bool
	// Load brings a range into memory and waits for it.
	Load(offset, length int)
	// Release drops the pages from the process. They stay in the page cache.
	Release()
}

// RemoveIfPresent removes a file that may not exist.
func RemoveIfPresent(dir Dir, name string) error {
	if err := dir.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
