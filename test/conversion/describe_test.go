package conversion

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
)

// These write what a reader gets with each value's type, and without what depends on the encoding, on order or on the clock.

func abridged(text []byte) string {
	if len(text) > 60 {
		return fmt.Sprintf("<%d bytes, %08x>", len(text), crc32.ChecksumIEEE(text))
	}
	return fmt.Sprintf("%q", text)
}

func describeTime(at time.Time) string {
	if time.Since(at).Abs() < time.Hour {
		return "now"
	}
	return fmt.Sprint(at.UnixMilli())
}

func sortedList(entries []string) string {
	slices.Sort(entries)
	return "{" + strings.Join(entries, ", ") + "}"
}

func describeValue(v amqp10.Value) string {
	var parts []string
	switch kind := v.Kind(); kind {
	case amqp10.KindNull:
		return "null"
	case amqp10.KindMap:
		for key, value := range v.Pairs() {
			parts = append(parts, describeValue(key)+": "+describeValue(value))
		}
		return sortedList(parts)
	case amqp10.KindList, amqp10.KindArray:
		for item := range v.All() {
			parts = append(parts, describeValue(item))
		}
		return fmt.Sprintf("%s[%s]", kind, strings.Join(parts, ", "))
	case amqp10.KindBool:
		on, _ := v.Bool()
		return fmt.Sprint(on)
	case amqp10.KindTimestamp:
		millis, _ := v.Timestamp()
		return "timestamp " + describeTime(time.UnixMilli(millis))
	}
	if n, ok := v.Int(); ok {
		return fmt.Sprint(v.Kind(), " ", n)
	}
	if f, ok := v.Float(); ok {
		return fmt.Sprint(v.Kind(), " ", f)
	}
	return fmt.Sprint(v.Kind(), " ", abridged(v.Data))
}

// noteAMQP10 records a message, a line for each part.
func (s *stage) noteAMQP10(sections amqp10.Sections) {
	var header amqp10.Header
	var properties amqp10.Properties
	brokertest.Must(s.t, header.Read(sections.Header), properties.Read(sections.Properties))
	var fields, body []string
	for i, field := range properties {
		if !field.IsNull() {
			fields = append(fields, amqp10.PropertyNames[i]+": "+describeValue(field))
		}
	}
	for rest := slices.Concat(sections.Body, sections.Footer); len(rest) > 0; {
		var section amqp10.Value
		section, rest, _ = amqp10.Read(rest)
		body = append(body, fmt.Sprintf("%#x %s", section.Descriptor(), describeValue(section)))
	}
	s.note("  AMQP 1.0    %+v", header)
	s.note("              annotations %s", describeValue(amqp10.Section(sections.MessageAnnotations)))
	s.note("              properties %s, application %s", sortedList(fields), describeValue(amqp10.Section(sections.ApplicationProperties)))
	s.note("              body %s", strings.Join(body, ", "))
}

func describeField(v any) string {
	var parts []string
	switch v := v.(type) {
	case amqp.Table:
		for name, value := range v {
			parts = append(parts, name+": "+describeField(value))
		}
		return sortedList(parts)
	case []any:
		for _, item := range v {
			parts = append(parts, describeField(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		return abridged([]byte(v))
	case time.Time:
		return "time " + describeTime(v)
	}
	return fmt.Sprintf("%T %v", v, v)
}

func (s *stage) noteAMQP091(d amqp.Delivery) {
	body := d.Body
	d.Acknowledger, d.ConsumerTag, d.DeliveryTag, d.MessageCount, d.Body = nil, "", 0, 0, nil
	var fields []string
	for field, value := range reflect.ValueOf(d).Fields() {
		if !value.IsZero() {
			fields = append(fields, field.Name+": "+describeField(value.Interface()))
		}
	}
	s.note("  AMQP 0-9-1  %s %s", sortedList(fields), abridged(body))
}

func (s *stage) noteSTOMP(f brokertest.Frame) {
	delete(f.Headers, "message-id")
	var headers []string
	for name, value := range f.Headers {
		headers = append(headers, name+": "+abridged([]byte(value)))
	}
	s.note("  STOMP       %s %s", sortedList(headers), abridged([]byte(f.Body)))
}
