package amqp10

import (
	"errors"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// link is our end of a link. It has the same handle as the client's.
type link struct {
	session    *session
	name       string
	handle     uint32
	address    string // of our end
	sends      bool   // it is a consumer's, and not a publisher's
	management bool
	sendMode   uint8
	maxBytes   uint64 // of a message, or 0
	temporary  string // the queue that was made for it, and goes with it

	deliveryCount, credit uint32
	echo, draining        bool // the client waits for a flow
	due                   bool // it is in session.due

	attached     bool // our attach is sent
	detached     bool // it does nothing more, and keeps its handle until the client has detached too
	chargedBytes int

	inbound
	outbound
}

// linkBytes is about what a link takes, with its consumer, apart from what its attach frame says.
const linkBytes = 1024

var errLinkMemory = refusal.New(refusal.Exhausted, "the broker's memory limit leaves no room for another link; try again later")

// attachment is a link that is being attached. Its step starts again after [broker.ErrLater].
type attachment struct {
	*link
	theirs, ours   wire.AttachFrame
	source, target wire.Terminus
	declared       bool // the reply must wait for the disk
}

func (s *session) attach(performative wire.Value) error {
	a, c := new(attachment), s.connection
	kept := wire.AppendValue(nil, performative)
	err := errors.Join(performative.Check(), a.theirs.Read(wire.Encoded(kept)))
	switch handle := a.theirs.Handle; {
	case err != nil:
		return err
	case handle > s.handleMax:
		return conditionf(framingError, "link handle value (%d) exceeds maximum link handle value (%d)", handle, s.handleMax)
	case s.links.get(handle) != nil:
		return sessionErrorf(handleInUse, "link handle %d is in use", handle)
	case !c.client.Memory().Reserve(linkBytes + len(kept)):
		c.client.RecordRefusal(errLinkMemory)
		return sessionError{conditionOf(errLinkMemory)}
	}
	theirs := &a.theirs
	a.link = &link{session: s, name: theirs.Name, handle: theirs.Handle, sends: theirs.Receiver, chargedBytes: linkBytes + len(kept)}
	a.ours = wire.AttachFrame{
		Name: theirs.Name, Handle: theirs.Handle, Receiver: !theirs.Receiver, SendMode: theirs.SendMode, Source: theirs.Source, Target: theirs.Target,
	}
	c.linkBytes += a.chargedBytes
	c.linkCount(a.link).Add(1)
	s.links.put(a.handle, a.link)
	c.steps.Add(a.step)
	return nil
}

func (a *attachment) step() error {
	if a.detached { // its session has ended meanwhile
		return nil
	}
	s, err := a.session, a.open()
	if errors.Is(err, broker.ErrLater) {
		return err
	}
	// A link is refused by attaching it to nothing, and then detaching it.
	if err != nil && a.sends {
		a.ours.Source = wire.Value{}
	} else if err != nil {
		a.ours.Target = wire.Value{}
	}
	frame, l := a.ours.Append(nil, s.channel), a.link
	if len(frame) > s.connection.frameMax {
		s.end(conditionf(frameSizeTooSmall, "the reply to an attach takes %d bytes, and the client's frames have at most %d", len(frame), s.connection.frameMax))
		return nil
	}
	owe := s.replies.Owe
	if a.declared {
		owe = s.replies.OweAfterAll
	}
	owe(always(func() { l.sendAttach(frame) }), replyBytes+len(frame))
	s.list()
	if err != nil {
		l.fail(err)
	}
	return nil
}

func (a *attachment) open() error {
	theirs := &a.theirs
	switch {
	case theirs.Target.Descriptor() == wire.Coordinator:
		return conditionf(notImplemented, "Transactions not supported")
	case theirs.Recovers:
		return conditionf(notImplemented, "Link recovery not supported")
	case theirs.ReceiveMode == wire.SettleSecond && theirs.SendMode != wire.SendSettled:
		return errSettleSecond
	}
	if err := errors.Join(a.source.Read(theirs.Source), a.target.Read(theirs.Target)); err != nil {
		return err
	}
	if err := checkOutcomes(a.source.Outcomes); err != nil {
		return err
	}
	if a.sends {
		return a.openSource()
	}
	return a.openTarget()
}

var errSettleSecond = conditionf(notImplemented, "rcv-settle-mode second not supported")

func (l *link) sendAttach(frame []byte) {
	conn := l.session.connection.conn
	conn.SetOutput(append(conn.Output(), frame...))
	l.attached = true
	if !l.sends {
		l.oweFlow()
	} else if l.consumer != nil && l.credit > 0 {
		l.consumer.Wake()
	}
}

// declareTemporary makes the link's own queue, unless it has one.
func (a *attachment) declareTemporary(prefix string) error {
	if a.temporary != "" {
		return nil
	}
	status, err := a.session.connection.client.DeclareQueue(broker.QueueSpec{NamePrefix: prefix}, true)
	a.temporary = status.Name
	return err
}

// findQueue checks that an address's queue exists, or declares it if the address is of that kind.
func (a *attachment) findQueue(to address, durable bool) error {
	client := a.session.connection.client
	_, err := client.FindQueue(string(to.key))
	if to.declares && refusal.Is(err, refusal.NotFound) {
		a.declared = true
		_, err = client.DeclareQueue(broker.QueueSpec{Name: string(to.key), Durable: durable}, false)
	}
	if refusal.Is(err, refusal.Locked) { // anyone may send to it, and a consumer is refused later
		return nil
	}
	return err
}

func (s *session) detach(performative wire.Value) error {
	var theirs wire.DetachFrame
	if err := theirs.Read(performative); err != nil {
		return err
	}
	l := s.links.get(theirs.Handle)
	if l == nil {
		return nil
	}
	l.forget()
	if !l.detached {
		l.detach(theirs.Closed, nil)
	}
	return nil
}

// forget frees the link's handle.
func (l *link) forget() {
	c := l.session.connection
	l.session.links.put(l.handle, nil)
	c.client.Memory().Charge(-l.chargedBytes)
	c.linkBytes -= l.chargedBytes
	c.linkCount(l).Add(-1)
}

func (c *Connection) linkCount(l *link) *atomic.Int32 {
	if l.sends {
		return &c.receivers
	}
	return &c.senders
}

// fail detaches the link for an error.
func (l *link) fail(err error) {
	if !l.detached {
		l.session.connection.report("detaching a link", err, "channel", l.session.channel, "link", l.name[:min(len(l.name), broker.MaxNameBytes)])
		l.detach(true, conditionOf(err))
	}
}

// detach may be called from the client's output.
func (l *link) detach(closed bool, reason *wire.Condition) {
	s, ours := l.session, wire.DetachFrame{Handle: l.handle, Closed: closed, Error: reason}
	l.release()
	s.connection.later(func() error {
		if conn := s.connection.conn; !s.endOwed {
			s.owe(func() { conn.SetOutput(ours.Append(conn.Output(), s.channel)) })
		}
		return nil
	})
}

// release gives back what the link holds. The broker's part of that is left to steps.
func (l *link) release() {
	if l.detached {
		return
	}
	s, c := l.session, l.session.connection
	l.detached = true
	l.dropAssembly()
	if s.unfinished != nil && s.unfinished.link == l {
		s.dropUnfinished()
		c.later(func() error {
			s.resumeSending()
			return nil
		})
	}
	if l.consumer != nil {
		c.later(l.consumer.Remove)
	}
	if l.temporary != "" {
		c.later(l.deleteTemporary)
	}
}

func (l *link) deleteTemporary() error {
	_, err := l.session.connection.client.DeleteQueue(l.temporary, false, false)
	if refusal.Is(err, refusal.Forbidden) { // it then goes with the connection
		return nil
	}
	return err
}

func (l *link) oweFlow() {
	if !l.due {
		l.due = true
		l.session.due = append(l.session.due, l)
		l.session.list()
	}
}

// sendFlow reports false if the link's flow must wait for a later turn.
func (l *link) sendFlow() (done bool) {
	if !l.attached {
		return false
	}
	if l.sends {
		return l.reportCredit()
	}
	return l.grantCredit()
}

func (l *link) state() *wire.FlowFrame {
	l.echo = false
	return &wire.FlowFrame{HasHandle: true, Handle: l.handle, DeliveryCount: l.deliveryCount, LinkCredit: l.credit}
}
