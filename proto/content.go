package proto

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ClassBasic is the only class whose methods carry content.
const ClassBasic = 60

const (
	contentHeaderBytes = 12 // class, weight, body size
	propertyFlagBytes  = 2
)

var errShortContentHeader = errors.New("content header: too short for its class, body size and property flags")

// ParseContentHeader splits a header frame's payload. The properties, a flag
// word and the list after it, alias the payload; Properties.Parse checks them.
func ParseContentHeader(payload []byte) (classID uint16, bodyBytes uint64, properties []byte, err error) {
	if len(payload) < contentHeaderBytes+propertyFlagBytes {
		return 0, 0, nil, errShortContentHeader
	}
	return binary.BigEndian.Uint16(payload), binary.BigEndian.Uint64(payload[4:]), payload[contentHeaderBytes:], nil
}

// AppendContent appends a header frame and as many body frames as body needs,
// none if it is empty. The properties include their flag word; empty ones stand
// for a flag word of zero. The protocol cannot split a header, so only the body
// frames are held to maxFrameBytes, which must exceed FrameOverhead.
func AppendContent(dst []byte, channel uint16, properties, body []byte, maxFrameBytes int) []byte {
	if maxFrameBytes <= FrameOverhead {
		panic("proto: maxFrameBytes leaves no room for a body")
	}
	if len(properties) == 0 {
		properties = []byte{0, 0}
	}
	headerBytes := contentHeaderBytes + len(properties)
	dst = slices.Grow(dst, headerBytes+len(body)+2*FrameOverhead)
	dst = beginFrame(dst, FrameHeader, channel, headerBytes)
	dst = append(dst, 0, ClassBasic, 0, 0)
	dst = binary.BigEndian.AppendUint64(dst, uint64(len(body)))
	dst = append(append(dst, properties...), frameEnd)
	for len(body) > 0 {
		size := min(len(body), maxFrameBytes-FrameOverhead)
		dst = beginFrame(dst, FrameBody, channel, size)
		dst = append(append(dst, body[:size]...), frameEnd)
		body = body[size:]
	}
	return dst
}
