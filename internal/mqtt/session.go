// Package mqtt is the protocol state of one connection that speaks MQTT 3.1, 3.1.1 or 5.
//
// What MQTT calls a session is a queue of the broker: its subscriptions are the queue's bindings,
// its expiry is the queue's, and the packets that are half way through QoS 2 are the queue's marks.
//
// A Session has no goroutine and no lock. Its connection calls Receive, Wake and Closed, one at a
// time. Packets are carried out in order, and one that the broker cannot take yet stays in the input.
package mqtt

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

type state uint8

const (
	connecting state = iota
	authenticating
	attaching // it takes over or makes its queue
	running
	closed
)

// Session serves one connection.
type Session struct {
	server  *Server
	conn    front.Conn
	state   state
	version byte

	handshake *handshake // nil once it is done

	link    *front.Link // nil until the client has logged in
	channel *broker.Channel
	seat    *seat
	will    *will

	queue    string
	kept     *broker.Queue // the queue, if it is durable and has its consumer
	declared bool
	hasQueue bool   // and its consumer
	durable  bool   // the queue is
	expiry   uint32 // seconds for which the session outlasts the connection

	steps    front.Steps // of the first packet in the input
	blocked  bool        // that packet waits for an alarm to end
	accepted bool        // the CONNACK has been sent
	warned   bool

	replies front.Replies[reply]
	holding int // how many of them no delivery may overtake

	inbound
	outbound
	subscriptions
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// New starts a session on a connection that has just been accepted.
func New(conn front.Conn, server *Server) *Session {
	conn.WakeAfter(server.HandshakeTimeout)
	return &Session{server: server, conn: conn, handshake: &handshake{deadline: time.Now().Add(server.HandshakeTimeout)}}
}

// Receive handles the whole packets at the start of data.
func (s *Session) Receive(data []byte) (consumed int) {
	if s.state == connecting {
		consumed = s.receiveConnect(data)
	}
	if s.state == running {
		work := scratches.Get().(*scratch)
		s.turn(func() error {
			used, err := s.receivePackets(work, data[consumed:])
			if consumed += used; err != nil || s.state != running {
				return err
			}
			return cmp.Or(s.advanceCopies(), s.link.HoldInput(len(data)-consumed))
		})
		work.staged = work.staged[:0]
		scratches.Put(work)
	}
	switch {
	case s.state == closed:
		return len(data)
	case (s.state == authenticating || s.state == attaching) && consumed < len(data):
		s.conn.Suspend()
	}
	return consumed
}

func (s *Session) receivePackets(work *scratch, data []byte) (consumed int, err error) {
	onlyAcks := s.replies.Len() == 0
	for s.state == running && !s.link.Paused() {
		header, body, size, err := splitPacket(data[consumed:], s.server.Broker.MaxMessageBytes())
		if err != nil {
			return consumed, err
		}
		if size == 0 || s.link.MustYield() {
			break
		}
		onlyAcks = onlyAcks && header == puback
		switch {
		case s.replies.Full():
			err = broker.ErrLater
		case !s.steps.Pending():
			err = s.handle(work, header, &reader{rest: body})
		}
		if err == nil && s.steps.Pending() {
			err = s.steps.Run()
		}
		if errors.Is(err, broker.ErrLater) {
			s.blocked = s.link.Postpone()
			break
		}
		if consumed += size; err != nil {
			return consumed, err
		}
	}
	if onlyAcks && s.state == running {
		s.link.PostponeAcks()
	}
	return consumed, nil
}

// handle carries out a packet, or sets its steps. After [broker.ErrLater] it can be called again.
func (s *Session) handle(work *scratch, header byte, r *reader) error {
	if header&0xF0 == publish {
		return s.receivePublish(work, header, r)
	}
	switch header {
	case puback, pubrec, pubrel, pubcomp:
		return s.receiveAck(header, r)
	case subscribe:
		return s.receiveSubscribe(r)
	case unsubscribe:
		return s.receiveUnsubscribe(r)
	case pingreq:
		return s.receivePing(r)
	case disconnect:
		return s.receiveDisconnect(r)
	}
	return violation("a client that is connected cannot send a packet that starts with %#x", header)
}

func (s *Session) receivePing(r *reader) error {
	if err := r.end(); err != nil {
		return err
	}
	if s.accepted {
		s.send(pingresp, nil)
	} else { // nothing may come ahead of the CONNACK
		s.oweFirst(pingresp, []byte{})
	}
	return nil
}

func (s *Session) send(header byte, body []byte) {
	s.conn.SetOutput(appendPacket(s.conn.Output(), header, body))
}

// Wake does whatever has become possible or due.
func (s *Session) Wake() {
	switch s.state {
	case connecting:
		if !time.Now().Before(s.handshake.deadline) {
			s.abort(violation("no CONNECT packet came within %v", s.server.HandshakeTimeout))
		}
	case authenticating: // the authenticator has a time limit of its own
		if verdict := s.handshake.login.Poll(); verdict != nil {
			s.admit(verdict)
		}
	case attaching:
		s.turn(s.attach)
	case running:
		s.turn(func() error {
			s.blocked = s.blocked && s.link.Blocked() != ""
			if err := s.advanceCopies(); err != nil {
				return err
			}
			return s.runTimers()
		})
	case closed:
	}
}

// turn runs work as a turn of the session's client, and then sends what that has made due. An error ends the session.
func (s *Session) turn(work func() error) {
	waited := false
	err := s.link.Turn(func() {
		err := work()
		if s.state == closed {
			return
		}
		if err == nil {
			err = s.replies.Send(s.sendReply)
		}
		if err == nil {
			err = s.sendWaiting()
		}
		if kicked := s.link.Kicked(); err == nil && kicked != nil {
			err = kicked
		}
		if waited = len(s.waiting) > 0; err != nil {
			s.abort(err)
		} else if s.state == running {
			s.link.Pause(s.blocked)
		}
	})
	switch {
	case s.state == closed:
	case err != nil: // where a panic has left the input is unknown, so no more is read
		s.abort(err)
	default:
		if !waited && len(s.waiting) > 0 { // the deliveries come after the work, and may need a sync
			s.conn.Wake()
		}
		s.link.SetTimer()
	}
}

var errSilent = failf(keepAliveTimeout, "nothing has come for one and a half times the keep alive")

func (s *Session) runTimers() error {
	if !s.link.Beat() {
		return errSilent
	}
	if !s.link.CheckDue() {
		return nil
	}
	if len(s.inFlight) == 0 { // a map never shrinks
		s.inFlight = nil
	}
	if err := s.link.CheckStall(); err != nil {
		return err
	}
	return s.channel.Overdue()
}

// abort ends the connection, and tells the client why if its version has a way to.
func (s *Session) abort(err error) {
	s.report(err)
	switch code := reasonOf(err); {
	case code == quotaExceeded && s.conn.Stalled(): // its output is the memory that is wanted
		s.conn.SetOutput(nil)
	case s.version == v5 && s.accepted:
		s.send(disconnect, appendExplanation([]byte{byte(code)}, err, s.maxPacketBytes))
	case s.version == v5:
		if code == dismissed || code == takenOver || code == keepAliveTimeout { // a CONNACK has no such codes
			code = unavailable
		}
		s.send(connack, appendExplanation([]byte{0, byte(code)}, err, s.maxPacketBytes))
	case s.version != 0 && !s.accepted && code != malformedPacket && code != protocolError:
		s.send(connack, []byte{0, code.returnCode()})
	}
	s.close()
}

// report logs why the connection ends, unless the audit trail has that.
func (s *Session) report(err error) {
	_, own := errors.AsType[*failure](err)
	switch {
	case errors.Is(err, errSilent): // the link has recorded it
	case own && s.link == nil, !front.RecordRefusal(s.link, err): // without a link, only the broker's own refusals are recorded
		s.log(front.LevelOf(err), "closing a connection", "reason", err.Error())
	}
}

// appendExplanation appends the properties of a packet that reports an error.
func appendExplanation(dst []byte, err error, limitBytes int) []byte {
	const maxBytes, overheadBytes = 1024, 16
	text := []byte(err.Error())
	if len(text) > min(maxBytes, limitBytes-overheadBytes) || !validText(text) {
		return appendProperties(dst, nil)
	}
	return appendProperties(dst, appendSized([]byte{reasonString}, text))
}

// close leaves the rest to Closed, whose turn has room for the will.
func (s *Session) close() {
	if s.state == authenticating {
		s.handshake.login.Abandon()
	}
	if s.state = closed; s.link != nil {
		s.link.Leave()
	}
	s.conn.Close()
}

// Closed gives back everything that the connection held.
func (s *Session) Closed(err error) {
	if s.state != connecting && s.state != closed {
		s.server.LogLoss(s.conn, s.link, err)
	}
	if s.state = closed; s.handshake != nil {
		s.handshake.login.Abandon()
	}
	if s.link == nil {
		return
	}
	if !s.accepted {
		s.dropWill()
	}
	_ = s.link.Turn(func() { // a failure has been logged
		s.link.Leave()
		s.settleWill()
		s.link.Close()
	})
	s.server.vacate(s.seat, s.will, s.willDelay())
}

func (s *Session) log(level slog.Level, message string, attributes ...any) {
	if s.seat != nil {
		attributes = append(attributes, "client_id", s.seat.clientID[:min(len(s.seat.clientID), broker.MaxNameBytes)])
	}
	s.server.Log(s.conn, s.link, level, message, append(attributes, "protocol", "mqtt")...)
}

// warnOnce keeps a client that goes on after a refusal from filling the log. The audit trail has its own quotas.
func (s *Session) warnOnce(message string, err error) {
	if !front.RecordRefusal(s.link, err) && !s.warned {
		s.warned = true
		s.log(slog.LevelWarn, message, "reason", err.Error())
	}
}
