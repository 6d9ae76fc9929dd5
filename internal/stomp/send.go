package stomp

import (
	"bytes"
	"math"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
)

func (s *Session) send(work *scratch, f *frame) error {
	if f.has("message-id") {
		return passingf("Invalid header", "'message-id' is not allowed on 'SEND'.\n")
	}
	d, err := f.destination()
	if err != nil {
		return err
	}
	tx, err := s.transactionOf(f)
	if err != nil {
		return err
	}
	var fields proto.PropertyFields
	fields.Headers = work.headers[:0]
	if err := readProperties(&fields, f); err != nil {
		return err
	}
	work.headers = fields.Headers
	if err := s.prepareToSend(f, d, &fields); err != nil {
		return err
	}

	// The key may be in the frame's own memory, which the next frame takes over.
	start := len(work.staged)
	work.staged = fields.Append(append(work.staged, d.key...))
	key, properties := work.staged[start:start+len(d.key)], work.staged[start+len(d.key):]
	p := broker.Publication{Exchange: d.exchange, RoutingKey: key, Properties: properties, Body: f.body}
	if d.kind == exchangeKind {
		work.staged = append(work.staged, d.exchange...)
		p.Exchange = work.staged[len(work.staged)-len(d.exchange):]
	}
	if tx != nil {
		return s.holdMessage(tx, &p, f)
	}
	if err := s.main.Publish(&p); err != nil {
		return err
	}
	s.receipts.Published()
	if id, wanted := f.lookUp("receipt"); wanted {
		s.receipts.OweForPublish(receipt{id: string(id)}, len(id))
	}
	return nil
}

// prepareToSend makes the queues that a SEND implies: its destination, and the one for its replies.
func (s *Session) prepareToSend(f *frame, d destination, fields *proto.PropertyFields) error {
	if d.kind == queueKind && !s.hasDeclared(d.key) {
		queue, err := f.declaration(queueKind, string(d.key))
		if err != nil {
			return err
		}
		status, err := s.link.DeclareQueue(queue.QueueSpec, queue.exclusive)
		if err != nil {
			return err
		}
		if status.Name != queue.Name { // the message would be routed to no queue
			return passingf("Invalid destination", "A queue's name cannot have a line break")
		}
		s.noteDeclared(queue.Name)
	}
	if err := s.checkQueueExists(f, d); err != nil {
		return err
	}
	if !bytes.HasPrefix(fields.ReplyTo, []byte(tempPrefix)) {
		return nil
	}
	name, err := s.replyQueue(string(fields.ReplyTo))
	fields.ReplyTo = []byte(name)
	return err
}

// checkQueueExists keeps a receipt from being given for a message to a missing queue. A reply may well outlive its queue.
func (s *Session) checkQueueExists(f *frame, d destination) error {
	if d.kind != existingKind || !f.has("receipt") || s.vhost.Queue(string(d.key)) != nil {
		return nil
	}
	if text, _ := f.lookUp("destination"); bytes.HasPrefix(text, []byte(replyPrefix)) || bytes.HasPrefix(d.key, []byte(broker.DirectReplyTo)) {
		return nil
	}
	return passingf("Invalid destination", "There is no queue '%s'; /queue/NAME would declare it", d.key)
}

// textProperty returns the property that a header stands for, if that is a short string.
func textProperty(p *proto.PropertyFields, name []byte) (proto.PropertyFlag, *[]byte) {
	switch string(name) {
	case "content-type":
		return proto.FlagContentType, &p.ContentType
	case "content-encoding":
		return proto.FlagContentEncoding, &p.ContentEncoding
	case "correlation-id":
		return proto.FlagCorrelationID, &p.CorrelationID
	case "reply-to":
		return proto.FlagReplyTo, &p.ReplyTo
	case "expiration":
		return proto.FlagExpiration, &p.Expiration
	case "amqp-message-id":
		return proto.FlagMessageID, &p.MessageID
	case "type":
		return proto.FlagType, &p.Type
	case "user-id":
		return proto.FlagUserID, &p.UserID
	case "app-id":
		return proto.FlagAppID, &p.AppID
	}
	return 0, nil
}

// readProperties turns a SEND's headers into a message's properties. Those that are none become its headers.
func readProperties(p *proto.PropertyFields, f *frame) error {
	p.Flags = proto.FlagHeaders
	if f.flag("persistent", f.has("persistent")) { // such as 1, which is how PHP writes true
		p.Flags, p.DeliveryMode = p.Flags|proto.FlagDeliveryMode, message.PersistentMode
	}
	for _, h := range f.headers {
		var n int64
		var err error
		flag, field := textProperty(p, h.name)
		switch {
		case len(h.name) > math.MaxUint8:
			err = fatalf("Invalid header", "A header's name has at most %d bytes", math.MaxUint8)
		case field != nil && len(h.value) > math.MaxUint8:
			err = fatalf("Invalid header", "'%s' has at most %d bytes", h.name, math.MaxUint8)
		case field != nil:
			*field = h.value
		case string(h.name) == "priority":
			n, err = number("priority", h.value, 0, math.MaxUint8)
			flag, p.Priority = proto.FlagPriority, uint8(n)
		case string(h.name) == "timestamp":
			n, err = number("timestamp", h.value, 0, math.MaxInt64)
			flag, p.Timestamp = proto.FlagTimestamp, uint64(n)
		case string(h.name) != "destination" && string(h.name) != "persistent":
			p.Headers = p.Headers.Append(string(h.name), proto.Value{Kind: proto.KindString, Data: h.value})
		}
		if err != nil {
			return err
		}
		p.Flags |= flag
	}
	return nil
}
