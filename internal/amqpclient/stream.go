package amqpclient

import "github.com/leveretmq/leveret/proto"

// StreamOffset is both a consumer's argument and the header that a stream adds to each delivery.
const StreamOffset = "x-stream-offset"

// Offset returns where a delivery stands in its stream, if it is from one.
func Offset(properties *proto.Properties) (offset int64, fromStream bool) {
	header, _ := properties.Headers().Get(StreamOffset)
	return header.Int()
}
