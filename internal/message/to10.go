package message

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

const (
	exchangeAnnotation = "x-exchange"
	keyAnnotation      = "x-routing-key"

	// ReplyTopicHeader has the routing key of an MQTT message's response topic.
	ReplyTopicHeader = "x-reply-to-topic"
	// TopicAddress is how AMQP 1.0's addresses of MQTT's topics begin.
	TopicAddress = "/exchanges/amq.topic/"
)

// Attempts is what a queue knows of a message's earlier deliveries.
type Attempts struct {
	Redelivered bool
	Failures    uint32
}

// outbound is a message of any protocol on its way to AMQP 1.0.
type outbound struct {
	*Message
	properties proto.Properties
	bare       bool
	fromMQTT   bool
}

func (o *outbound) read(m *Message) {
	o.Message, o.bare = m, isBare(m)
	o.fromMQTT = !o.bare && Extra(m) != nil
	_ = o.properties.Parse(m.Properties)
}

// AppendAMQP10 gives the sections that an AMQP 1.0 receiver gets: head, which it appends to dst, and then
// rest, which is not copied. One from another protocol is converted as RabbitMQ does.
func (e *Editor) AppendAMQP10(dst []byte, m *Message, earlier Attempts) (head, rest []byte) {
	if earlier == (Attempts{}) && !m.HasTTL && string(m.Notes) == string(bareNotes) {
		if header := plainHeader(m.Properties); header != nil {
			dst, section := openAnnotations(append(dst, header...), m)
			return section.Close(dst, routingItems), m.Body
		}
	}
	var o outbound
	o.read(m)
	history := ownHistory(m.Notes, o.properties.Headers())
	header := amqp10.Header{
		Durable:  o.properties.DeliveryMode() == PersistentMode,
		Priority: o.properties.Priority(), HasPriority: o.properties.Has(proto.FlagPriority),
		TTL: headerTTL(m.TTL), HasTTL: m.HasTTL && !o.fromMQTT,
		FirstAcquirer: earlier == Attempts{} && len(history) == 0, DeliveryCount: earlier.Failures,
	}
	dst = e.appendAnnotations(header.Append(dst), &o, history)
	if o.bare {
		return dst, m.Body
	}
	dst = e.appendApplicationProperties(appendProperties(dst, &o), &o)
	if string(o.properties.Type()) == EncodedType && isBodySections(m.Body) {
		return dst, m.Body
	}
	return amqp10.AppendDataStart(dst, len(m.Body)), m.Body
}

var (
	durableHeader   = (&amqp10.Header{Durable: true, FirstAcquirer: true}).Append(nil)
	transientHeader = (&amqp10.Header{FirstAcquirer: true}).Append(nil)
)

// plainHeader returns the header of a first delivery whose properties say at most that it is durable, as most do, and otherwise nil.
func plainHeader(properties []byte) []byte {
	switch string(properties) {
	case "\x10\x00\x02":
		return durableHeader
	case "\x00\x00":
		return transientHeader
	}
	return nil
}

// routingItems is how many keys and values openAnnotations appends.
const routingItems = 4

// openAnnotations begins that section with where the message was published to.
func openAnnotations(dst []byte, m *Message) ([]byte, amqp10.Collection) {
	dst, section := amqp10.OpenMap(amqp10.AppendDescriptor(dst, amqp10.SectionMessageAnnotations))
	dst = amqp10.AppendString(amqp10.AppendSymbol(dst, exchangeAnnotation), m.Exchange)
	return amqp10.AppendString(amqp10.AppendSymbol(dst, keyAnnotation), m.RoutingKey), section
}

// PropertiesIn10 returns the properties and application-properties sections that AppendAMQP10 would give. They are valid until the next edit.
func (e *Editor) PropertiesIn10(m *Message) (properties, application []byte) {
	var o outbound
	if o.read(m); o.bare {
		sections := sectionsOf(m)
		return sections.Properties, sections.ApplicationProperties
	}
	e.encoded = appendProperties(e.encoded[:0], &o)
	split := len(e.encoded)
	e.encoded = e.appendApplicationProperties(e.encoded, &o)
	return e.encoded[:split], e.encoded[split:]
}

func headerTTL(millis int64) uint32 { return uint32(min(millis, math.MaxUint32)) }

func isBodySections(body []byte) bool {
	var sections amqp10.Sections
	return sections.Split(body) == nil && len(sections.Body) > 0 && len(sections.Body)+len(sections.Footer) == len(body)
}

