package amqp10

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// outbound is the part of a link that sends messages to the client.
type outbound struct {
	consumer *broker.Consumer
	filter   wire.Value // those in force
}

// output is the connection as the broker sees it: it turns deliveries and notices into frames.
type output Connection

func (o *output) Full() bool { return o.client.Full() }

// linkOf returns the link of a consumer, whose tag is the handle in decimal. It is nil once the client has detached.
func linkOf[B wire.Bytes](s *session, tag B) *link {
	var handle uint32
	for i := range len(tag) {
		handle = 10*handle + uint32(tag[i]-'0')
	}
	return s.links.get(handle)
}

// maxKeptHeadBytes bounds the scratch space that an idle connection has.
const maxKeptHeadBytes = 4 << 10

func (o *output) Deliver(d *broker.Delivery) {
	s := o.byLocal[d.Channel]
	l := linkOf(s, d.ConsumerTag)
	if d.Declined = l == nil || !l.maySend(); d.Declined {
		return
	}
	head, rest := d.AppendAMQP10(o.head[:0])
	if cap(head) <= maxKeptHeadBytes {
		o.head = head
	}
	if err := l.checkSize(len(head) + len(rest)); err != nil {
		d.Declined = true
		l.fail(err)
		return
	}
	l.send(d.Tag, head, rest)
}

func (o *output) Cancelled(channel uint16, consumerTag string) {
	l := linkOf(o.byLocal[channel], consumerTag)
	if l == nil || l.consumer == nil {
		return
	}
	if err := l.consumer.CheckAccess(); err != nil {
		l.fail(err)
	} else {
		l.fail(errDeleted(l.consumer.QueueName()))
	}
}

// maySend reports whether the link can start a message. If it lacks only the session's window, it is woken when that opens.
func (l *link) maySend() bool {
	s := l.session
	if s.remoteWindow == 0 || s.unfinished != nil {
		s.stalled = true
		return false
	}
	return l.attached && !l.detached && l.credit > 0
}

// unfinished is the rest of a message that waits for the session's window.
type unfinished struct {
	link         *link
	id           uint32
	payload      []byte
	chargedBytes int
}

// send sends a message, whose payload is in two pieces.
func (l *link) send(tag uint64, head, rest []byte) {
	s, id := l.session, uint32(tag-1)
	s.lastTag = tag
	l.deliveryCount++
	l.credit--
	if head, rest = l.sendFrames(id, head, rest); len(head)+len(rest) > 0 {
		payload := slices.Concat(head, rest)
		s.unfinished = &unfinished{l, id, payload, len(payload)}
		s.connection.client.Account().Charge(len(payload))
	}
}

// sendFrames sends as much of a payload as the window allows, and returns what is left.
func (l *link) sendFrames(id uint32, head, rest []byte) (_, _ []byte) {
	s, c := l.session, l.session.connection
	out := c.conn.Output()
	for left := len(head) + len(rest); left > 0 && s.remoteWindow > 0; {
		n := min(left, c.frameMax-wire.TransferHeadBytes)
		ofHead := min(n, len(head))
		left -= n
		out = wire.AppendTransferHead(out, s.channel, l.handle, id, l.sendMode == wire.SendSettled, left > 0, n)
		out = append(append(out, head[:ofHead]...), rest[:n-ofHead]...)
		head, rest = head[ofHead:], rest[n-ofHead:]
		s.nextOutgoingID++
		s.remoteWindow--
	}
	c.conn.SetOutput(out)
	return head, rest
}

// resumeSending goes on with what has waited for the window.
func (s *session) resumeSending() {
	if u := s.unfinished; u != nil {
		if _, u.payload = u.link.sendFrames(u.id, nil, u.payload); len(u.payload) > 0 {
			return
		}
		s.dropUnfinished()
	}
	if !s.stalled || s.remoteWindow == 0 {
		return
	}
	s.stalled = false
	for _, l := range s.links {
		if l != nil && l.consumer != nil && !l.detached {
			l.consumer.Wake()
		}
	}
}

