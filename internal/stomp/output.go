package stomp

import (
	"strconv"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
)

// output is the session as the broker sees it: it turns deliveries and notices into frames.
type output Session

func (o *output) Full() bool { return o.link.Full() }

func (o *output) Deliver(d *broker.Delivery) {
	sub, v := o.byTag[string(d.ConsumerTag)], o.parser.version
	o.delivered++
	number := o.delivered
	if sub.acknowledged() {
		number = sub.before + d.Tag
	}
	out := append(o.conn.Output(), "MESSAGE\n"...)
	if sub.named {
		out = appendHeader(out, v, "subscription", sub.id())
	}
	out = appendDestination(out, v, d.Exchange, d.RoutingKey)
	out = o.appendID(out, "message-id:", sub, number)
	out = appendHeader(out, v, "redelivered", strconv.FormatBool(d.Redelivered))
	if sub.acknowledged() && v == v12 {
		out = o.appendID(out, "ack:", sub, number)
	}
	out = appendProperties(out, v, d.Properties)
	o.conn.SetOutput(appendBody(out, d.Body))
}

func (o *output) appendID(out []byte, prefix string, sub *subscription, number uint64) []byte {
	out = appendEscaped(append(out, prefix...), o.parser.version, sub.tag, false)
	out = append(append(append(out, idSeparator...), o.id...), idSeparator...)
	return append(strconv.AppendUint(out, number, 10), '\n')
}

var textHeaders = [][]byte{
	[]byte("content-type"), []byte("content-encoding"), []byte("correlation-id"), []byte("reply-to"), []byte("expiration"),
	[]byte("amqp-message-id"), []byte("type"), []byte("user-id"), []byte("app-id"),
}

// appendProperties writes a message's properties, and those of its headers that are text or integers.
func appendProperties(out []byte, v version, encoded []byte) []byte {
	var properties proto.Properties
	_ = properties.Parse(encoded) // they were checked when they were published
	p := properties.Fields()
	for name, value := range p.Headers.All() {
		switch n, _ := value.Int(); {
		case isTaken(&p, name):
		case value.Kind == proto.KindString:
			out = appendHeader(out, v, name, value.Data)
		case value.Kind == proto.KindInt32 || value.Kind == proto.KindInt64:
			out = appendNumber(out, v, name, n)
		}
	}
	for _, name := range textHeaders {
		switch flag, field := textProperty(&p, name); {
		case p.Flags&flag == 0:
		case flag == proto.FlagReplyTo:
			out = appendReplyTo(out, v, *field)
		default:
			out = appendHeader(out, v, name, *field)
		}
	}
	if p.DeliveryMode == message.PersistentMode {
		out = append(out, "persistent:true\n"...)
	} else if p.Flags&proto.FlagDeliveryMode != 0 {
		out = appendNumber(out, v, "persistent", int64(p.DeliveryMode))
	}
	if p.Flags&proto.FlagPriority != 0 {
		out = appendNumber(out, v, "priority", int64(p.Priority))
	}
	if p.Flags&proto.FlagTimestamp != 0 {
		out = append(strconv.AppendUint(append(out, "timestamp:"...), p.Timestamp, 10), '\n')
	}
	return out
}

// isTaken reports whether a publisher's header would pass for what the broker says, or for one of the properties.
func isTaken(p *proto.PropertyFields, name []byte) bool {
	flag, _ := textProperty(p, name)
	switch string(name) {
	case "", "subscription", "destination", "message-id", "redelivered", "ack", "content-length", "user-id":
		return true
	case "persistent":
		flag = proto.FlagDeliveryMode
	case "priority":
		flag = proto.FlagPriority
	case "timestamp":
		flag = proto.FlagTimestamp
	}
	return p.Flags&flag != 0
}

// Return is never called, because STOMP has no mandatory messages.
func (o *output) Return(*broker.Delivery) {}

func (o *output) Confirm(c broker.Confirm) { o.receipts.Confirm(c) }

func (o *output) Cancelled(_ uint16, consumerTag string) {
	s := (*Session)(o)
	sub := s.byTag[consumerTag]
	delete(s.byTag, consumerTag)
	s.sendError(passingf("Server cancelled subscription",
		"The server has canceled a subscription.\nNo more messages will be delivered for %q.\n", sub.describe()), "subscription", sub.id())
	if sub.acknowledged() { // the broker cannot be called from here
		s.cancelled = append(s.cancelled, sub)
		s.conn.Wake()
	}
}
