package proto

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

const maxShortStringBytes = 255

// Each read function takes the offset of a field and returns the offset after
// it. Reading past the end gives a zero value and an offset beyond len(b), as
// does every read after that, so a parser checks once, at the end. Passing
// offsets rather than a reader keeps the state in registers once inlined.

func readUint8(b []byte, at int) (uint8, int) {
	if at >= len(b) {
		return 0, at + 1
	}
	return b[at], at + 1
}

func readUint16(b []byte, at int) (uint16, int) {
	if at+2 > len(b) {
		return 0, at + 2
	}
	return binary.BigEndian.Uint16(b[at : at+2]), at + 2
}

func readUint32(b []byte, at int) (uint32, int) {
	if at+4 > len(b) {
		return 0, at + 4
	}
	return binary.BigEndian.Uint32(b[at : at+4]), at + 4
}

func readUint64(b []byte, at int) (uint64, int) {
	if at+8 > len(b) {
		return 0, at + 8
	}
	return binary.BigEndian.Uint64(b[at : at+8]), at + 8
}

func readBytes(b []byte, at, size int) ([]byte, int) {
	end := at + size
	if end > len(b) {
		return nil, end
	}
	return b[at:end:end], end
}

func readShortBytes(b []byte, at int) ([]byte, int) {
	if at >= len(b) {
		return nil, at + 1
	}
	return readBytes(b, at+1, int(b[at]))
}

func readLongBytes(b []byte, at int) ([]byte, int) {
	size, at := readUint32(b, at)
	// Capping the size keeps the offset from overflowing a 32-bit int.
	return readBytes(b, at, int(min(uint(size), uint(len(b)))))
}

func readShortString(b []byte, at int) (string, int) {
	s, at := readShortBytes(b, at)
	return string(s), at
}

func readLongString(b []byte, at int) (string, int) {
	s, at := readLongBytes(b, at)
	return string(s), at
}

// readTable returns a copy, nil if the table is empty. It does not validate.
func readTable(b []byte, at int) (Table, int) {
	t, at := readLongBytes(b, at)
	if len(t) == 0 {
		return nil, at
	}
	return bytes.Clone(t), at
}

// lengthError explains why reading what stopped at an offset other than size.
func lengthError(what string, at, size int) error {
	if at > size {
		return fmt.Errorf("%s: truncated after %d bytes", what, size)
	}
	return fmt.Errorf("%s: %d bytes after the last field", what, size-at)
}

func appendShort[S string | []byte](dst []byte, s S) []byte {
	if len(s) > maxShortStringBytes {
		s = s[:maxShortStringBytes]
	}
	dst = append(dst, byte(len(s)))
	if len(s) == 0 { // common, and saves the call to memmove
		return dst
	}
	return append(dst, s...)
}

func appendLong[S string | ~[]byte](dst []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
