package shovel

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

const readBufferBytes = 2 * broker.MaxFrameBytes

// errNotAMQP quotes nothing that was received: the peer may be any service that the broker can reach.
var errNotAMQP = errors.New("the peer does not speak valid AMQP 0-9-1")

func errLost(cause error) error { return fmt.Errorf("the connection was lost: %w", cause) }

// reader turns a remote end's frames into news and replies. It runs with the end locked.
type reader struct {
	*remote
	// A delivery is its method, then a header, then body frames.
	deliver       proto.BasicDeliver
	deliverBytes  []byte // what deliver aliases
	expectsHeader bool
	partial       *message
}

func (r *remote) read() {
	defer close(r.gone)
	r.fail((&reader{remote: r}).run())
}

func (r *reader) run() error {
	buffer := make([]byte, readBufferBytes)
	for filled := 0; ; {
		_ = r.socket.SetReadDeadline(r.awaitRoom()) // if the socket is closed, Read says so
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

// awaitRoom waits until the shovel has taken what was read, and returns when the broker must next be heard.
func (r *reader) awaitRoom() (deadline time.Time) {
	for {
		r.mu.Lock()
		full, heartbeat := r.news.bytes >= batchBytes && r.news.err == nil, r.heartbeat
		r.mu.Unlock()
		switch {
		case full:
			<-r.wakeReader
		case heartbeat > 0:
			return time.Now().Add(3 * heartbeat)
		default:
			return time.Time{}
		}
	}
}

func (r *reader) frames(data []byte) (rest []byte, err error) {
	for err == nil {
		f, size, problem := proto.ParseFrame(data, broker.MaxFrameBytes)
		switch {
		case problem != nil:
			return nil, errNotAMQP
		case size == 0:
			return data, nil
		case f.Type == proto.FrameMethod:
			err = r.method(f.Payload)
		case f.Type != proto.FrameHeartbeat && r.news.err == nil:
			err = r.content(f)
		}
		data = data[size:]
	}
	return nil, err
}

func (r *reader) content(f proto.Frame) error {
	switch {
	case f.Type == proto.FrameHeader && r.expectsHeader:
		r.expectsHeader = false
		_, bodyBytes, properties, err := proto.ParseContentHeader(f.Payload)
		if err != nil {
			return errNotAMQP
		}
		if err := r.broker.CheckSize(bodyBytes); err != nil {
			r.news.fail(err) // the connection stays, for the acks of the messages before it
			return nil
		}
		r.partial = newMessage(r.deliver.DeliveryTag, r.deliver.Exchange, r.deliver.RoutingKey, properties, int(bodyBytes))
	case f.Type == proto.FrameBody && r.partial != nil && len(f.Payload) <= r.partial.missing():
		r.partial.body = append(r.partial.body, f.Payload...)
	default:
		return errNotAMQP
	}
	if r.partial.missing() == 0 {
		r.news.deliver(r.partial)
		r.partial = nil
	}
	return nil
}

func (r *reader) method(payload []byte) error {
	id, args, _ := proto.SplitMethod(payload)
	if id == proto.IDBasicDeliver {
		// A later ack would cover a message that was cut short.
		interrupts := r.news.err == nil && (r.expectsHeader || r.partial != nil)
		if r.deliverBytes = append(r.deliverBytes[:0], args...); interrupts || r.deliver.Parse(r.deliverBytes) != nil {
			return errNotAMQP
		}
		r.expectsHeader = true
		return nil
	}
	method := proto.NewMethod(id)
	if method == nil || method.Parse(args) != nil {
		return errNotAMQP
	}
	switch m := method.(type) {
	case *proto.BasicAck:
		r.news.confirm(broker.Confirm{Tag: m.DeliveryTag, Multiple: m.Multiple})
	case *proto.BasicNack:
		r.news.confirm(broker.Confirm{Tag: m.DeliveryTag, Multiple: m.Multiple, Refused: true})
	case *proto.BasicReturn:
		r.news.fail(errReturned(m.RoutingKey))
	case *proto.BasicCancel:
		r.news.fail(errCancelled)
	case *proto.ConnectionBlocked:
		r.news.blocked = cmp.Or(m.Reason, "no reason given")
	case *proto.ConnectionUnblocked:
		r.news.blocked = ""
	case *proto.ChannelFlow:
		if r.news.blocked = ""; !m.Active {
			r.news.blocked = "paused by channel.flow"
		}
		r.answer(&proto.ChannelFlowOk{Active: m.Active}, channelNumber)
	case *proto.ChannelClose:
		r.news.fail(refusal(m.ReplyCode, m.ReplyText))
		r.answer(&proto.ChannelCloseOk{}, channelNumber)
		return r.reply(m)
	case *proto.ConnectionClose:
		r.answer(&proto.ConnectionCloseOk{}, 0)
		return refusal(m.ReplyCode, m.ReplyText)
	case *proto.ConnectionCloseOk:
		return net.ErrClosed
	default:
		return r.reply(m)
	}
	return nil
}

// answer gives up on a broker that asks and asks without reading.
func (r *reader) answer(m proto.Method, channel uint16) {
	if len(r.output) < 2*windowBytes+r.broker.MaxMessageBytes() {
		r.output = m.Append(r.output, channel)
		r.wakeWriter.Wake()
	}
}

func (r *reader) reply(m proto.Method) error {
	select {
	case r.replies <- m:
		return nil
	default:
		return fmt.Errorf("the broker sent %s unasked", m.ID())
	}
}
