// Package stomp is the protocol state of one connection that speaks STOMP 1.0, 1.1 or 1.2, with
// RabbitMQ's destinations and headers.
//
// A session has no goroutine and no lock. Its connection calls Receive, Wake and Closed, one at a
// time. Frames are carried out in order, and one that the broker cannot take yet stays in the input.
package stomp

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/refusal"
)

// Options is shared by all sessions.
type Options struct {
	front.Options
	// Server is the product and version that clients are told, such as "RabbitMQ/4.2.5".
	Server string
	// ChannelMax bounds a connection's channels. Each subscription that is acknowledged has one.
	ChannelMax uint16
}

// MaxFrameBytes is the most input that a session leaves unconsumed while it waits for more.
func MaxFrameBytes(maxMessageBytes int) int { return maxHeadBytes + maxMessageBytes }

type state int

const (
	connecting state = iota
	authenticating
	running
	leaving // no more is read, and the receipts that are owed come before the end
	closed
)

// Session serves one connection.
type Session struct {
	options *Options
	conn    front.Conn
	state   state
	parser  parser

	handshake *handshake // nil once it is done

	link  *front.Link // nil until the client has logged in
	vhost *broker.VHost
	id    string
	main  *broker.Channel // publishes, and holds the subscriptions that are not acknowledged

	steps   front.Steps // of the first frame in the input
	blocked bool        // that frame waits for an alarm to end

	declared map[string]string // the queues that it has declared, by their own names
	receipts front.Replies[receipt]
	farewell front.Wait // of the last of them, once the client has disconnected
	subscriptions
	transactions

	lastError   error // ends a session that is leaving
	lastReceipt string
}

