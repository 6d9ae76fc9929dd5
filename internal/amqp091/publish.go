package amqp091

import (
	"errors"
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// publish handles basic.publish, whose frame is the first size bytes of data, and returns how much
// of data it used. Nearly always the header and the body follow at once, and the message goes to
// the broker without leaving the read buffer.
func (s *Session) publish(ch *channel, args, data []byte, size int) (int, error) {
	var m proto.BasicPublish
	if err := m.Parse(args); err != nil {
		return size, errUndecodable(proto.IDBasicPublish, err)
	}
	if m.Immediate {
		return size, proto.Errorf(proto.NotImplemented, "immediate=true")
	}
	if s.blocked && s.state != leaving { // only resumeChannels ends that, so that connection.unblocked comes first
		return size, broker.ErrLater
	}
	var p broker.Publication // a literal would be built aside and copied, which stalls the processor
	p.Exchange, p.RoutingKey, p.Mandatory = m.Exchange, m.RoutingKey, m.Mandatory
	switch contentSize, inOnePiece := s.parseContent(ch, data[size:], &p); {
	case !inOnePiece || contentSize == 0 && ch.waits(): // the rest of a deferred message comes from the socket
		if s.state != leaving && s.link.Blocked() != "" { // it would be held in memory until the alarm ends
			return size, broker.ErrLater
		}
		s.startAssembly(ch, &p)
		return size, nil
	case contentSize == 0:
		return 0, nil
	default:
		return size + contentSize, ch.core.Publish(&p)
	}
}

// parseContent finds a header frame and at most one body frame at the start of data. The size is 0
// if they are still arriving. Anything else, errors included, is left to the assembly.
func (s *Session) parseContent(ch *channel, data []byte, p *broker.Publication) (size int, inOnePiece bool) {
	header, size, err := proto.ParseFrame(data, s.inputLimit())
	if size == 0 || header.Type != proto.FrameHeader || header.Channel != ch.number {
		return 0, size == 0 && err == nil
	}
	class, bodyBytes, properties, err := proto.ParseContentHeader(header.Payload)
	if err != nil || class != proto.ClassBasic || bodyBytes > uint64(min(s.frameMax-proto.FrameOverhead, s.options.Broker.MaxMessageBytes())) {
		return 0, false
	}
	if p.Properties = properties; bodyBytes == 0 {
		return size, true
	}
	body, bodySize, err := proto.ParseFrame(data[size:], s.inputLimit())
	if bodySize == 0 {
		return 0, err == nil
	}
	p.Body = body.Payload
	return size + bodySize, body.Type == proto.FrameBody && body.Channel == ch.number && uint64(len(p.Body)) == bodyBytes
}

// assembly is a message that arrives in several body frames, or between other channels' frames.
type assembly struct {
	broker.Publication
	hasHeader bool
	complete  bool // and waits for the broker to take it
	bodyBytes int
	charged   int
}

var assemblies = sync.Pool{New: func() any { return new(assembly) }}

func (s *Session) startAssembly(ch *channel, p *broker.Publication) {
	a := assemblies.Get().(*assembly)
	a.Exchange, a.RoutingKey = append(a.Exchange[:0], p.Exchange...), append(a.RoutingKey[:0], p.RoutingKey...)
	a.Mandatory, a.Body, a.hasHeader, a.complete = p.Mandatory, a.Body[:0], false, false
	ch.assembly = a
}

func (s *Session) dropAssembly(ch *channel) {
	if a := ch.assembly; a != nil {
		s.link.Account().Charge(-a.charged)
		if a.charged, ch.assembly = 0, nil; cap(a.Body) <= maxPooledBodyBytes {
			assemblies.Put(a)
		}
	}
}

// maxPooledBodyBytes is the default limit on a message. Making a buffer anew costs half as much again as relaying it.
const maxPooledBodyBytes = 16 << 20

func (s *Session) continueMessage(ch *channel, f proto.Frame) {
	var err error
	switch a := ch.assembly; {
	case !a.hasHeader && f.Type == proto.FrameHeader:
		err = s.addHeader(a, f.Payload)
	case a.hasHeader && f.Type == proto.FrameBody:
		err = s.addBody(a, f.Payload)
	default:
		s.misplacedFrame(a, f)
		return
	}
	if a := ch.assembly; err != nil {
		s.fail(ch, proto.IDBasicPublish, err)
	} else if len(a.Body) == a.bodyBytes {
		a.complete = true
		s.publishAssembly(ch)
	}
}

func (s *Session) publishAssembly(ch *channel) {
	err := ch.core.Publish(&ch.assembly.Publication)
	if errors.Is(err, broker.ErrLater) {
		s.noteBlocked()
		s.list(ch)
		return
	}
	s.confirmWhatIsDue() // the broker is then done with the buffers
	s.dropAssembly(ch)
	if err != nil {
		s.fail(ch, proto.IDBasicPublish, err)
	}
}

func (s *Session) addHeader(a *assembly, payload []byte) error {
	class, bodyBytes, properties, err := proto.ParseContentHeader(payload)
	switch {
	case err != nil:
		return proto.Errorf(proto.FrameError, "cannot decode the content header: %v", err)
	case class != proto.ClassBasic:
		return proto.Errorf(proto.UnexpectedFrame, "expected content header for class %d, got one for class %d instead", proto.ClassBasic, class)
	}
	if err := s.options.Broker.CheckSize(bodyBytes); err != nil {
		return err
	}
	a.Properties, a.bodyBytes, a.hasHeader = append(a.Properties[:0], properties...), int(bodyBytes), true
	if cap(a.Body) > 2*a.bodyBytes+broker.MaxFrameBytes {
		a.Body = nil // a client that stalls must not hold a buffer that it could never fill
	}
	return s.charge(a, cap(a.Properties)+cap(a.Body))
}

// addBody grows the buffer as bytes arrive, not by what the header promises.
func (s *Session) addBody(a *assembly, part []byte) error {
	size := len(a.Body) + len(part)
	if size > a.bodyBytes {
		return proto.Errorf(proto.FrameError, "the body is longer than the %d bytes that its header gives", a.bodyBytes)
	}
	if size > cap(a.Body) {
		capacity := min(a.bodyBytes, 4*size)
		if err := s.charge(a, capacity-cap(a.Body)); err != nil {
			return err
		}
		a.Body = append(make([]byte, 0, capacity), a.Body...)
	}
	a.Body = append(a.Body, part...)
	return nil
}

func (s *Session) charge(a *assembly, n int) error {
	if !s.link.Account().Reserve(n) {
		return proto.Errorf(proto.ContentTooLarge, "the broker's memory limit leaves no room for a message of %d bytes; try again later", a.bodyBytes)
	}
	a.charged += n
	return nil
}

// misplacedFrame closes the connection for a frame that does not fit the message being assembled, or the lack of one.
func (s *Session) misplacedFrame(a *assembly, f proto.Frame) {
	switch {
	case f.Type != proto.FrameMethod && f.Type != proto.FrameHeader && f.Type != proto.FrameBody:
		s.unexpectedFrame(f)
	case a == nil:
		s.fail(nil, 0, proto.Errorf(proto.UnexpectedFrame, "expected method frame, got non method frame instead"))
	case a.hasHeader:
		s.fail(nil, proto.IDBasicPublish, proto.Errorf(proto.UnexpectedFrame, "expected content body, got non content body frame instead"))
	default:
		s.fail(nil, proto.IDBasicPublish, proto.Errorf(proto.UnexpectedFrame,
			"expected content header for class %d, got non content header frame instead", proto.ClassBasic))
	}
}