// appendAnnotations writes what the broker knows, then the headers that begin with x-, then the message's own annotations.
func (e *Editor) appendAnnotations(dst []byte, o *outbound, history proto.Array) []byte {
	dst, section := openAnnotations(dst, o.Message)
	items := routingItems
	own := annotationsOf(o.Message)
	if own.IsNull() && len(history) == 0 && !o.properties.Has(proto.FlagHeaders|proto.FlagType) {
		return section.Close(dst, items)
	}
	e.names.reset()
	e.names.add([]byte(exchangeAnnotation))
	e.names.add([]byte(keyAnnotation))
	isNew := func(name []byte) bool {
		if !e.names.add(name) {
			return false
		}
		dst, items = amqp10.AppendSymbol(dst, name), items+2
		return true
	}
	if len(history) > 0 && isNew([]byte(deathsAnnotation)) {
		dst = appendDeaths(dst, history, note(o.Message, noteDeathTimes))
		e.names.add([]byte(noteDeaths))
	}
	if o.properties.Has(proto.FlagType) && isNew([]byte(typeAnnotation)) {
		dst = appendText(dst, o.properties.Type())
	}
	for name, value := range o.properties.Headers().All() {
		if string(name) == noteCC && value.Kind == proto.KindArray {
			name = []byte(ccAnnotation)
		}
		if o.fromMQTT && (string(name) == ReplyTopicHeader || string(name) == CorrelationHeader || !isASCII(name)) {
			continue
		}
		if isExtension(name) && isNew(name) {
			dst = o.appendValue(dst, value)
		}
	}
	dst, more := e.names.appendNew(dst, own)
	return section.Close(dst, items+more)
}

// appendValue appends a header's value. MQTT's are text, however long they are.
func (o *outbound) appendValue(dst []byte, v proto.Value) []byte {
	if o.fromMQTT && v.Kind == proto.KindString {
		return appendText(dst, v.Data)
	}
	return AppendAMQP10Value(dst, v)
}

// appendText appends a string, or a binary if it is not UTF-8: some receivers cannot get past such a string.
func appendText(dst, text []byte) []byte {
	if utf8.Valid(text) {
		return amqp10.AppendString(dst, text)
	}
	return amqp10.AppendBinary(dst, text)
}

// isASCII reports whether text may be a symbol.
func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}

// appendDeaths appends x-opt-deaths, an array of maps.
func appendDeaths(dst []byte, history proto.Array, times deathTimes) []byte {
	dst, array := amqp10.OpenArray(dst, amqp10.CodeMap32)
	deaths := 0
	for entry := range history.All() {
		dst = appendDeath(dst, entry.Data, times.of(deaths, entry.Data))
		deaths++
	}
	return array.Close(dst, deaths)
}

// appendDeath appends a map as an array holds it: with a size and a count of 32 bits, and no format code.
func appendDeath(dst []byte, entry proto.Table, at span) []byte {
	start, items := len(dst), 0
	dst = binary.BigEndian.AppendUint64(dst, 0)
	key := func(name string) []byte {
		items += 2
		return amqp10.AppendSymbol(dst, name)
	}
	if text := field.Get(entry, "original-expiration").Data; len(text) > 0 {
		millis, _ := strconv.ParseInt(string(text), 10, 64)
		dst = amqp10.AppendUint(key("ttl"), headerTTL(millis))
	}
	dst = amqp10.AppendString(key("queue"), field.Get(entry, "queue").Data)
	dst = amqp10.AppendSymbol(key("reason"), field.Get(entry, "reason").Data)
	dst = amqp10.AppendUlong(key("count"), uint64(field.Int(entry, "count")))
	dst = amqp10.AppendTimestamp(key("first-time"), at.first)
	dst = amqp10.AppendTimestamp(key("last-time"), at.last)
	dst = amqp10.AppendString(key("exchange"), field.Get(entry, "exchange").Data)

	dst, array := amqp10.OpenArray(key("routing-keys"), amqp10.CodeString32)
	keys, _ := field.Get(entry, "routing-keys").Array()
	count := 0
	for key := range keys.All() {
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(key.Data))), key.Data...)
		count++
	}
	dst = array.Close(dst, count)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(items))
	return dst
}

const convertedProperties = proto.FlagMessageID | proto.FlagUserID | proto.FlagReplyTo | proto.FlagCorrelationID |
	proto.FlagContentType | proto.FlagContentEncoding | proto.FlagTimestamp | proto.FlagAppID

