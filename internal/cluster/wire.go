package cluster

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A frame is a 32-bit length and that many bytes. One that holds a message has a byte of flags, and
// then sized parts: Raft's protobuf, and the stretch of the log for each of its entries.
const (
	lengthBytes   = 4
	maxHelloBytes = 1 << 20
	maxFrameBytes = 1<<31 - 1
	maxKeptBytes  = 8 << 20

	flagDiskLow = 1
	flagDamaged = 2
)

var (
	le           = binary.LittleEndian
	errMalformed = errors.New("a frame is malformed")
)

type frames struct {
	net.Conn
	in  *bufio.Reader
	buf []byte // of the last frame that was read or begun
}

func newFrames(conn net.Conn) frames { return frames{Conn: conn, in: bufio.NewReaderSize(conn, 1024)} }

// Read goes on after the last frame.
func (f *frames) Read(p []byte) (int, error) { return f.in.Read(p) }

func (f *frames) begin() []byte {
	if cap(f.buf) > maxKeptBytes {
		f.buf = nil
	}
	return append(f.buf[:0], 0, 0, 0, 0)
}

// end sends a frame that begin started, in one write.
func (f *frames) end(frame []byte) error {
	f.buf = frame
	le.PutUint32(frame, uint32(len(frame)-lengthBytes))
	_, err := f.Write(frame)
	return err
}

// next returns a frame's payload, which is valid until the next call.
func (f *frames) next(limit int) ([]byte, error) {
	f.buf = f.begin()
	if _, err := io.ReadFull(f.in, f.buf); err != nil {
		return nil, err
	}
	length := int(le.Uint32(f.buf))
	if length > limit {
		return nil, fmt.Errorf("a frame has %d bytes, and the limit is %d", length, limit)
	}
	f.buf = slices.Grow(f.buf[:0], length)[:length]
	_, err := io.ReadFull(f.in, f.buf)
	return f.buf, err
}

func (f *frames) writeJSON(h *hello) error {
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return f.end(append(f.begin(), data...))
}

func (f *frames) readJSON(h *hello) error {
	data, err := f.next(maxHelloBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, h)
}

// appendPart appends what add does, with its length before it.
func appendPart(frame []byte, add func([]byte) ([]byte, error)) ([]byte, error) {
	start := len(frame) + lengthBytes
	frame, err := add(append(frame, 0, 0, 0, 0))
	if err == nil {
		le.PutUint32(frame[start-lengthBytes:], uint32(len(frame)-start))
	}
	return frame, err
}

// beginMessage starts a frame, to which the caller adds a part for each entry.
func (f *frames) beginMessage(flags byte, m *raftpb.Message) ([]byte, error) {
	return appendPart(append(f.begin(), flags), func(dst []byte) ([]byte, error) { return proto.MarshalOptions{}.MarshalAppend(dst, m) })
}

// readMessage gives each entry its stretch as data, which is valid until the next frame.
func (f *frames) readMessage() (m *raftpb.Message, flags byte, err error) {
	rest, err := f.next(maxFrameBytes)
	if err != nil || len(rest) == 0 {
		return nil, 0, cmp.Or(err, errMalformed)
	}
	flags, rest = rest[0], rest[1:]
	part := func() (data []byte) {
		if len(rest) < lengthBytes || int(le.Uint32(rest)) > len(rest)-lengthBytes {
			err = errMalformed
			return nil
		}
		end := lengthBytes + int(le.Uint32(rest))
		data, rest = rest[lengthBytes:end], rest[end:]
		return data
	}
	m = new(raftpb.Message)
	if err := proto.Unmarshal(part(), m); err != nil {
		return nil, 0, err
	}
	for _, e := range m.GetEntries() {
		e.Data = part()
	}
	return m, flags, err
}
