package admin

import (
	"encoding/base64"
	"errors"
	"math"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/store"
)

// One get stops early, with what it has, at either of these.
const (
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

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