// appendProperties appends the properties section, unless it would be empty.
func appendProperties(dst []byte, o *outbound) []byte {
	p := &o.properties
	if !p.Has(convertedProperties) && !o.fromMQTT {
		return dst
	}
	start := len(dst)
	dst, section := amqp10.OpenDescribedList(dst, amqp10.SectionProperties)
	text := func(flag proto.PropertyFlag, appendValue func(dst, text []byte) []byte, text []byte) {
		if p.Has(flag) {
			dst = appendValue(dst, text)
		} else {
			dst = amqp10.AppendNull(dst)
		}
	}
	text(proto.FlagMessageID, appendID, p.MessageID())
	text(proto.FlagUserID, amqp10.AppendBinary, p.UserID())
	dst = amqp10.AppendNull(amqp10.AppendNull(dst)) // to and subject
	if o.fromMQTT {
		dst = appendMQTTReply(dst, p)
	} else {
		text(proto.FlagReplyTo, appendQueueAddress, p.ReplyTo())
		text(proto.FlagCorrelationID, appendID, p.CorrelationID())
	}
	if o.fromMQTT && !isASCII(p.ContentType()) {
		dst = amqp10.AppendNull(dst)
	} else {
		text(proto.FlagContentType, amqp10.AppendSymbol, p.ContentType())
	}
	text(proto.FlagContentEncoding, amqp10.AppendSymbol, p.ContentEncoding())
	dst = amqp10.AppendNull(dst)                   // absolute-expiry-time
	if p.Has(proto.FlagTimestamp) && !o.fromMQTT { // the broker has added that one
		dst = amqp10.AppendTimestamp(dst, int64(p.Timestamp())*1000)
	} else {
		dst = amqp10.AppendNull(dst)
	}
	text(proto.FlagAppID, appendText, p.AppID())
	if dst = section.CloseFields(dst); amqp10.Section(dst[start:]).Code == amqp10.CodeList0 {
		return dst[:start]
	}
	return dst
}

// appendMQTTReply appends reply-to and correlation-id, from a response topic and correlation data.
func appendMQTTReply(dst []byte, p *proto.Properties) []byte {
	if key, found := p.Headers().Get(ReplyTopicHeader); found {
		dst = appendAddress(dst, TopicAddress, key.Data)
	} else {
		dst = amqp10.AppendNull(dst)
	}
	data := p.CorrelationID()
	if !p.Has(proto.FlagCorrelationID) {
		header, found := p.Headers().Get(CorrelationHeader)
		if !found {
			return amqp10.AppendNull(dst)
		}
		data = header.Data
	}
	if dst, ok := appendUUID(dst, data); ok {
		return dst
	}
	return amqp10.AppendBinary(dst, data)
}

func appendID(dst, id []byte) []byte {
	if dst, ok := appendUUID(dst, id); ok {
		return dst
	}
	return appendText(dst, id)
}

func appendQueueAddress(dst, queue []byte) []byte { return appendAddress(dst, queueAddress, queue) }

// appendAddress appends a string of a prefix and a name, in which all but the unreserved characters of a URI are escaped.
func appendAddress(dst []byte, prefix string, name []byte) []byte {
	const digits = "0123456789ABCDEF"
	var room [256]byte
	address := append(room[:0], prefix...)
	for _, c := range name {
		if letter := c | 0x20; letter >= 'a' && letter <= 'z' || c >= '0' && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~' {
			address = append(address, c)
		} else {
			address = append(address, '%', digits[c>>4], digits[c&15])
		}
	}
	return amqp10.AppendString(dst, address)
}

// appendApplicationProperties appends the headers that do not begin with x-, but for tables and arrays, unless there are none.
func (e *Editor) appendApplicationProperties(dst []byte, o *outbound) []byte {
	start, items := len(dst), 0
	dst, section := amqp10.OpenMap(amqp10.AppendDescriptor(dst, amqp10.SectionApplicationProperties))
	e.names.reset()
	for name, value := range o.properties.Headers().All() {
		if value.Kind != proto.KindArray && value.Kind != proto.KindTable && !isExtension(name) && e.names.add(name) {
			dst = o.appendValue(amqp10.AppendString(dst, name), value)
			items += 2
		}
	}
	if items == 0 {
		return dst[:start]
	}
	return section.Close(dst, items)
}
