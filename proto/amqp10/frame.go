package amqp10

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// What each side sends first: one header to log in, and the other after that.
const (
	SASLProtocolHeader = "AMQP\x03\x01\x00\x00"
	ProtocolHeader     = "AMQP\x00\x01\x00\x00"
)

const (
	// FrameHeaderBytes is the size of a frame with no body.
	FrameHeaderBytes = 8
	// MinFrameBytes is the lowest limit that a peer may put on the size of frames.
	MinFrameBytes = 512
	// EmptyFrame keeps an idle connection alive.
	EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// FrameType says which layer a frame belongs to.
type FrameType uint8

// The types of frame.
const (
	FrameAMQP FrameType = iota
	FrameSASL
)

// ErrFraming is wrapped by the errors after which no further frame can be found.
var ErrFraming = errors.New("bad frame")

// Frame is one frame, in place.
type Frame struct {
	// Body is a performative and, after a transfer, its payload. It is empty in a heartbeat.
	Body    []byte
	Channel uint16
	Type    FrameType
}

// ReadFrame returns the first frame of data and its size, which is 0 until all of it is there.
func ReadFrame(data []byte, maxBytes int) (f Frame, size int, err error) {
	if len(data) < FrameHeaderBytes {
		return f, 0, nil
	}
	declared, offset := uint64(binary.BigEndian.Uint32(data)), 4*int(data[4])
	switch {
	case declared > uint64(maxBytes):
		return f, 0, fmt.Errorf("%w: frame size (%d bytes) > maximum frame size (%d bytes)", ErrFraming, declared, maxBytes)
	case offset < FrameHeaderBytes || uint64(offset) > declared:
		return f, 0, fmt.Errorf("%w: its body starts at byte %d of %d", ErrFraming, offset, declared)
	case int(declared) > len(data):
		return f, 0, nil
	}
	return Frame{data[offset:declared], binary.BigEndian.Uint16(data[6:]), FrameType(data[5])}, int(declared), nil
}

// openFrame is a frame whose performative's fields are being appended.
type openFrame struct {
	start  int
	fields Collection
}

func startFrame(dst []byte, channel uint16, d Descriptor) ([]byte, openFrame) {
	layer, start := FrameAMQP, len(dst)
	if d >= SASLMechanisms {
		layer = FrameSASL
	}
	dst = append(dst, 0, 0, 0, 0, FrameHeaderBytes/4, byte(layer), byte(channel>>8), byte(channel))
	dst, fields := OpenDescribedList(dst, d)
	return dst, openFrame{start, fields}
}

func (f openFrame) end(dst []byte) []byte { return f.sized(f.fields.CloseFields(dst)) }

func (f openFrame) sized(dst []byte) []byte {
	binary.BigEndian.PutUint32(dst[f.start:], uint32(len(dst)-f.start))
	return dst
}

// The outcomes of a login.
const (
	SASLOK      = 0
	SASLRefused = 1
)

// AppendSASLMechanisms appends the frame that offers ways to log in.
func AppendSASLMechanisms(dst []byte, mechanisms ...string) []byte {
	dst, f := startFrame(dst, 0, SASLMechanisms)
	return f.end(AppendSymbols(dst, mechanisms...))
}

// AppendSASLInit appends the frame that picks one.
func AppendSASLInit(dst []byte, mechanism, response string) []byte {
	dst, f := startFrame(dst, 0, SASLInit)
	return f.end(AppendBinary(AppendSymbol(dst, mechanism), response))
}

// AppendSASLChallenge appends the frame that asks for the response that a client has left out.
func AppendSASLChallenge(dst []byte) []byte {
	dst, f := startFrame(dst, 0, SASLChallenge)
	return f.end(AppendBinary(dst, ""))
}

// AppendSASLOutcome appends the frame that ends a login.
func AppendSASLOutcome(dst []byte, code uint8) []byte {
	dst, f := startFrame(dst, 0, SASLOutcome)
	return f.end(AppendUbyte(dst, code))
}
