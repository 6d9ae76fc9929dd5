package proto

import (
	"encoding/binary"
	"fmt"
)

const (
	// Header is what a client sends first on a new connection.
	Header = "AMQP\x00\x00\x09\x01"
	// FrameOverhead is the number of bytes in a frame besides its payload.
	FrameOverhead = frameStartBytes + 1
	// MinFrameBytes is the frame size that every peer must accept.
	MinFrameBytes = 4096

	frameStartBytes = 7 // type, channel, payload size
	frameEnd        = 0xCE
)

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frame types of AMQP 0-9-1.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// Frame is one frame. Payload aliases the buffer it was parsed from.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// FrameTooLargeError reports a frame that announces more than the agreed size.
type FrameTooLargeError struct {
	Type            FrameType
	PayloadBytes    int
	MaxPayloadBytes int
}

func (e *FrameTooLargeError) Error() string {
	return fmt.Sprintf("frame of type %d has a payload of %d bytes, above the limit of %d",
		e.Type, e.PayloadBytes, e.MaxPayloadBytes)
}

// FrameEndError reports a frame whose last byte is not the end marker.
type FrameEndError struct {
	Marker byte
}

func (e *FrameEndError) Error() string {
	return fmt.Sprintf("frame ends with byte %d instead of %d", e.Marker, frameEnd)
}

// ParseFrame parses the frame at the start of buf and returns its size on the
// wire. A size of 0 with no error means that buf does not hold all of it yet.
//
// A frame above maxFrameBytes, which includes FrameOverhead, is refused as soon
// as its size is known. With an error, f.Type and f.Channel are set. Frames of
// an unknown type are returned like any other.
func ParseFrame(buf []byte, maxFrameBytes int) (f Frame, size int, err error) {
	if len(buf) < frameStartBytes {
		return Frame{}, 0, nil
	}
	f.Type, f.Channel = FrameType(buf[0]), binary.BigEndian.Uint16(buf[1:3])
	payloadBytes := int64(binary.BigEndian.Uint32(buf[3:7]))
	if payloadBytes+FrameOverhead > int64(maxFrameBytes) {
		return f, 0, &FrameTooLargeError{f.Type, int(payloadBytes), maxFrameBytes - FrameOverhead}
	}
	end := frameStartBytes + int(payloadBytes)
	if end >= len(buf) {
		return Frame{}, 0, nil
	}
	if buf[end] != frameEnd {
		return f, 0, &FrameEndError{buf[end]}
	}
	f.Payload = buf[frameStartBytes:end:end]
	return f, end + 1, nil
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(beginFrame(dst, FrameHeartbeat, 0, 0), frameEnd)
}

func beginFrame(dst []byte, t FrameType, channel uint16, payloadBytes int) []byte {
	return append(dst, byte(t), byte(channel>>8), byte(channel),
		byte(payloadBytes>>24), byte(payloadBytes>>16), byte(payloadBytes>>8), byte(payloadBytes))
}

// endFrame closes the frame begun at dst[start] and fills in its size.
func endFrame(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start+3:], uint32(len(dst)-start-frameStartBytes))
	return append(dst, frameEnd)
}
