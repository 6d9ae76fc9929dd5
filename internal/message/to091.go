package message

import (
	"bytes"
	"math"
	"net/url"
	"strconv"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

const (
	// EncodedType is the type property of a message whose body is AMQP 1.0 sections and not plain bytes.
	EncodedType = "amqp-1.0"
	// CorrelationHeader has a correlation id that the property cannot hold.
	CorrelationHeader = "x-correlation-id"

	typeAnnotation   = "x-basic-type"
	deathsAnnotation = "x-opt-deaths"
	queueAddress     = "/queues/"

	// maxConvertedHeadersBytes leaves room in a frame for the other properties, and for a count and an offset.
	maxConvertedHeadersBytes = MaxPropertiesBytes - 4096
)

// To091 converts a message from AMQP 1.0 as RabbitMQ does, for a reader in any other protocol. The result is not for storing.
func (e *Editor) To091(m *Message) {
	if len(m.Notes) > 0 {
		e.convert(m, true)
	}
}

// PropertiesIn091 returns the properties that To091 would give a message.
func (e *Editor) PropertiesIn091(m *Message) []byte {
	converted := *m
	e.convert(&converted, false)
	return converted.Properties
}

func (e *Editor) convert(m *Message, withBody bool) {
	bare, annotations := isBare(m), annotationsOf(m)
	if !bare && annotations.IsNull() {
		return
	}
	f := fieldsOf(m)
	if bare && len(f.Headers) > maxConvertedHeadersBytes { // a long history leaves no room for the properties
		f.Headers = f.Headers.Without(noteDeaths)
	}
	e.names.reset()
	e.headers, e.overflowed = append(e.headers[:0], f.Headers...), false
	for name := range f.Headers.All() {
		e.names.add(name)
	}
	for key, value := range annotations.Pairs() {
		e.addAnnotation(key, value)
	}
	if bare {
		sections := sectionsOf(m)
		e.convertProperties(&f, sections.Properties)
		e.addApplicationProperties(amqp10.Section(sections.ApplicationProperties))
		if m.HasTTL {
			f.Flags, f.Expiration = f.Flags|proto.FlagExpiration, e.keepNumber(uint64(m.TTL))
		}
		if amqp10.Section(sections.Body).Descriptor() == amqp10.SectionData {
			setText(&f, proto.FlagType, &f.Type, annotations.Get(typeAnnotation))
			if withBody {
				m.Body = e.joinData(sections.Body)
			}
		} else {
			f.Flags, f.Type = f.Flags|proto.FlagType, encodedType
			m.Body = m.Body[len(sections.Properties)+len(sections.ApplicationProperties):]
		}
	}
	if f.Headers = e.headers; len(f.Headers) > 0 {
		f.Flags |= proto.FlagHeaders
	}
	start := len(e.arena)
	e.arena = f.Append(e.arena)
	m.Properties = e.since(start)
	e.notes = e.notes[:0].AppendExcept(m.Notes, noteBare, noteAnnotations)
	m.Notes = e.Keep(e.notes)
}

var encodedType = []byte(EncodedType)

// joinData returns what the data sections hold. One alone is not copied.
func (e *Editor) joinData(sections []byte) []byte {
	data, rest, _ := amqp10.Read(sections)
	if len(rest) == 0 {
		return data.Data
	}
	start := len(e.arena)
	for len(sections) > 0 {
		data, sections, _ = amqp10.Read(sections)
		e.arena = append(e.arena, data.Data...)
	}
	return e.since(start)
}

// addHeader adds a header if its name is new. From the first that a frame has no room for, they are left out.
func (e *Editor) addHeader(name []byte, v amqp10.Value) {
	if e.overflowed || string(name) == OriginHeader || !e.names.add(name) {
		return
	}
	start := len(e.headers)
	e.headers = appendEntry(e.headers, name, v, maxConvertedHeadersBytes)
	e.dropOverflow(start)
}

// addField is addHeader for a value that is converted already.
func (e *Editor) addField(name string, v proto.Value) {
	if start := len(e.headers); e.names.add([]byte(name)) {
		e.headers = e.headers.Append(name, v)
		e.dropOverflow(start)
	}
}

func (e *Editor) dropOverflow(start int) {
	if len(e.headers) > maxConvertedHeadersBytes {
		e.headers, e.overflowed = e.headers[:start], true
	}
}

func (e *Editor) addAnnotation(key, value amqp10.Value) {
	name, _ := key.Text()
	switch string(name) {
	case ccAnnotation:
		e.addHeader([]byte(noteCC), value)
	case "x-opt-rabbitmq-received-time":
		if millis, ok := value.Timestamp(); ok {
			e.addField("timestamp_in_ms", proto.Int64(millis))
		}
	case deathsAnnotation:
		if value.Kind() == amqp10.KindArray && !e.names.has([]byte(noteDeaths)) {
			e.addField(noteDeaths, proto.ArrayValue(historyOf(value)))
		}
	case noteDeaths, exchangeAnnotation, keyAnnotation:
	default:
		if isExtension(name) && !bytes.HasPrefix(name, []byte("x-basic-")) {
			e.addHeader(name, value)
		}
	}
}

func isExtension(name []byte) bool { return bytes.HasPrefix(name, []byte("x-")) }

// historyOf converts the x-opt-deaths that a publisher has sent on.
func historyOf(deaths amqp10.Value) (history proto.Array) {
	for death := range deaths.All() {
		if death.Kind() != amqp10.KindMap || len(history) > maxConvertedHeadersBytes {
			break
		}
		var entry proto.Table
		if ttl, ok := death.Get("ttl").Uint(); ok {
			entry = entry.Append("original-expiration", proto.String(strconv.FormatUint(ttl, 10)))
		}
		for _, name := range [...][2]string{
			{"count", "count"}, {"reason", "reason"}, {"queue", "queue"}, {"time", "first-time"}, {"exchange", "exchange"}, {"routing-keys", "routing-keys"},
		} {
			entry = appendEntry(entry, []byte(name[0]), death.Get(name[1]), maxConvertedHeadersBytes)
		}
		history = history.Append(proto.TableValue(entry))
	}
	return history
}

func (e *Editor) addApplicationProperties(pairs amqp10.Value) {
	for key, value := range pairs.Pairs() {
		// An array of either name would route the message, if a shovel published it again.
		routes := (key.Is(noteCC) || key.Is(noteBCC)) && value.Kind() >= amqp10.KindList
		if key.Kind() == amqp10.KindString && !routes {
			e.addHeader(key.Data, value)
		}
	}
}

func (e *Editor) convertProperties(f *proto.PropertyFields, section []byte) {
	var p amqp10.Properties
	_ = p.Read(section)
	setText(f, proto.FlagMessageID, &f.MessageID, e.convertID(p[amqp10.MessageID], "x-message-id"))
	setText(f, proto.FlagCorrelationID, &f.CorrelationID, e.convertID(p[amqp10.CorrelationID], CorrelationHeader))
	setText(f, proto.FlagContentType, &f.ContentType, p[amqp10.ContentType])
	setText(f, proto.FlagContentEncoding, &f.ContentEncoding, p[amqp10.ContentEncoding])
	setText(f, proto.FlagAppID, &f.AppID, p[amqp10.GroupID])
	if user := p[amqp10.UserID]; isPlainText(user.Data) {
		setText(f, proto.FlagUserID, &f.UserID, user)
	}
	setText(f, proto.FlagReplyTo, &f.ReplyTo, replyQueue(p[amqp10.ReplyTo]))
	if millis, ok := p[amqp10.CreationTime].Timestamp(); ok {
		f.Flags, f.Timestamp = f.Flags|proto.FlagTimestamp, uint64(millis/1000)
	}
}

// setText sets a property, if the value is text that a short string can hold.
func setText(f *proto.PropertyFields, flag proto.PropertyFlag, property *[]byte, v amqp10.Value) {
	if isText(v) && len(v.Data) <= math.MaxUint8 {
		f.Flags, *property = f.Flags|flag, v.Data
	}
}

// convertID returns a message id or correlation id as text. One that is binary, or too long, becomes a header instead.
func (e *Editor) convertID(id amqp10.Value, header string) amqp10.Value {
	n, isNumber := id.Uint()
	switch {
	case isNumber:
		return amqp10.String(e.keepNumber(n))
	case id.Kind() == amqp10.KindUUID:
		start := len(e.arena)
		e.arena = appendURN(e.arena, id.Data)
		return amqp10.String(e.since(start))
	case id.Kind() == amqp10.KindBinary:
		e.addField(header, proto.Bytes(id.Data))
		return amqp10.Value{}
	case isText(id) && len(id.Data) > math.MaxUint8:
		e.addField(header, stringValue(id.Data))
	}
	return id
}

func (e *Editor) keepNumber(n uint64) []byte {
	start := len(e.arena)
	e.arena = strconv.AppendUint(e.arena, n, 10)
	return e.since(start)
}

// replyQueue turns the address of a queue into its name. Any other stays as it is.
func replyQueue(address amqp10.Value) amqp10.Value {
	escaped, isQueue := bytes.CutPrefix(address.Data, []byte(queueAddress))
	if !isQueue {
		return address
	}
	if bytes.IndexByte(escaped, '%') < 0 {
		return amqp10.String(escaped)
	}
	name, err := url.PathUnescape(string(escaped))
	if err != nil {
		return amqp10.Value{}
	}
	return amqp10.String([]byte(name))
}
