package mqtt

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/topic"
	"github.com/leveretmq/leveret/proto"
)

// A message is stored with the AMQP properties that RabbitMQ would give it. What those cannot say is
// in its extra: its flags as in a PUBLISH, the sized name of its publisher's session, and the
// properties that are forwarded. Most messages need none.

const (
	// topicHeader has a topic that is too long to be a routing key.
	topicHeader = "x-mqtt-topic"

	// maxSeconds is the longest time that the broker counts: ten years.
	maxSeconds = 10 * 365 * 24 * 3600
	// maxHeadersBytes leaves room in a frame for the other properties, and for a long topic.
	maxHeadersBytes = message.MaxPropertiesBytes - topic.MaxBytes - 2048
)

// incoming is a message as a client sends it.
type incoming struct {
	topic, payload []byte
	properties     properties
	qos            byte
	retain         bool
}

// scratch is the memory that one call of Receive works in.
type scratch struct {
	staged  []byte // what publications point to until the turn ends
	extra   []byte
	headers proto.Table
}

var plainProperties = [...][]byte{
	(&proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: 1}).Append(nil),
	(&proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: message.PersistentMode}).Append(nil),
}

// fill converts a message. publisher is "" unless its own subscriptions must know it.
func (w *scratch) fill(p *broker.TopicPublication, in *incoming, publisher string) {
	p.Topic, p.Body, p.Retain, p.Properties = in.topic, in.payload, in.retain, plainProperties[min(in.qos, 1)]
	if len(in.properties) > 0 || len(in.topic) > message.MaxKeyBytes {
		start := len(w.staged)
		fields := w.fields(in)
		w.staged = fields.Append(w.staged)
		p.Properties = w.staged[start:]
	}
	if len(in.properties) > 0 || in.qos == 2 || in.retain || publisher != "" {
		w.extra = appendSized(append(w.extra[:0], in.qos<<1|flag(in.retain, retainFlag)), publisher)
		for property := range in.properties.all() {
			if property.in(forwarded) {
				w.extra = append(w.extra, property.encoded...)
			}
		}
		p.Extra = w.extra
	}
}

func flag(on bool, bit byte) byte {
	if on {
		return bit
	}
	return 0
}

func (w *scratch) fields(in *incoming) proto.PropertyFields {
	f := proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: 1 + min(in.qos, 1)}
	w.headers = w.headers[:0]
	var headers []property
	for p := range in.properties.all() {
		switch short := len(p.data) <= math.MaxUint8; {
		case p.id == contentType && short:
			f.Flags, f.ContentType = f.Flags|proto.FlagContentType, p.data
		case p.id == correlationData && short && validText(p.data):
			f.Flags, f.CorrelationID = f.Flags|proto.FlagCorrelationID, p.data
		case p.id == correlationData:
			headers = slices.Insert(headers, 0, property{name: []byte(message.CorrelationHeader), data: p.data})
		case p.id == responseTopic:
			headers = slices.Insert(headers, 0, property{name: []byte(message.ReplyTopicHeader), data: topic.AppendKey(nil, p.data)})
		case p.id == messageExpiry:
			f.Flags, f.Expiration = f.Flags|proto.FlagExpiration, strconv.AppendInt(nil, 1000*int64(min(p.number, maxSeconds)), 10)
			f.Flags, f.Timestamp = f.Flags|proto.FlagTimestamp, uint64(time.Now().Unix())
		case p.id == userProperty && len(p.name) <= math.MaxUint8 && !slices.Contains(reservedHeaders, string(p.name)):
			headers = append(headers, p)
		}
	}
	// A table has each name once, and RabbitMQ keeps the first.
	slices.SortStableFunc(headers, func(a, b property) int { return slices.Compare(a.name, b.name) })
	for _, p := range slices.CompactFunc(headers, func(a, b property) bool { return slices.Equal(a.name, b.name) }) {
		w.addHeader(string(p.name), p.data)
	}
	if len(in.topic) > message.MaxKeyBytes {
		w.headers = w.headers.Append(topicHeader, proto.Value{Kind: proto.KindString, Data: in.topic})
	}
	if f.Headers = w.headers; len(f.Headers) > 0 {
		f.Flags |= proto.FlagHeaders
	}
	return f
}