// scratch is the memory that one call of Receive works in.
type scratch struct {
	frame   frame
	headers []byte
	staged  []byte // what publications point to until the turn ends
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// New starts a session on a connection that has just been accepted.
func New(conn front.Conn, options *Options) *Session {
	conn.WakeAfter(options.HandshakeTimeout)
	return &Session{
		options: options, conn: conn, parser: parser{maxHeadBytes: maxLoginBytes, maxBodyBytes: maxLoginBytes},
		handshake: &handshake{deadline: time.Now().Add(options.HandshakeTimeout)},
	}
}

// Receive handles the whole frames at the start of data.
func (s *Session) Receive(data []byte) (consumed int) {
	work := scratches.Get().(*scratch)
	if s.state == connecting {
		consumed = s.receiveConnect(&work.frame, data)
	}
	if s.state == running {
		s.turn(func() {
			consumed += s.receiveFrames(work, data[consumed:])
			if s.state != running {
				return
			}
			if err := s.link.HoldInput(len(data) - consumed); err != nil {
				s.abort(err)
			}
		})
	}
	work.release()
	switch {
	case s.state >= leaving:
		return len(data)
	case s.state == authenticating && consumed < len(data):
		s.conn.Suspend()
	}
	return consumed
}

func (w *scratch) release() {
	clear(w.frame.headers[:cap(w.frame.headers)]) // they would keep the input's memory
	w.frame.command, w.frame.body, w.staged = nil, nil, w.staged[:0]
	scratches.Put(w)
}

func (s *Session) receiveFrames(work *scratch, data []byte) (consumed int) {
	f := &work.frame
	for s.state == running && !s.link.Paused() {
		consumed += gap(data[consumed:])
		size, err := s.parser.parse(f, data[consumed:])
		if err != nil {
			s.leave(err, "")
			break
		}
		if size == 0 || s.link.MustYield() {
			break
		}
		if err = s.carryOut(work, f); errors.Is(err, broker.ErrLater) {
			s.blocked = s.link.Postpone()
			break
		}
		consumed += size
		if err != nil {
			s.refuse(f, err)
		}
	}
	return consumed
}

// carryOut handles a frame, or goes on with the steps that it left in an earlier turn.
func (s *Session) carryOut(work *scratch, f *frame) (err error) {
	switch {
	case s.receipts.Full():
		return broker.ErrLater
	case !s.steps.Pending():
		err = s.handle(work, f)
	}
	if err != nil {
		s.steps = front.Steps{}
		return err
	}
	err = s.steps.Run()
	if id, wanted := f.lookUp("receipt"); wanted && err == nil && string(f.command) != "SEND" {
		s.oweReceipt(string(id))
	}
	return err
}

// handle carries out a frame, or sets its steps. After [broker.ErrLater] it can be called again.
func (s *Session) handle(work *scratch, f *frame) error {
	switch string(f.command) {
	case "SEND":
		return s.send(work, f)
	case "ACK":
		return s.answer(f, broker.Ack)
	case "NACK":
		if f.flag("requeue", true) {
			return s.answer(f, broker.Requeue)
		}
		return s.answer(f, broker.Reject)
	case "SUBSCRIBE":
		return s.subscribe(f)
	case "UNSUBSCRIBE":
		return s.unsubscribe(f)
	case "BEGIN", "COMMIT", "ABORT":
		return s.transact(f)
	case "DISCONNECT":
		if f.has("receipt") {
			s.farewell = s.link.After(farewellDelay)
		}
		s.leave(nil, "")
		return nil
	case "CONNECT", "STOMP":
		return fatalf("Bad CONNECT", "The client is connected already")
	}
	return passingf("Bad command", "Could not interpret command %.40q\n", f.command)
}

// refuse answers a frame that has failed. A transaction must not be committed without one of its frames.
func (s *Session) refuse(f *frame, err error) {
	if problemOf(err).passing && s.open[f.text("transaction")] == nil {
		s.sendError(err, "receipt-id", f.text("receipt"))
		return
	}
	s.leave(err, f.text("receipt"))
}

// Wake does whatever has become possible or due.
func (s *Session) Wake() {
	switch s.state {
	case connecting:
		if !time.Now().Before(s.handshake.deadline) {
			s.abort(fatalf("Login timeout", "No CONNECT frame came within %v", s.options.HandshakeTimeout))
		}
	case authenticating: // the authenticator has a time limit of its own
		if verdict := s.handshake.login.Poll(); verdict != nil {
			s.admit(verdict)
		}
	case running, leaving:
		s.turn(func() {
			s.blocked = s.blocked && s.link.Blocked() != ""
			s.closeCancelled()
			s.runTimers()
		})
	case closed:
	}
}

// turn runs work as a turn of the session's client, and then sends what that has made due.
func (s *Session) turn(work func()) {
	err := s.link.Turn(func() {
		if work(); s.state == closed {
			return
		}
		err := s.receipts.Send(s.sendReceipt)
		switch kicked := s.link.Kicked(); {
		case s.state == closed:
		case err != nil:
			s.abort(err)
		case kicked != nil:
			s.abort(kicked)
		case s.state == leaving && s.receipts.Len() == 0 && !s.link.Busy():
			s.abort(s.lastError)
		default:
			s.link.Pause(s.state == running && s.blocked)
		}
	})
	switch {
	case s.state == closed:
	case err != nil: // where a panic has left the input is unknown, so no more is read
		_ = s.link.Turn(func() { s.abort(err) }) // a failure has been logged
		s.conn.Close()
	default:
		s.link.SetTimer()
	}
}

func (s *Session) runTimers() {
	if !s.link.Beat() {
		s.sendError(fatalf("Missed heart-beats", "Nothing has come for twice the agreed time"), "", "")
		s.abort(nil)
		return
	}
	if !s.link.CheckDue() {
		return
	}
	err := s.link.CheckStall()
	for _, ch := range s.channels {
		if err == nil {
			err = ch.Overdue()
		}
	}
	if err != nil {
		s.abort(err)
	}
}

// leave ends the session, with an error or none, once the frames before have had their receipts.
func (s *Session) leave(err error, receipt string) {
	s.state, s.lastError, s.lastReceipt = leaving, err, receipt
	_ = s.link.HoldInput(0) // giving back cannot fail
	s.link.Leave()
}

// abort ends the session now. If it has a link, it is called within a turn.
func (s *Session) abort(err error) {
	if err != nil && (s.link == nil || !s.link.RecordRefusal(err)) {
		s.log(front.LevelOf(err), "closing a connection", "reason", err.Error())
	}
	switch {
	case err == nil:
	case refusal.Is(err, refusal.Exhausted) && s.conn.Stalled(): // its output is the memory that is wanted
		s.conn.SetOutput(nil)
	case errors.Is(err, s.lastError):
		s.sendError(err, "receipt-id", s.lastReceipt)
	default:
		s.sendError(err, "", "")
	}
	if s.link != nil {
		s.link.Close()
	}
	s.state = closed
	s.conn.Close()
}

// Closed gives back everything that the connection held.
func (s *Session) Closed(err error) {
	if s.state == authenticating || s.state == running {
		s.options.LogLoss(s.conn, s.link, err)
	}
	if s.handshake != nil {
		s.handshake.login.Abandon()
	}
	if s.link != nil {
		_ = s.link.Turn(s.link.Close) // a failure has been logged
	}
	s.state = closed
}

func (s *Session) log(level slog.Level, message string, attributes ...any) {
	s.options.Log(s.conn, s.link, level, message, append(attributes, "protocol", "stomp")...)
}
