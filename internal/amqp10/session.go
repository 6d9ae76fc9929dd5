package amqp10

import (
	"math"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

const (
	maxLinks = 1024 // of a session
	// incomingWindow is so large that only links' credit ever holds a client back. That leaves its
	// management requests free during an alarm.
	incomingWindow = 1 << 30
)

// session is the protocol's side of a channel.
type session struct {
	connection *Connection
	core       *broker.Channel
	channel    uint16 // our number for it
	handleMax  uint32
	links      table[link]

	// Windows count frames.
	nextIncomingID, windowFrom   uint32 // the second is the first as the client was last told
	nextOutgoingID, remoteWindow uint32
	remoteOutgoingWindow         uint32      // only to show
	stalled                      bool        // a delivery has been declined for want of window
	unfinished                   *unfinished // the message during which the window closed
	lastTag                      uint64      // the core's of the last delivery, whose id is one less

	unconfirmed unconfirmed
	backlogged  int // how many of the connection's backlog are its own
	replies     front.Replies[reply]
	due         []*link // those that owe a flow
	listed      bool    // it is in Connection.busy

	ending  bool  // its frames are skipped
	endOwed bool  // it has nothing else left to send
	reason  error // for ending
}

// reply sends what is owed, or reports false if it cannot yet.
type reply func() (sent bool)

// replyBytes is about what a reply holds on to, apart from a frame's copy.
const replyBytes = 64

func (c *Connection) begin(remote uint16, performative wire.Value) error {
	var theirs wire.BeginFrame
	if err := theirs.Read(performative); err != nil {
		return err
	}
	// A client may use a number again before we have answered its end.
	local := c.byLocal.free(uint32(remote))
	switch {
	case remote > c.channelMax:
		return conditionf(framingError, "channel number (%d) exceeds maximum channel number (%d)", remote, c.channelMax)
	case c.byRemote.get(uint32(remote)) != nil || theirs.Answers:
		return conditionf(illegalState, "a session cannot begin twice on channel %d", remote)
	case local > uint32(c.channelMax):
		return conditionf(resourceLimitExceeded, "all %d channels have sessions that have not yet ended", local)
	}
	core, err := c.client.OpenChannel(uint16(local))
	if err != nil {
		return err
	}
	if err := core.SelectConfirms(); err != nil {
		core.Close()
		return err
	}
	s := &session{
		connection: c, core: core, channel: uint16(local), handleMax: min(theirs.HandleMax, maxLinks-1), replies: front.NewReplies[reply](c.client),
		nextIncomingID: theirs.NextOutgoingID, windowFrom: theirs.NextOutgoingID, remoteWindow: theirs.IncomingWindow, remoteOutgoingWindow: theirs.OutgoingWindow,
	}
	c.byRemote.put(uint32(remote), s)
	c.byLocal.put(local, s)
	ours := wire.BeginFrame{RemoteChannel: remote, Answers: true, IncomingWindow: incomingWindow, OutgoingWindow: math.MaxUint32, HandleMax: s.handleMax}
	c.conn.SetOutput(ours.Append(c.conn.Output(), s.channel))
	return nil
}

// sessionError is one that ends only the session whose frame has caused it.
type sessionError struct{ *wire.Condition }

func (e sessionError) Unwrap() error { return e.Condition }

func sessionErrorf(name, format string, args ...any) error {
	return sessionError{conditionf(name, format, args...)}
}

// handle carries out one of the session's frames.
func (s *session) handle(kind wire.Descriptor, performative wire.Value, payload []byte) (isAck bool, err error) {
	switch {
	case kind == wire.End:
		s.connection.byRemote.remove(s)
		s.end(nil)
	case s.ending:
	case kind == wire.Transfer:
		var t wire.TransferFrame
		if err = t.Read(performative); err == nil {
			err = s.transfer(&t, payload)
		}
	case kind == wire.Disposition:
		var d wire.DispositionFrame
		if err = d.Read(performative); err == nil {
			isAck, err = s.disposition(&d)
		}
	case kind == wire.Flow:
		isAck, err = s.flow(performative)
	case s.replies.Full():
		err = sessionErrorf(resourceLimitExceeded, "too many replies are waiting, for the disk or behind a management response that has no credit")
	case kind == wire.Attach:
		err = s.attach(performative)
	default:
		err = s.detach(performative)
	}
	return isAck, err
}

func (s *session) link(handle uint32) (*link, error) {
	if l := s.links.get(handle); l != nil {
		return l, nil
	}
	return nil, sessionErrorf(unattachedHandle, "Unattached link handle: %d", handle)
}

// flow takes the client's window, and its credit for a link.
func (s *session) flow(performative wire.Value) (unanswered bool, err error) {
	var theirs wire.FlowFrame
	if err := theirs.Read(performative); err != nil {
		return false, err
	}
	inFlight := s.nextOutgoingID - theirs.NextIncomingID
	if int32(inFlight) < 0 {
		return false, sessionErrorf(windowViolation, "next-incoming-id from FLOW (%d) leads next-outgoing-id (%d)", theirs.NextIncomingID, s.nextOutgoingID)
	}
	s.remoteWindow = theirs.IncomingWindow - min(inFlight, theirs.IncomingWindow)
	s.remoteOutgoingWindow = theirs.OutgoingWindow
	s.resumeSending()
	if !theirs.HasHandle {
		if theirs.Echo {
			s.sendFlow(&wire.FlowFrame{})
		}
		return !theirs.Echo, nil
	}
	l, err := s.link(theirs.Handle)
	if err != nil || l.detached {
		return false, err
	}
	if l.sends && theirs.HasLinkCredit {
		if err := l.takeCredit(&theirs); err != nil {
			return false, err
		}
	}
	if l.echo = l.echo || theirs.Echo; l.echo || l.draining {
		l.oweFlow()
	}
	return !l.due, nil
}

// sendFlow adds the session's state to a link's, if any.
func (s *session) sendFlow(ours *wire.FlowFrame) {
	ours.NextIncomingID, ours.IncomingWindow, s.windowFrom = s.nextIncomingID, incomingWindow, s.nextIncomingID
	ours.NextOutgoingID, ours.OutgoingWindow = s.nextOutgoingID, math.MaxUint32
	conn := s.connection.conn
	conn.SetOutput(ours.Append(conn.Output(), s.channel))
}

// owe has send called when what the session has done so far is on disk.
func (s *session) owe(send func()) {
	s.replies.Owe(always(send), replyBytes)
	s.list()
}

func always(send func()) reply {
	return func() bool {
		send()
		return true
	}
}

func (s *session) list() {
	if !s.listed {
		s.listed = true
		s.connection.busy = append(s.connection.busy, s)
	}
}

func (s *session) owes() bool { return s.replies.Len() > 0 || len(s.due) > 0 || s.ending && !s.endOwed }

// sendOwed ends a turn.
func (s *session) sendOwed() error {
	if s.ending && !s.endOwed && s.backlogged == 0 && !s.connection.steps.Pending() {
		s.endOwed = true
		s.owe(s.sendEnd)
	}
	if s.replies.Len() > 0 {
		if err := s.replies.Send(sendReply); err != nil {
			return err
		}
	}
	stillDue := s.due[:0]
	for _, l := range s.due {
		if l.due = !l.detached && !l.sendFlow(); l.due {
			stillDue = append(stillDue, l)
		}
	}
	clear(s.due[len(stillDue):])
	s.due = stillDue
	return nil
}

func sendReply(send *reply, failure error) (sent bool, err error) {
	return failure == nil && (*send)(), failure
}

// end ends the session, with an error or none, once its messages are stored and have their outcomes.
func (s *session) end(err error) {
	if s.ending {
		return
	}
	if err != nil {
		s.connection.report("ending a session", err, "channel", s.channel)
	}
	s.ending, s.reason = true, err
	s.core.StopConsumers()
	for _, l := range s.links {
		if l != nil {
			l.consumer = nil // closing the channel ends them all at once
			l.release()
			l.forget()
		}
	}
	s.list()
}

func (s *session) sendEnd() {
	c := s.connection
	s.core.Close()
	c.byLocal.put(uint32(s.channel), nil)
	c.conn.SetOutput(wire.AppendEnd(c.conn.Output(), s.channel, conditionOf(s.reason)))
}
