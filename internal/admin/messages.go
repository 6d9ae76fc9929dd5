package admin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// One get stops early, with what it has, at either of these.
const (
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

type textProperty struct {
	flag  proto.PropertyFlag
	value *[]byte
}

func textProperties(f *proto.PropertyFields) map[string]textProperty {
	return map[string]textProperty{
		"content_type": {proto.FlagContentType, &f.ContentType}, "content_encoding": {proto.FlagContentEncoding, &f.ContentEncoding},
		"correlation_id": {proto.FlagCorrelationID, &f.CorrelationID}, "reply_to": {proto.FlagReplyTo, &f.ReplyTo},
		"expiration": {proto.FlagExpiration, &f.Expiration}, "message_id": {proto.FlagMessageID, &f.MessageID},
		"type": {proto.FlagType, &f.Type}, "user_id": {proto.FlagUserID, &f.UserID},
		"app_id": {proto.FlagAppID, &f.AppID}, "cluster_id": {proto.FlagClusterID, &f.ClusterID},
	}
}

func encodeProperties(properties map[string]json.RawMessage) ([]byte, error) {
	var f proto.PropertyFields
	for name, value := range properties {
		if err := setProperty(&f, name, value); err != nil {
			return nil, fmt.Errorf("property '%s': %w", name, err)
		}
	}
	return f.Append(nil), nil
}

func setProperty(f *proto.PropertyFields, name string, value json.RawMessage) error {
	if string(value) == "null" {
		return nil
	}
	number := func(flag proto.PropertyFlag, most definitions.Number) (n definitions.Number, err error) {
		f.Flags |= flag
		if err = json.Unmarshal(value, &n); n < 0 || n > most {
			err = fmt.Errorf("%d is not between 0 and %d", n, most)
		}
		return n, err
	}
	switch name {
	case "headers":
		f.Flags |= proto.FlagHeaders
		return json.Unmarshal(value, (*jsontable.Table)(&f.Headers))
	case "delivery_mode":
		n, err := number(proto.FlagDeliveryMode, math.MaxUint8)
		f.DeliveryMode = uint8(n)
		return err
	case "priority":
		n, err := number(proto.FlagPriority, math.MaxUint8)
		f.Priority = uint8(n)
		return err
	case "timestamp":
		n, err := number(proto.FlagTimestamp, math.MaxInt64)
		f.Timestamp = uint64(n)
		return err
	}
	property, known := textProperties(f)[name]
	if !known {
		return errors.New("AMQP has no such property; put it in headers")
	}
	var text string
	if json.Unmarshal(value, &text) != nil || len(text) > broker.MaxNameBytes {
		return fmt.Errorf("it must be a string of at most %d bytes", broker.MaxNameBytes)
	}
	f.Flags, *property.value = f.Flags|property.flag, []byte(text)
	return nil
}

// describeProperties copies what it keeps.
func describeProperties(raw []byte) object {
	var parsed proto.Properties
	_ = parsed.Parse(raw) // they were checked when the message was published
	f, properties := parsed.Fields(), object{}
	add := func(name string, flag proto.PropertyFlag, value any) {
		if parsed.Has(flag) {
			properties[name] = value
		}
	}
	for name, property := range textProperties(&f) {
		add(name, property.flag, jsontable.Text(*property.value))
	}
	add("headers", proto.FlagHeaders, append(jsontable.Table{}, f.Headers...))
	add("delivery_mode", proto.FlagDeliveryMode, f.DeliveryMode)
	add("priority", proto.FlagPriority, f.Priority)
	add("timestamp", proto.FlagTimestamp, f.Timestamp)
	return properties
}

// payloadFormat says how bodies are shown.
type payloadFormat struct {
	Encoding string             `json:"encoding"`
	Truncate definitions.Number `json:"truncate"`
}

func (f payloadFormat) check() error {
	if f.Encoding != "auto" && f.Encoding != "base64" {
		return errors.New("encoding must be auto or base64")
	}
	if f.Truncate < 0 {
		return errors.New("truncate must not be negative")
	}
	return nil
}

// describe copies what it keeps of a message, and returns roughly how many bytes that is.
func (f payloadFormat) describe(m *store.Message, redelivered bool) (message object, size int) {
	body := m.Body[:min(len(m.Body), int(f.Truncate))]
	// A cut must not turn text into binary by splitting a character.
	for cut := len(body); f.Encoding == "auto" && cut > 0 && cut < len(m.Body) && len(body)-cut < utf8.UTFMax; cut-- {
		if utf8.Valid(body[:cut]) {
			body = body[:cut]
			break
		}
	}
	message = object{
		"exchange": string(m.Exchange), "routing_key": string(m.RoutingKey), "redelivered": redelivered,
		"properties": describeProperties(m.Properties), "payload_bytes": len(m.Body),
	}
	if f.Encoding == "auto" && utf8.Valid(body) {
		message["payload"], message["payload_encoding"] = string(body), "string"
	} else {
		message["payload"], message["payload_encoding"] = base64.StdEncoding.EncodeToString(body), "base64"
	}
	return message, len(body) + len(m.Properties)
}

var ackModes = map[string]broker.Verdict{
	"ack_requeue_true": broker.Requeue, "reject_requeue_true": broker.Requeue,
	"ack_requeue_false": broker.Ack, "reject_requeue_false": broker.Reject,
}

func (s *Server) get(r *request) error {
	body := struct {
		payloadFormat
		Count   *definitions.Number `json:"count"`
		AckMode string              `json:"ackmode"`
	}{payloadFormat: payloadFormat{Truncate: math.MaxInt32}}
	if err := r.decode(&body); err != nil {
		return err
	}
	verdict, known := ackModes[body.AckMode]
	if !known {
		return errors.New("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	}
	if body.Count == nil || *body.Count < 0 {
		return errors.New("count must be given, and not be negative")
	}
	if err := body.check(); err != nil {
		return err
	}
	messages, total := []object{}, 0
	err := s.onQueue(r, func(v *visit, queue string) error {
		v.deliver = func(d *broker.Delivery) {
			message, size := body.describe(d.Message, d.Redelivered)
			message["message_count"] = d.Remaining
			messages, total = append(messages, message), total+size
		}
		ch, err := v.OpenChannel(1)
		for got := true; got && err == nil && len(messages) < min(int(*body.Count), maxGetMessages) && total < maxGetBytes; {
			got, err = ch.Get(queue, false)
		}
		if err != nil || len(messages) == 0 {
			return err
		}
		return ch.Answer(0, true, verdict)
	})
	if err != nil {
		return err
	}
	return r.reply(messages)
}

func (r *request) publication() (*broker.Publication, error) {
	var body struct {
		RoutingKey *string                             `json:"routing_key"`
		Properties definitions.Object[json.RawMessage] `json:"properties"`
		Payload    *string                             `json:"payload"`
		Encoding   string                              `json:"payload_encoding"`
	}
	err := r.decode(&body)
	switch {
	case err != nil:
		return nil, err
	case body.RoutingKey == nil || body.Payload == nil:
		return nil, errors.New("routing_key and payload must be given")
	}
	p := &broker.Publication{Exchange: []byte(r.exchangeName("name")), RoutingKey: []byte(*body.RoutingKey)}
	switch body.Encoding {
	case "string":
		p.Body = []byte(*body.Payload)
	case "base64":
		if p.Body, err = base64.StdEncoding.DecodeString(*body.Payload); err != nil {
			return nil, fmt.Errorf("payload is not base64: %w", err)
		}
	default:
		return nil, errors.New("payload_encoding must be string or base64")
	}
	if p.Properties, err = encodeProperties(body.Properties); len(p.Properties) > maxPropertiesBytes {
		return nil, fmt.Errorf("the properties are larger than the %d bytes that fit in a frame", maxPropertiesBytes)
	}
	return p, cmp.Or(err, checkRoutingKey(*body.RoutingKey))
}

func checkRoutingKey(key string) error {
	if len(key) > broker.MaxNameBytes {
		return fmt.Errorf("routing_key is longer than %d bytes", broker.MaxNameBytes)
	}
	return nil
}

// maxPropertiesBytes leaves room for a content header's class, weight and body size.
const maxPropertiesBytes = broker.MaxFrameBytes - proto.FrameOverhead - 12

// publish answers once the message is confirmed.
func (s *Server) publish(r *request) error {
	p, err := r.publication()
	if err != nil {
		return err
	}
	if err := s.broker.CheckSize(uint64(len(p.Body))); err != nil {
		return err
	}
	if reason := s.broker.Blocked(); reason != "" {
		return unavailable("publishing is blocked: " + reason)
	}
	var routed bool
	err = s.visit(r, func(v *visit) error {
		var written store.Position
		err := v.turn(func() error {
			ch, err := v.OpenChannel(1)
			if err != nil {
				return err
			}
			if err = ch.SelectConfirms(); err == nil {
				routed, err = ch.Publish(p)
			}
			if failed := v.Flush(); failed != nil {
				return failed
			}
			written = ch.Unconfirmed()
			return err
		})
		if err = cmp.Or(err, v.await(written)); err == nil {
			err = v.turn(func() error { v.SendConfirms(); return nil })
		}
		if err == nil && v.nacked {
			return errors.New("a queue refused the message; check its limits")
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.reply(object{"routed": routed})
}
