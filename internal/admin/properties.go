package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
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
