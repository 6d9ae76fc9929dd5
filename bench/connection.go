package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/proto"
)

const (
	channel       = 1 // the only one that a connection uses
	maxFrameBytes = 128 << 10
)

// connection is an AMQP connection. Its calls block; a round's loop uses the socket directly instead.
type connection struct {
	*socket
	frameBytes int
	patience   time.Duration
	// onOther receives the frames that arrive while a call waits for its reply.
	onOther func(proto.Frame) error
}

// connect opens a connection with one channel and no heartbeats.
func connect(b *Broker, patience time.Duration) (*connection, error) {
	s, err := dialSocket(b, patience)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: s, frameBytes: maxFrameBytes, patience: patience, onOther: unexpected}
	if err := c.handshake(b); err != nil {
		c.release()
		return nil, fmt.Errorf("connecting to %s: %w", b.Address, err)
	}
	return c, nil
}

func (c *connection) handshake(b *Broker) error {
	c.out = append(c.out, proto.Header...)
	if err := c.await(&proto.ConnectionStart{}); err != nil {
		return err
	}
	var capabilities, properties proto.Table
	for _, name := range []string{"authentication_failure_close", "basic.nack", "consumer_cancel_notify", "publisher_confirms"} {
		capabilities = capabilities.Append(name, proto.Bool(true))
	}
	properties = properties.Append("product", proto.String("leveret-bench")).Append("capabilities", proto.TableValue(capabilities))
	login := proto.ConnectionStartOk{ClientProperties: properties, Mechanism: "PLAIN", Response: "\x00" + b.User + "\x00" + b.Password, Locale: "en_US"}
	var tune proto.ConnectionTune
	if err := c.call(&login, &tune); err != nil {
		return err
	}
	c.frameBytes = min(int(cmp.Or(tune.FrameMax, maxFrameBytes)), maxFrameBytes)
	if c.frameBytes < proto.MinFrameBytes {
		return fmt.Errorf("the broker's frame size of %d is below the protocol's minimum", c.frameBytes)
	}
	c.send(&proto.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: uint32(c.frameBytes)})
	if err := c.call(&proto.ConnectionOpen{VirtualHost: b.Vhost}, &proto.ConnectionOpenOk{}); err != nil {
		return err
	}
	return c.openChannel()
}

func (c *connection) openChannel() error {
	return c.call(&proto.ChannelOpen{}, &proto.ChannelOpenOk{})
}

func (c *connection) closeChannel() error {
	return c.call(&proto.ChannelClose{ReplyCode: proto.ReplySuccess}, &proto.ChannelCloseOk{})
}

// close ends the connection in good order.
func (c *connection) close() error {
	defer c.release()
	return c.call(&proto.ConnectionClose{ReplyCode: proto.ReplySuccess}, &proto.ConnectionCloseOk{})
}

// send queues a method for the next flush.
func (c *connection) send(m proto.Method) {
	if m.ID().Class() == proto.IDConnectionOpen.Class() {
		c.out = m.Append(c.out, 0)
	} else {
		c.out = m.Append(c.out, channel)
	}
}

func (c *connection) call(request, reply proto.Method) error {
	c.send(request)
	return c.await(reply)
}

// await flushes, then reads until reply comes.
func (c *connection) await(reply proto.Method) error {
	for deadline := clock() + c.patience; ; {
		f, size, err := proto.ParseFrame(c.in[c.parsed:], c.frameBytes)
		c.parsed += size
		id, args, _ := proto.SplitMethod(f.Payload)
		switch {
		case err != nil:
			return malformed(err)
		case size == 0 && clock() > deadline:
			return fmt.Errorf("%w: no %v within %v", ErrStalled, reply.ID(), c.patience)
		case size == 0:
			err = c.exchange(max(deadline-clock(), 0))
		case f.Type == proto.FrameMethod && id == reply.ID():
			return malformed(reply.Parse(args))
		default:
			err = c.onOther(f)
		}
		if err != nil {
			return err
		}
	}
}

// unexpected explains a frame that nothing asked for. Only a heartbeat is harmless.
func unexpected(f proto.Frame) error {
	if f.Type == proto.FrameHeartbeat {
		return nil
	}
	id, args, ok := proto.SplitMethod(f.Payload)
	if f.Type != proto.FrameMethod || !ok {
		return fmt.Errorf("the broker sent an unexpected frame of type %d", f.Type)
	}
	switch id {
	case proto.IDConnectionClose:
		var m proto.ConnectionClose
		err := malformed(m.Parse(args))
		return errors.Join(fmt.Errorf("connection %w: %d %q", ErrClosed, m.ReplyCode, m.ReplyText), err)
	case proto.IDChannelClose:
		var m proto.ChannelClose
		err := malformed(m.Parse(args))
		return errors.Join(fmt.Errorf("channel %w: %d %q", ErrClosed, m.ReplyCode, m.ReplyText), err)
	case proto.IDBasicCancel:
		return fmt.Errorf("consumer %w", ErrClosed)
	case proto.IDBasicNack:
		return fmt.Errorf("%w: the broker refused a publish", ErrNacked)
	}
	return fmt.Errorf("the broker sent an unexpected %v", id)
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the broker sent a malformed frame: %w", err)
}
