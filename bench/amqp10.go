package bench

import (
	"errors"
	"fmt"
	"math"
	"net/url"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// Over AMQP 1.0 each client has one session, with a link for each queue or exchange. What they use is
// declared over AMQP 0-9-1, which both Leveret and RabbitMQ serve on the same port.

// session is a client's side of its AMQP 1.0 session.
type session struct {
	links []link // by our handle
	// handles has our handle for each of the broker's.
	handles map[uint32]uint32

	sent, received uint32 // transfer frames, as the two sides number them
	windowEnd      uint32 // the first frame that the broker has no room for
	framesEach     int    // of a published message

	assembly []byte // a message of several frames
}

// link counts deliveries. Its credit is limit less count.
type link struct{ count, limit uint32 }

// checkAMQP10 refuses what the tool cannot do over AMQP 1.0.
func (w *Workload) checkAMQP10() error {
	if w.Pattern != Stream || w.DelayMillis > 0 || w.Deduplicate || w.BodyBytes < stampBytes || w.Writes == WriteFrame {
		return errors.New("over AMQP 1.0 it must publish and consume together, with bodies of 16 bytes or more, and without delays, deduplication or a write for each frame")
	}
	return nil
}

// connectAMQP10 opens a connection with one session and no heartbeats.
func (r *round) connectAMQP10() (*client, error) {
	t := r.topology
	s, err := dialSocket(&amqpclient.Config{Address: t.broker.Address, TLS: t.broker.TLS, Timeout: t.patience})
	c, err := r.adopt(&connection{socket: s, patience: t.patience, frameBytes: maxFrameBytes}, err)
	if err != nil {
		return nil, err
	}
	c.session = &session{handles: make(map[uint32]uint32)}
	if err := c.logIn(t.broker); err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", t.broker.Address, err)
	}
	return c, c.begin(t.broker.Vhost)
}

func (c *client) logIn(b *Broker) error {
	if err := c.swapHeaders(amqp10.SASLProtocolHeader); err != nil {
		return err
	}
	if _, err := c.await(amqp10.SASLMechanisms); err != nil {
		return err
	}
	c.out = amqp10.AppendSASLInit(c.out, "PLAIN", "\x00"+b.User+"\x00"+b.Password)
	outcome, err := c.await(amqp10.SASLOutcome)
	if err != nil {
		return err
	}
	if fields := outcome.Items(); fields.Uint8(amqp10.SASLRefused) != amqp10.SASLOK {
		return fmt.Errorf("the login of %q was refused", b.User)
	}
	return c.swapHeaders(amqp10.ProtocolHeader)
}

func (c *connection) swapHeaders(header string) error {
	c.out = append(c.out, header...)
	for deadline := clock() + c.patience; len(c.in)-c.parsed < len(header); {
		if clock() > deadline {
			return fmt.Errorf("%w: no protocol header within %v", ErrStalled, c.patience)
		}
		if err := c.exchange(max(deadline-clock(), 0)); err != nil {
			return err
		}
	}
	reply := c.in[c.parsed:][:len(header)]
	if c.parsed += len(header); string(reply) != header {
		return fmt.Errorf("the broker does not speak AMQP 1.0: it answered %q", reply)
	}
	return nil
}

func (c *client) begin(vhost string) error {
	open := amqp10.OpenFrame{ContainerID: "leveret-bench", Hostname: "vhost:" + vhost, MaxFrameSize: maxFrameBytes}
	c.out = open.Append(c.out)
	if err := c.awaitFrame(amqp10.Open, &open); err != nil {
		return err
	}
	if open.MaxFrameSize < amqp10.MinFrameBytes {
		return fmt.Errorf("the broker limits frames to %d bytes", open.MaxFrameSize)
	}
	c.frameBytes = int(min(open.MaxFrameSize, maxFrameBytes))
	begin := amqp10.BeginFrame{IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32, HandleMax: math.MaxUint32}
	c.out = begin.Append(c.out, 0)
	err := c.awaitFrame(amqp10.Begin, &begin)
	c.session.received, c.session.windowEnd = begin.NextOutgoingID, begin.IncomingWindow
	return err
}

