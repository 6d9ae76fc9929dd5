package admin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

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
	err = s.visit(r, func(v *visit) (err error) {
		routed, err = v.publish(p)
		return err
	})
	if err != nil {
		return err
	}
	return r.reply(object{"routed": routed})
}

// publish takes one turn to write the message and, once that is on disk, another to hear its confirm.
func (v *visit) publish(p *broker.Publication) (routed bool, err error) {
	var written store.Position
	err = v.turn(func() error {
		ch, err := v.OpenChannel(1)
		if err != nil {
			return err
		}
		if err := ch.SelectConfirms(); err != nil {
			return err
		}
		routed, err = ch.Publish(p)
		if failed := v.Flush(); failed != nil {
			return failed
		}
		written = ch.Unconfirmed()
		return err
	})
	if err := cmp.Or(err, v.await(written)); err != nil {
		return false, err
	}
	if err := v.turn(func() error { v.SendConfirms(); return nil }); err != nil {
		return false, err
	}
	if v.nacked {
		return false, errors.New("a queue refused the message; check its limits")
	}
	return routed, nil
}
