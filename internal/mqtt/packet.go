package mqtt

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// The first byte of each kind of packet. Only PUBLISH has flags that vary.
const (
	connect     = 0x10
	connack     = 0x20
	publish     = 0x30
	puback      = 0x40
	pubrec      = 0x50
	pubrel      = 0x62
	pubcomp     = 0x70
	subscribe   = 0x82
	suback      = 0x90
	unsubscribe = 0xA2
	unsuback    = 0xB0
	pingreq     = 0xC0
	pingresp    = 0xD0
	disconnect  = 0xE0

	dupFlag    = 0x08
	retainFlag = 0x01
)

// The protocol levels.
const (
	v31  = 3
	v311 = 4
	v5   = 5
)

const (
	maxVarintBytes = 4
	// maxPacketBytes is the most that a packet's length can say, and its header.
	maxPacketBytes = 1<<(7*maxVarintBytes) + maxVarintBytes
	// maxHeadBytes bounds a packet without its payload: a topic, properties, or a list of filters.
	maxHeadBytes = 192 << 10
)

// splitPacket returns the first packet in data. Its size is 0 if it has yet to arrive whole.
func splitPacket(data []byte, maxPayloadBytes int) (header byte, body []byte, size int, err error) {
	if len(data) < 2 {
		return 0, nil, 0, nil
	}
	length, n := binary.Uvarint(data[1:min(len(data), 1+maxVarintBytes)])
	limit := maxHeadBytes
	if data[0]&0xF0 == publish {
		limit += maxPayloadBytes
	}
	switch size = 1 + n + int(length); {
	case n == 0 && len(data) > maxVarintBytes:
		return 0, nil, 0, malformed("a packet's length takes more than %d bytes", maxVarintBytes)
	case size > limit:
		return 0, nil, 0, overLimit(packetTooLarge, "a packet has %d bytes, and the limit is %d", size, limit)
	case n == 0 || size > len(data):
		return 0, nil, 0, nil
	}
	return data[0], data[1+n : size], size, nil
}

// reader takes fields off the front of a packet. After the first fault it gives zeros.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

var errShort = malformed("a packet ends in the middle of a field")

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(errShort)
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

// number reads a big-endian integer of so many bytes.
func (r *reader) number(size int) (n uint32) {
	for _, b := range r.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (r *reader) byte() byte { return byte(r.number(1)) }

func (r *reader) packetID() uint16 {
	id := uint16(r.number(2))
	if id == 0 {
		r.fail(violation("a packet identifier is 0"))
	}
	return id
}

func (r *reader) varint() uint32 {
	value, n := binary.Uvarint(r.rest[:min(len(r.rest), maxVarintBytes)])
	if n <= 0 {
		r.fail(errShort)
		return 0
	}
	r.rest = r.rest[n:]
	return uint32(value)
}

func (r *reader) binary() []byte { return r.take(int(r.number(2))) }

func (r *reader) text() []byte {
	text := r.binary()
	if !validText(text) {
		r.fail(malformed("a string is not UTF-8, or has a null character"))
	}
	return text
}

const maxTextBytes = 1<<16 - 1

func validText(text []byte) bool {
	return len(text) <= maxTextBytes && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// end returns the first fault, which may be that bytes are left over.
func (r *reader) end() error {
	if len(r.rest) > 0 {
		return malformed("a packet has %d bytes too many", len(r.rest))
	}
	return r.err
}

func appendHeader(dst []byte, header byte, length int) []byte {
	return binary.AppendUvarint(append(dst, header), uint64(length))
}

func appendPacket(dst []byte, header byte, body []byte) []byte {
	return append(appendHeader(dst, header, len(body)), body...)
}

func appendSized[T string | []byte](dst []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(field))), field...)
}

// appendProperties puts their length before them.
func appendProperties(dst, properties []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(properties))), properties...)
}
