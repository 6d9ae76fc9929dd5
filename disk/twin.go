package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// Twin is a small file that is replaced as a whole. It is kept twice and overwritten in place, one
// copy after the other, so that it outlasts a torn write and a bad sector, and needs no new space.
type Twin struct {
	Dir  Dir
	Name string
}

// Each copy starts with the length of the contents and their checksum.
const twinHeaderBytes = 8

func (t Twin) names() [2]string { return [...]string{t.Name + ".1", t.Name + ".2"} }

// Save is durable when it returns.
func (t Twin) Save(contents []byte) error {
	data := binary.LittleEndian.AppendUint32(nil, uint32(len(contents)))
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(contents))
	data = append(data, contents...)
	for _, name := range t.names() {
		if err := t.write(name, data); err != nil {
			return err
		}
	}
	return nil
}

func (t Twin) write(name string, data []byte) error {
	file, err := t.Dir.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	if err := file.Sync(); err != nil || size > 0 {
		return err
	}
	return t.Dir.Sync()
}

// Exists reports whether either copy does.
func (t Twin) Exists() (bool, error) {
	present, err := t.Dir.List()
	names := t.names()
	return slices.Contains(present, names[0]) || slices.Contains(present, names[1]), err
}

// Read returns what was saved last, or nil. It changes nothing.
func (t Twin) Read() ([]byte, error) {
	present, err := t.Dir.List()
	if err != nil {
		return nil, err
	}
	names := t.names()
	for _, name := range names {
		if slices.Contains(present, name) {
			if contents, err := t.read(name); contents != nil || err != nil {
				return contents, err
			}
		}
	}
	if slices.Contains(present, names[1]) { // the first was whole when this one was made
		return nil, fmt.Errorf("%s and its twin are both damaged", t.Dir.Path(names[0]))
	}
	return nil, nil
}

// Load is Read for whoever will Save. It makes both copies whole and durable, which a crash may not have left them.
func (t Twin) Load() ([]byte, error) {
	contents, err := t.Read()
	if contents != nil {
		err = t.Save(contents)
	}
	if err != nil {
		return nil, err
	}
	return contents, t.Dir.Sync()
}

// read returns nil if the copy is damaged.
func (t Twin) read(name string) (contents []byte, err error) {
	file, err := t.Dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil || size <= twinHeaderBytes {
		return nil, err
	}
	mapping, err := file.Map(int(size), false)
	if err != nil {
		return nil, err
	}
	data := mapping.Bytes()
	Try(data, func() {
		length, sum, rest := int(binary.LittleEndian.Uint32(data)), binary.LittleEndian.Uint32(data[4:]), data[twinHeaderBytes:]
		if 0 < length && length <= len(rest) && crc32.ChecksumIEEE(rest[:length]) == sum {
			contents = bytes.Clone(rest[:length])
		}
	})
	return contents, mapping.Close()
}

// Remove is durable when it returns.
func (t Twin) Remove() error {
	names := t.names()
	for _, name := range slices.Backward(names[:]) {
		if err := errors.Join(RemoveIfPresent(t.Dir, name), t.Dir.Sync()); err != nil {
			return err
		}
	}
	return nil
}