// attach adds a link that sends to an address, or receives from it.
func (c *client) attach(address string, receiver, settled bool) error {
	s, handle := c.session, uint32(len(c.session.links))
	source, target := amqp10.Terminus{}, amqp10.Terminus{Address: address}
	if receiver {
		source, target = target, source
	}
	attach := amqp10.AttachFrame{Name: fmt.Sprint("link-", handle), Handle: handle, Receiver: receiver, Source: source.As(amqp10.Source), Target: target.As(amqp10.Target)}
	if settled {
		attach.SendMode = amqp10.SendSettled
	}
	c.out = attach.Append(c.out, 0)
	err := c.awaitFrame(amqp10.Attach, &attach)
	s.links, s.handles[attach.Handle] = append(s.links, link{}), handle
	if receiver {
		s.links[handle].count = attach.InitialDeliveryCount
	}
	return err
}

func queueAddress(name string) string { return "/queues/" + url.PathEscape(name) }

func (c *client) awaitFrame(want amqp10.Descriptor, into interface{ Read(amqp10.Value) error }) error {
	performative, err := c.await(want)
	if err != nil {
		return err
	}
	return malformed(into.Read(performative))
}

// await flushes, then handles frames until the wanted one comes.
func (c *client) await(want amqp10.Descriptor) (amqp10.Value, error) {
	for deadline := clock() + c.patience; ; {
		performative, err := c.parseFramesUntil(want)
		switch {
		case err != nil || performative.Described():
			return performative, err
		case clock() > deadline:
			return performative, fmt.Errorf("%w: no performative %#x within %v", ErrStalled, want, c.patience)
		}
		if err := c.exchange(max(deadline-clock(), 0)); err != nil {
			return performative, err
		}
	}
}

func (c *client) parseFrames() error {
	_, err := c.parseFramesUntil(amqp10.NotDescribed)
	return err
}

// parseFramesUntil handles the whole frames that have come. It stops at the wanted one, and returns it.
func (c *client) parseFramesUntil(want amqp10.Descriptor) (amqp10.Value, error) {
	for {
		f, size, err := amqp10.ReadFrame(c.in[c.parsed:], maxFrameBytes)
		if size == 0 {
			return amqp10.Value{}, malformed(err)
		}
		if c.parsed += size; len(f.Body) == 0 {
			continue
		}
		performative, payload, err := amqp10.Read(f.Body)
		switch kind := performative.Descriptor(); {
		case err != nil:
			err = malformed(err)
		case kind == amqp10.Transfer && c.consumer != nil:
			err = c.receiveTransfer(performative, payload)
		case kind == amqp10.Disposition && c.publisher != nil:
			err = c.receiveDisposition(performative)
		case kind == amqp10.Flow:
			err = c.session.receiveFlow(performative, c.publisher != nil)
		case kind == want && performative.Described():
			return performative, nil
		default:
			err = unexpectedPerformative(performative)
		}
		if err != nil {
			return amqp10.Value{}, err
		}
	}
}

func unexpectedPerformative(performative amqp10.Value) error {
	reason, _ := amqp10.ReadReason(performative)
	switch kind := performative.Descriptor(); kind {
	case amqp10.Detach:
		var detach amqp10.DetachFrame
		_ = detach.Read(performative)
		return fmt.Errorf("link %w: %q", ErrClosed, fmt.Sprint(detach.Error))
	case amqp10.End:
		return fmt.Errorf("session %w: %q", ErrClosed, fmt.Sprint(reason))
	case amqp10.Close:
		return fmt.Errorf("connection %w: %q", ErrClosed, fmt.Sprint(reason))
	default:
		return fmt.Errorf("the broker sent the unexpected performative %#x", kind)
	}
}

// closeAMQP10 ends the session first, so that the broker has acted on every disposition.
func (c *client) closeAMQP10() error {
	defer c.release()
	if c.consumer != nil && c.consumer.unacked > 0 {
		c.ack()
	}
	c.out = amqp10.AppendEnd(c.out, 0, nil)
	if _, err := c.await(amqp10.End); err != nil {
		return err
	}
	c.out = amqp10.AppendClose(c.out, nil)
	_, err := c.await(amqp10.Close)
	return err
}
