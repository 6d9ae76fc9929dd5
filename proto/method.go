package proto

import (
	"encoding/binary"
	"fmt"
)

// Method is any AMQP method.
type Method interface {
	// ID returns the method's class and number.
	ID() MethodID
	// Parse sets every field from the arguments that SplitMethod returned.
	// Missing bytes, extra bytes and invalid tables are errors.
	Parse(args []byte) error
	// Append appends the method as a whole frame, cutting short strings to 255 bytes.
	Append(dst []byte, channel uint16) []byte
}

// MethodID identifies a method as class<<16 | method.
type MethodID uint32

// Class returns the number of the method's class.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the number of the method within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// Known reports whether this package has a type for the method.
func (id MethodID) Known() bool { return id.name() != "" }

// String returns RabbitMQ's name for the method, such as "queue.declare_ok",
// or its two numbers if it is unknown.
func (id MethodID) String() string {
	if name := id.name(); name != "" {
		return name
	}
	return fmt.Sprintf("unknown(%d,%d)", id.Class(), id.Method())
}

// SplitMethod splits a method frame's payload; ok is false if it is too short to hold an id.
func SplitMethod(payload []byte) (id MethodID, args []byte, ok bool) {
	if len(payload) < 4 {
		return 0, nil, false
	}
	return MethodID(binary.BigEndian.Uint32(payload)), payload[4:], true
}

// beginMethod starts a method frame, for endFrame to close.
func beginMethod(dst []byte, channel uint16, id MethodID) []byte {
	return append(dst, byte(FrameMethod), byte(channel>>8), byte(channel), 0, 0, 0, 0,
		byte(id>>24), byte(id>>16), byte(id>>8), byte(id))
}
