// Package amqp10 is the protocol state of one connection that speaks AMQP 1.0, with RabbitMQ's
// addresses and its management node.
//
// A connection has no goroutine and no lock. Its socket calls Receive, Wake and Closed, one at a
// time, and each call is one turn of its [broker.Client]. Each session is a channel of that client.
//
// Transfers, flows and dispositions are handled where they lie in the input. Anything else becomes a
// step, and no further frame is read until that is done. Its reply is owed until its effects are on disk.
package amqp10

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/netpoll"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// Options is shared by all connections.
type Options struct {
	front.Options
	// Properties describe the broker to its clients, as pairs of a name and a value.
	Properties [][2]string
	// Heartbeat is how long a client may stay silent. 0 means for ever.
	Heartbeat time.Duration
	// MaxSessions bounds the sessions of a connection.
	MaxSessions uint16
}

type state int

const (
	awaitingSASLHeader state = iota
	awaitingSASLInit
	awaitingSASLResponse
	authenticating
	awaitingHeader
	awaitingOpen
	running
	leaving // no more is read, and what the client is owed comes before the close
	closing // the close is sent, and we wait for the client's, or for its hanging up
	closed
)

// Connection serves one socket.
type Connection struct {
	options *Options
	conn    front.Conn
	state   state

	handshake *handshake // nil once it is done
	deadline  time.Time  // of the handshake, or of closing
	lastError error      // what it is leaving for, if not at the client's wish

	client       *front.Link // nil until it is open
	vhost        *broker.VHost
	vhostVersion uint64 // when the links' targets were last checked
	containerID  string
	frameMax     int // of the frames that are sent
	channelMax   uint16
	renewal      front.Login // of its token
	linkBytes    int         // what its links are charged

	senders, receivers atomic.Int32 // its links, by the client's role

	// Each side numbers the sessions for itself.
	byRemote, byLocal table[session]
	busy              []*session // those that owe something

	steps   front.Steps
	backlog backlog

	incoming message.AMQP10
	head     []byte // of the message that is being sent
}

// New starts on a socket that has just been accepted.
func New(conn front.Conn, options *Options) *Connection {
	c := &Connection{options: options, conn: conn, handshake: &handshake{}}
	c.setDeadline(options.HandshakeTimeout)
	return c
}

// Beside returns a front end that serves AMQP 1.0 to a client that starts with its header, and leaves the rest to other.
func Beside(other front.End, options *Options) front.End {
	return func(conn front.Conn) netpoll.Handler {
		return &chooser{Handler: other(conn), conn: conn, options: options}
	}
}

type chooser struct {
	netpoll.Handler
	conn    front.Conn
	options *Options // nil once it has chosen
}

func (h *chooser) Receive(data []byte) int {
	if h.options != nil {
		if len(data) < len(wire.ProtocolHeader) {
			return 0
		}
		if header := string(data[:len(wire.ProtocolHeader)]); header == wire.SASLProtocolHeader || header == wire.ProtocolHeader {
			h.Handler = New(h.conn, h.options)
		}
		h.options = nil
	}
	return h.Handler.Receive(data)
}

// Receive handles the whole frames at the start of data.
func (c *Connection) Receive(data []byte) (consumed int) {
	if c.state < running {
		consumed = c.receiveHandshake(data)
	}
	if c.state == running {
		c.turn(func() {
			consumed += c.receiveFrames(data[consumed:])
			if c.state != running {
				return
			}
			if err := c.client.HoldInput(len(data) - consumed); err != nil {
				c.closeNow(err)
				c.hangUp()
			}
		})
	}
	if c.state == closing {
		consumed += c.receiveWhileClosing(data[consumed:])
	}
	if c.state == leaving || c.state == closed {
		return len(data)
	}
	return consumed
}

func (c *Connection) receiveFrames(data []byte) (consumed int) {
	onlyAcks := true
	for c.state == running && !c.client.Paused() {
		f, size, err := wire.ReadFrame(data[consumed:], broker.MaxFrameBytes)
		if err != nil {
			c.fail(err)
			break
		}
		if size == 0 || c.client.MustYield() {
			break
		}
		if c.steps.Pending() {
			err = c.steps.Run()
		}
		if err == nil && len(f.Body) > 0 && c.state == running {
			var isAck bool
			isAck, err = c.handle(f)
			onlyAcks = onlyAcks && isAck
		}
		if errors.Is(err, broker.ErrLater) {
			if c.client.Postpone() { // an alarm holds up only the backlog
				c.conn.Suspend()
			}
			break
		}
		consumed += size
		if err != nil {
			c.refuseFrame(f, err)
		}
	}
	if onlyAcks && c.state == running { // nothing that the client could take as their receipt will be sent
		c.client.PostponeAcks()
	}
	return consumed
}