func (s *session) dropUnfinished() {
	s.connection.client.Account().Charge(-s.unfinished.chargedBytes)
	s.unfinished = nil
}

// takeCredit takes a receiver's flow, whose credit counts from the deliveries that it had seen.
func (l *link) takeCredit(theirs *wire.FlowFrame) error {
	inFlight := uint32(max(int32(l.deliveryCount-theirs.DeliveryCount), 0))
	credit := theirs.LinkCredit - min(inFlight, theirs.LinkCredit)
	if l.consumer != nil {
		if err := l.consumer.SetCredit(int(credit)); err != nil {
			return err
		}
	}
	l.credit, l.draining = credit, theirs.Drain
	return nil
}

// reportCredit answers a drain or an echo, and reports false while messages must go first.
func (l *link) reportCredit() (done bool) {
	s := l.session
	switch {
	case !l.draining && !l.echo: // a later flow has called off the drain
		return true
	case s.unfinished != nil && s.unfinished.link == l:
		return false
	case l.draining && l.consumer != nil && !l.consumer.Drain():
		return false
	case l.draining:
		l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
	}
	ours := l.state()
	ours.Drain, ours.HasAvailable, l.draining = l.draining, true, false
	if l.consumer != nil {
		ours.Available = uint32(l.consumer.Available())
	}
	s.sendFlow(ours)
	return true
}

// disposition takes the client's outcome for a range of deliveries.
func (s *session) disposition(theirs *wire.DispositionFrame) (unanswered bool, err error) {
	state := theirs.State.Descriptor()
	if !theirs.Receiver || !theirs.Settled && (theirs.State.IsNull() || state == wire.Received) {
		return true, nil
	}
	first, last := s.tagOf(theirs.First), min(s.tagOf(theirs.Last), s.lastTag)
	verdict := broker.Ack
	switch {
	case state == wire.Accepted:
	case state == wire.Rejected:
		verdict = broker.Reject
	case state == wire.Released || state == wire.Received || theirs.State.IsNull():
		verdict = broker.Release
	case state == wire.Modified:
		if verdict, err = s.modify(first, last, theirs.State); err != nil {
			return false, err
		}
	default:
		return false, sessionErrorf(invalidField, "Unrecognised state in DISPOSITION")
	}
	c := s.connection
	c.letOvertake()
	if err := s.core.AnswerRange(first, last, verdict); err != nil || theirs.Settled {
		return verdict == broker.Ack, err
	}
	theirs.Receiver, theirs.Settled = false, true
	if state != wire.Accepted && len(theirs.State.Data) > wire.MinFrameBytes/2 { // it might not fit in the client's frames
		theirs.State = wire.Value{}
	}
	c.conn.SetOutput(theirs.Append(c.conn.Output(), s.channel))
	return false, nil
}

// tagOf returns the core's tag for a delivery id. Ids wrap around, so it is the nearest to the last.
func (s *session) tagOf(id uint32) uint64 {
	return uint64(max(int64(s.lastTag)+int64(int32(id-uint32(s.lastTag-1))), 0))
}

// modify applies the annotations of the modified outcome, and returns its verdict.
func (s *session) modify(first, last uint64, state wire.Value) (broker.Verdict, error) {
	var m wire.Modification
	if err := m.Read(state); err != nil {
		return 0, err
	}
	if annotations := m.Annotations.Items(); annotations.Len() > 0 {
		if err := s.core.Annotate(first, last, m.Annotations); errors.Is(err, broker.ErrLater) {
			return 0, err
		} else if err != nil {
			return 0, sessionError{conditionOf(err)}
		}
	}
	switch {
	case m.Undeliverable:
		return broker.Reject, nil
	case m.Failed:
		return broker.RequeueFailed, nil
	}
	return broker.Release, nil
}
