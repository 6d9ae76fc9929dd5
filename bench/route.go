package bench

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"

	"github.com/leveretmq/leveret/proto"
)

// route is a message encoded as far as it is known beforehand.
type route struct {
	head     []byte // the method and header frames, and the start of the body frame if one is enough
	tail     []byte // the end of that body frame
	split    []byte // instead, the properties of a body that needs several frames
	idAt     int    // where the routing key's random id goes, or -1
	keyAt    int    // where the deduplication key goes, or -1
	stampAt  int
	lane     int // the queue that the message reaches, or 0 if it reaches them all
	priority int
	link     int // over AMQP 1.0
}

// keyPlaceholder marks the deduplication key. A message's stamp is its key.
var keyPlaceholder = bytes.Repeat([]byte{0xfe}, stampBytes)

// destination is what tells one route from another.
type destination struct {
	exchange, key string
	headers       proto.Table
	replyTo       string
	lane          int
}

// routesTo returns a route for each priority.
func (r *round) routesTo(d destination, frameBytes int) []route {
	routes := make([]route, r.workload.priorityLevels())
	for priority := range routes {
		if r.topology.broker.AMQP10 {
			routes[priority] = r.newAMQP10Route(d, priority)
		} else {
			routes[priority] = r.newRoute(d, priority, frameBytes)
		}
	}
	return routes
}

func (r *round) newRoute(d destination, priority, frameBytes int) route {
	placeholder := bytes.Repeat([]byte{0xff}, stampBytes)
	properties := r.properties(d, priority, placeholder)
	publish := proto.BasicPublish{Exchange: []byte(d.exchange), RoutingKey: []byte(d.key)}
	rt := route{head: publish.Append(nil, channel), lane: d.lane, priority: priority}
	rt.idAt = bytes.Index(rt.head, []byte(idPlaceholder))

	// The offsets come from a sample: a whole message, or its first body frame.
	sampleBytes := min(r.bodies.bodyBytes, frameBytes-proto.FrameOverhead)
	sample := proto.AppendContent(rt.head, channel, properties, r.bodies.pool[:sampleBytes], frameBytes)
	rt.keyAt = bytes.Index(sample, keyPlaceholder)
	bodyEnd := len(sample) - min(sampleBytes, 1)
	rt.stampAt = bodyEnd - sampleBytes
	if sampleBytes < r.bodies.bodyBytes {
		rt.split = properties
		return rt
	}
	rt.head, rt.tail = bytes.Clone(sample[:rt.stampAt]), bytes.Clone(sample[bodyEnd:])
	if r.bodies.stampInHeader() {
		rt.stampAt = bytes.Index(rt.head, placeholder)
	}
	return rt
}

func (r *round) properties(d destination, priority int, stampPlaceholder []byte) []byte {
	w := r.workload
	fields := proto.PropertyFields{DeliveryMode: 2, Priority: uint8(priority), ReplyTo: []byte(d.replyTo), Headers: bytes.Clone(d.headers)}
	if r.bodies.stampInHeader() {
		fields.Headers = fields.Headers.Append(stampHeader, proto.Bytes(stampPlaceholder))
	}
	if w.Deduplicate {
		fields.Headers = fields.Headers.Append("x-deduplication-header", proto.Bytes(keyPlaceholder))
	}
	if w.DelayMillis > 0 {
		fields.Headers = fields.Headers.Append("x-delay", proto.Int64(int64(w.DelayMillis)))
	}
	for i := range w.Headers {
		fields.Headers = fields.Headers.Append("header-"+strconv.Itoa(i), proto.String("value-"+strconv.Itoa(i)))
	}
	for flag, present := range map[proto.PropertyFlag]bool{
		proto.FlagHeaders:      len(fields.Headers) > 0,
		proto.FlagDeliveryMode: w.Persistent,
		proto.FlagPriority:     w.Priorities > 0,
		proto.FlagReplyTo:      d.replyTo != "",
	} {
		if present {
			fields.Flags |= flag
		}
	}
	return fields.Append(nil)
}

// append appends the message that s identifies.
func (rt *route) append(dst []byte, b *bodies, s stamp, frameBytes int) []byte {
	var sealed [stampBytes]byte
	filler := b.seal(&sealed, s, rt.lane)
	start := len(dst)
	dst = append(dst, rt.head...)
	if rt.split != nil {
		dst = proto.AppendContent(dst, channel, rt.split, filler, frameBytes)
	} else if dst = append(dst, filler...); len(rt.tail) > 0 {
		dst = append(dst, rt.tail[0])
	}
	*(*[stampBytes]byte)(dst[start+rt.stampAt:]) = sealed
	if rt.keyAt >= 0 {
		*(*[stampBytes]byte)(dst[start+rt.keyAt:]) = sealed
	}
	if rt.idAt >= 0 {
		// Eight random letters from a to p.
		binary.LittleEndian.PutUint64(dst[start+rt.idAt:], rand.Uint64()&0x0f0f0f0f0f0f0f0f+0x6161616161616161)
	}
	return dst
}