// handle carries out a frame, and reports whether it was one that is never answered.
func (c *Connection) handle(f wire.Frame) (isAck bool, err error) {
	if f.Type != wire.FrameAMQP {
		return false, conditionf(framingError, "a frame of type %d has no place on an open connection", f.Type)
	}
	s := c.byRemote.get(uint32(f.Channel))
	if s != nil && !s.ending {
		var t wire.TransferFrame
		if payload, ok := t.ReadUsual(f.Body); ok {
			return false, s.transfer(&t, payload)
		}
		var d wire.DispositionFrame
		if d.ReadUsual(f.Body) {
			return s.disposition(&d)
		}
	}
	performative, payload, err := wire.Read(f.Body)
	kind := performative.Descriptor()
	switch {
	case err != nil:
		return false, err
	case kind == wire.Close:
		c.leave(nil)
		return false, nil
	case kind == wire.Begin:
		return false, c.begin(f.Channel, performative)
	case kind < wire.Attach || kind > wire.End:
		return false, conditionf(illegalState, "a frame on channel %d holds no performative that an open connection takes", f.Channel)
	case s == nil:
		return false, conditionf(illegalState, "no session has begun on channel %d", f.Channel)
	}
	return s.handle(kind, performative, payload)
}

// refuseFrame ends a frame's session, if the error is only that one's, and otherwise the connection.
func (c *Connection) refuseFrame(f wire.Frame, err error) {
	if _, ok := errors.AsType[sessionError](err); ok {
		c.byRemote[f.Channel].end(err)
	} else {
		c.fail(err)
	}
}

// Wake does whatever has become possible or due.
func (c *Connection) Wake() {
	switch {
	case c.state == running || c.state == leaving:
		c.turn(c.runTimers)
	case c.state == closed:
	case c.state == authenticating: // the authenticator has a time limit of its own
		if verdict := c.handshake.login.Poll(); verdict != nil {
			c.setDeadline(c.options.HandshakeTimeout) // the wait was the broker's, not the client's
			c.answerLogin(verdict)
		}
	case !time.Now().Before(c.deadline):
		if c.state < running {
			c.log(slog.LevelWarn, "closing a connection that passed the handshake timeout", "limit", c.options.HandshakeTimeout)
		}
		c.hangUp()
	}
}

// turn runs work as a turn of the client, and then sends what that has made due.
func (c *Connection) turn(work func()) {
	err := c.client.Turn(func() {
		c.checkTargets()
		work()
		if c.state > leaving {
			return
		}
		if err := c.catchUp(); err != nil {
			c.closeNow(err)
			return
		}
		if reason := c.client.Kicked(); reason != nil {
			c.dismiss(reason)
		}
		if c.state == leaving {
			c.finishLeaving()
		}
	})
	if err != nil && c.state <= leaving { // where a panic has left the input is unknown, so no more is read
		_ = c.client.Turn(func() { c.closeNow(err) })
		c.hangUp()
	}
	if c.state <= leaving {
		c.client.SetTimer()
	}
}

// catchUp goes on with what had to wait, writes what the turn has done, and sends what the sessions owe.
func (c *Connection) catchUp() error {
	if err := c.steps.Run(); err != nil && !errors.Is(err, broker.ErrLater) {
		return err
	}
	if err := c.publishBacklog(); err != nil {
		return err
	}
	if err := c.client.Flush(); err != nil {
		return err
	}
	c.incoming = message.AMQP10{} // it would keep the input's memory
	stillBusy := c.busy[:0]
	for _, s := range c.busy {
		if err := s.sendOwed(); err != nil {
			return err
		}
		if s.listed = s.owes(); s.listed {
			stillBusy = append(stillBusy, s)
		}
	}
	clear(c.busy[len(stillBusy):])
	c.busy = stillBusy
	return nil
}

// later adds a step from where none can be run, such as the client's output.
func (c *Connection) later(step func() error) {
	c.steps.Add(step)
	c.conn.Wake()
}

func (c *Connection) runTimers() {
	if !c.client.Beat() {
		c.conn.SetOutput(wire.AppendClose(c.conn.Output(),
			conditionf(resourceLimitExceeded, "no frame received from client within idle timeout threshold")))
		c.hangUp()
		return
	}
	if !c.client.CheckDue() {
		return
	}
	for _, s := range c.byLocal {
		if s != nil && !s.ending {
			if err := s.core.Overdue(); err != nil {
				s.end(err)
			}
		}
	}
	if err := c.client.CheckStall(); err != nil {
		c.closeNow(err)
	}
}

func (c *Connection) log(level slog.Level, message string, attributes ...any) {
	c.options.Log(c.conn, c.client, level, message, append(attributes, "protocol", "amqp10")...)
}

// report records or logs an error that ends a link, a session or the connection.
func (c *Connection) report(what string, err error, attributes ...any) {
	if !front.RecordRefusal(c.client, err) {
		c.log(front.LevelOf(err), what, append(attributes, "reason", conditionOf(err).Error())...)
	}
}
