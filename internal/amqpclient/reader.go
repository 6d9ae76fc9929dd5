package amqpclient

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/proto"
)

const (
	readBufferBytes = 2 * MaxFrameBytes
	// maxUnsentReplies bounds the output for a broker that keeps asking and never reads.
	maxUnsentReplies = 16
	// missedHeartbeats is how many intervals of silence end a connection.
	missedHeartbeats = 3
)

// reader turns frames into events and replies. It parses with the Conn locked.
type reader struct {
	*Conn
	// A message comes as a method, a header and body frames. The method is one of three that carry one.
	carrier       proto.MethodID
	args          []byte // a copy of the method's arguments, which exchange and key alias
	tag           uint64
	exchange, key []byte
	redelivered   bool
	expectsHeader bool
	partial       *Message
	skipping      bool // the message is dropped, since the channel has failed
}

func (c *Conn) read() {
	defer close(c.readerDone)
	err := (&reader{Conn: c}).run()
	c.locked(func() { c.connectionErr = err })
	c.fail(err)
	c.wakeCaller.Wake()
}

func (r *reader) run() error {
	buffer := make([]byte, readBufferBytes)
	for filled := 0; ; {
		for !r.mayRead() {
			<-r.wakeReader
		}
		n, err := r.stream.Read(buffer[filled:])
		if n == 0 && err != nil {
			return errLost(err)
		}
		rest := buffer[:filled+n]
		r.locked(func() { rest, err = r.frames(rest) })
		if err != nil {
			return err
		}
		filled = copy(buffer, rest)
		r.wake.Wake()
	}
}

// mayRead reports whether there is room for more events, and if so starts the clock for the next read.
func (r *reader) mayRead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events.Full() && r.events.Err == nil && (!r.calling || r.reply != nil) {
		return false
	}
	r.expectHeartbeats()
	return true
}

func (c *Conn) expectHeartbeats() {
	if c.tuning.Heartbeat > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(missedHeartbeats * c.tuning.Heartbeat)) // if the socket is closed, Read says so
	}
}

func (r *reader) frames(data []byte) (rest []byte, err error) {
	for err == nil {
		f, size, problem := proto.ParseFrame(data, MaxFrameBytes)
		switch {
		case problem != nil:
			return nil, ErrNotAMQP
		case size == 0:
			return data, nil
		case f.Type == proto.FrameMethod:
			err = r.method(f.Payload)
		case f.Type != proto.FrameHeartbeat && !r.skipping:
			err = r.content(f)
		}
		data = data[size:]
	}
	return nil, err
}

func (r *reader) method(payload []byte) error {
	id, args, _ := proto.SplitMethod(payload)
	if id == proto.IDBasicDeliver || id == proto.IDBasicGetOk || id == proto.IDBasicReturn {
		return r.startMessage(id, args)
	}
	method := proto.NewMethod(id)
	if method == nil || method.Parse(args) != nil {
		return ErrNotAMQP
	}
	switch m := method.(type) {
	case *proto.BasicAck:
		r.events.AddAnswer(Answer{Tag: m.DeliveryTag, Multiple: m.Multiple})
	case *proto.BasicNack:
		r.events.AddAnswer(Answer{Tag: m.DeliveryTag, Multiple: m.Multiple, Refused: true})
	case *proto.BasicCancel:
		r.events.Fail(ErrCancelled)
	case *proto.ConnectionBlocked:
		r.events.Blocked = cmp.Or(m.Reason, "no reason given")
	case *proto.ConnectionUnblocked:
		r.events.Blocked = ""
	case *proto.ChannelFlow:
		r.events.Blocked = ""
		if !m.Active {
			r.events.Blocked = "paused by channel.flow"
		}
		r.answer(&proto.ChannelFlowOk{Active: m.Active})
	case *proto.ChannelClose:
		r.channelErr = Refusal(id, args)
		r.events.Fail(r.channelErr)
		r.expectsHeader, r.partial = false, nil
		r.answer(&proto.ChannelCloseOk{})
		r.wakeCaller.Wake()
	case *proto.ConnectionClose:
		r.answer(&proto.ConnectionCloseOk{})
		return Refusal(id, args)
	default:
		return r.giveReply(id, &reply{payload: bytes.Clone(payload)})
	}
	return nil
}

func (r *reader) startMessage(id proto.MethodID, args []byte) (err error) {
	// A later ack would cover a message that was cut short.
	if r.expectsHeader || r.partial != nil {
		return ErrNotAMQP
	}
	r.carrier, r.args = id, append(r.args[:0], args...)
	switch id {
	case proto.IDBasicDeliver:
		var m proto.BasicDeliver
		err = m.Parse(r.args)
		r.tag, r.exchange, r.key, r.redelivered = m.DeliveryTag, m.Exchange, m.RoutingKey, m.Redelivered
	case proto.IDBasicGetOk:
		var m proto.BasicGetOk
		err = m.Parse(r.args)
		r.tag, r.exchange, r.key, r.redelivered = m.DeliveryTag, m.Exchange, m.RoutingKey, m.Redelivered
	default:
		var m proto.BasicReturn
		err = m.Parse(r.args)
		r.tag, r.exchange, r.key, r.redelivered = 0, m.Exchange, m.RoutingKey, false
	}
	if err != nil {
		return ErrNotAMQP
	}
	r.expectsHeader, r.skipping = true, false
	return nil
}

func (r *reader) content(f proto.Frame) error {
	switch {
	case f.Type == proto.FrameHeader && r.expectsHeader:
		r.expectsHeader = false
		_, bodyBytes, properties, err := proto.ParseContentHeader(f.Payload)
		if err != nil {
			return ErrNotAMQP
		}
		// The connection stays, for the acks of the messages before this one.
		if bodyBytes > uint64(r.maxBodyBytes) {
			r.events.Fail(fmt.Errorf("message size %d is %w, which is %d bytes", bodyBytes, ErrTooLarge, r.maxBodyBytes))
		}
		if r.events.Err != nil {
			r.skipping = true
			return r.finishMessage(nil)
		}
		r.partial = r.events.NewMessage(r.tag, r.exchange, r.key, properties, int(bodyBytes))
		r.partial.Redelivered = r.redelivered
	case f.Type == proto.FrameBody && r.partial != nil && len(r.partial.Body)+len(f.Payload) <= cap(r.partial.Body):
		r.partial.Body = append(r.partial.Body, f.Payload...)
	default:
		return ErrNotAMQP
	}
	m := r.partial
	if len(m.Body) < cap(m.Body) {
		return nil
	}
	r.partial = nil
	return r.finishMessage(m)
}

// finishMessage passes a message on. It is nil if the channel has failed, and then events takes nothing.
func (r *reader) finishMessage(m *Message) error {
	switch r.carrier {
	case proto.IDBasicDeliver:
		r.events.AddMessage(m)
	case proto.IDBasicReturn:
		r.events.AddAnswer(Answer{Returned: m})
	default:
		return r.giveReply(r.carrier, &reply{message: m, err: r.events.Err})
	}
	return nil
}

func (r *reader) giveReply(id proto.MethodID, reply *reply) error {
	if r.reply != nil {
		return fmt.Errorf("the broker sent %s unasked", id)
	}
	r.reply = reply
	r.wakeCaller.Wake()
	return nil
}

// answer replies to a request of the broker's.
func (r *reader) answer(m proto.Method) {
	if r.unsentReplies < maxUnsentReplies {
		r.unsentReplies++
		r.output = AppendMethod(r.output, m)
		r.wakeWriter.Wake()
	}
}
