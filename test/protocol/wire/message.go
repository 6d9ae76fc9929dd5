// Package wire is an AMQP client for tests that care about every frame. It writes methods as lines
// of text, so that a conversation with a broker can be read, stored and played against another.
//
// A message is a method's name and those of its fields and properties that are not zero:
//
//	basic.publish routing_key=jobs mandatory headers={n:1,tags:["a"]} delivery_mode=2 body=hello
//
// Nothing here starts a goroutine, and each value belongs to one.
package wire

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/leveretmq/leveret/proto"
)

// Message is a method and, if it is of a kind that has any, its content.
type Message struct {
	Channel    uint16
	Method     proto.Method
	Properties proto.PropertyFields
	Body       []byte
}

func (m *Message) hasContent() bool {
	switch m.Method.ID() {
	case proto.IDBasicPublish, proto.IDBasicDeliver, proto.IDBasicGetOk, proto.IDBasicReturn:
		return true
	}
	return false
}

// Append appends the message's frames.
func (m *Message) Append(dst []byte, frameMax int) []byte {
	if dst = m.Method.Append(dst, m.Channel); m.hasContent() {
		dst = proto.AppendContent(dst, m.Channel, m.Properties.Append(nil), m.Body, frameMax)
	}
	return dst
}

type field struct {
	name  string
	value reflect.Value
	flag  proto.PropertyFlag // of a property
}

var (
	wordStart  = regexp.MustCompile(`([a-z])([A-Z])`)
	fieldNames sync.Map
)

func newField(of reflect.Value, i int, flag proto.PropertyFlag) field {
	goName := of.Type().Field(i).Name
	name, known := fieldNames.Load(goName)
	if !known {
		name = strings.ToLower(wordStart.ReplaceAllString(goName, "${1}_$2"))
		fieldNames.Store(goName, name)
	}
	return field{name.(string), of.Field(i), flag}
}

func (m *Message) fields() (fields []field) {
	method := reflect.ValueOf(m.Method).Elem()
	for i := range method.NumField() {
		fields = append(fields, newField(method, i, 0))
	}
	if !m.hasContent() {
		return fields
	}
	properties := reflect.ValueOf(&m.Properties).Elem()
	for i := 1; i < properties.NumField(); i++ { // after Flags, they are in the order of their bits
		fields = append(fields, newField(properties, i, proto.FlagContentType>>(i-1)))
	}
	return append(fields, field{name: "body", value: reflect.ValueOf(&m.Body).Elem()})
}

var plainWord = regexp.MustCompile(`^[\w.*#+/-]+$`)

// String returns the message's line, with tables sorted.
func (m *Message) String() string {
	words := []string{m.Method.ID().String()}
	for _, f := range m.fields() {
		empty := f.value.IsZero() || f.value.Kind() == reflect.Slice && f.value.Len() == 0
		if f.flag == 0 && empty || f.flag != 0 && m.Properties.Flags&f.flag == 0 {
			continue
		}
		switch v := f.value.Interface().(type) {
		case bool:
			words = append(words, f.name)
		case proto.Table:
			words = append(words, f.name+"="+formatValue(proto.TableValue(v)))
		case string, []byte:
			text := fmt.Sprintf("%s", v)
			if !plainWord.MatchString(text) {
				text = strconv.Quote(text)
			}
			words = append(words, f.name+"="+text)
		default:
			words = append(words, fmt.Sprintf("%s=%d", f.name, v))
		}
	}
	return strings.Join(words, " ")
}

var methodIDs = sync.OnceValue(func() map[string]proto.MethodID {
	ids := make(map[string]proto.MethodID)
	for class := range proto.MethodID(100) {
		for method := range proto.MethodID(128) {
			if id := class<<16 | method; id.Known() {
				ids[id.String()] = id
			}
		}
	}
	return ids
})

// Parse reads a message's line. The lines are a test's own, so it panics at a wrong one.
func Parse(channel uint16, line string) *Message {
	t := tokenize(line)
	m := &Message{Channel: channel, Method: proto.NewMethod(methodIDs()[t.next()])}
	if m.Method == nil {
		t.fail("no such method")
	}
	fields := make(map[string]field)
	for _, f := range m.fields() {
		fields[f.name] = f
	}
	for len(t.rest) > 0 {
		f, known := fields[t.next()]
		if !known {
			t.fail("no such field")
		}
		m.Properties.Flags |= f.flag
		switch v := f.value.Addr().Interface().(type) {
		case *bool:
			*v = true
		case *proto.Table:
			*v = t.value().Data
		case *string:
			*v = t.text()
		case *[]byte:
			*v = []byte(t.text())
		default:
			f.value.SetUint(uint64(t.number(t.next())))
		}
	}
	return m
}

// Frames returns the frames of some messages' lines.
func Frames(channel uint16, lines ...string) (frames []byte) {
	for _, line := range lines {
		frames = Parse(channel, line).Append(frames, DefaultFrameMax)
	}
	return frames
}

// Frame returns one frame, which need not make sense.
func Frame(kind proto.FrameType, channel uint16, payload string) []byte {
	n := len(payload)
	frame := []byte{byte(kind), byte(channel >> 8), byte(channel), byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}
	return append(append(frame, payload...), 0xCE)
}