var reservedHeaders = []string{"CC", "BCC", message.OriginHeader, topicHeader}

// addHeader leaves out what an AMQP frame has no room for. MQTT's subscribers get that from the extra.
func (w *scratch) addHeader(name string, text []byte) {
	if len(w.headers)+len(name)+len(text) <= maxHeadersBytes {
		w.headers = w.headers.Append(name, proto.Value{Kind: proto.KindString, Data: text})
	}
}

// origin is how a stored message was published.
type origin struct {
	qos        byte
	retain     bool
	publisher  []byte
	properties properties
	converted  bool // it has no extra, so its properties are to be made from AMQP's
}

func originOf(m *message.Message) origin {
	if r := (reader{rest: message.Extra(m)}); len(r.rest) > 0 {
		flags := r.byte()
		return origin{qos: flags >> 1, retain: flags&retainFlag != 0, publisher: r.binary(), properties: r.rest}
	}
	p := message.Properties(m)
	return origin{qos: flag(p.DeliveryMode() == message.PersistentMode, 1), converted: true}
}

// appendConverted appends the properties that RabbitMQ gives a message from AMQP.
func appendConverted(dst []byte, m *message.Message) []byte {
	p := message.Properties(m)
	if string(p.Type()) == message.EncodedType {
		dst = appendSized(append(dst, contentType), "message/vnd.rabbitmq.amqp")
	} else if p.Has(proto.FlagContentType) && validText(p.ContentType()) {
		dst = appendSized(append(dst, contentType), p.ContentType())
	}
	correlation, replyKey := p.CorrelationID(), keyInAddress(p.ReplyTo())
	for name, value := range p.Headers().All() {
		switch text := headerText(value); {
		case string(name) == message.ReplyTopicHeader:
			replyKey = text
		case string(name) == message.CorrelationHeader && !p.Has(proto.FlagCorrelationID) && len(value.Data) <= maxTextBytes:
			if correlation = text; value.Kind == proto.KindBytes {
				correlation = value.Data
			}
		case text != nil && string(name) != topicHeader && validText(name) && validText(text):
			dst = appendSized(appendSized(append(dst, userProperty), name), text)
		}
	}
	if name := topic.AppendName(nil, replyKey); topic.Valid(name) {
		dst = appendSized(append(dst, responseTopic), name)
	}
	if len(correlation) > 0 {
		dst = appendSized(append(dst, correlationData), correlation)
	}
	return dst
}

// keyInAddress returns the routing key in AMQP 1.0's address of a topic, or nil for any other address.
func keyInAddress(address []byte) []byte {
	escaped, isTopic := bytes.CutPrefix(address, []byte(message.TopicAddress))
	if !isTopic {
		return nil
	}
	key, _ := url.PathUnescape(string(escaped))
	return []byte(key)
}

// headerText returns nil for a value that a user property cannot stand for.
func headerText(v proto.Value) []byte {
	switch v.Kind {
	case proto.KindString:
		return v.Data
	case proto.KindTable, proto.KindArray, proto.KindBytes:
		return nil
	case proto.KindVoid:
		return []byte{}
	default:
		return []byte(field.Format(v))
	}
}

// appendExpiry appends what is left of a message's time to live, rounded up.
func appendExpiry(dst []byte, m *message.Message, now int64) []byte {
	if !m.HasTTL {
		return dst
	}
	left := min(max(m.Time+m.TTL-now, 0), m.TTL)
	return binary.BigEndian.AppendUint32(append(dst, messageExpiry), uint32((left+999)/1000))
}
