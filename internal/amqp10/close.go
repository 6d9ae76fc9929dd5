package amqp10

import (
	"log/slog"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// closeTimeout is how long a client has to answer our close, or to hang up after its own.
const closeTimeout = 3 * time.Second

// fail closes the connection for an error. If outcomes have gone ahead of blocked messages, those are
// stored first: a client that sends a result and then accepts its input must not lose both.
func (c *Connection) fail(err error) {
	switch {
	case !c.backlog.overtaken:
		c.closeNow(err)
	case c.state == running:
		c.leave(err)
		c.conn.Wake()
	}
}

// dismiss closes a connection that the broker has kicked.
func (c *Connection) dismiss(reason *refusal.Error) {
	c.fail(reason)
	if reason.Kind == refusal.Exhausted && c.state == closing { // its buffers are wanted now
		c.hangUp()
	}
}

// leave ends the connection, with an error or none, once what the client has sent is stored and answered.
func (c *Connection) leave(err error) {
	c.state, c.lastError = leaving, err
	_ = c.client.HoldInput(0) // giving back cannot fail
	c.client.Leave()
}

func (c *Connection) finishLeaving() {
	unfinished := func(s *session) bool { return s != nil && (s.core.Unconfirmed() || s.replies.Len() > 0) }
	if c.steps.Pending() || len(c.backlog.messages) > 0 || c.client.Busy() || slices.ContainsFunc(c.byLocal, unfinished) {
		return
	}
	c.closeNow(c.lastError)
}

// closeNow sends the close. If the connection is open, it is called within a turn.
func (c *Connection) closeNow(err error) {
	switch {
	case c.state >= closing:
		return
	case err != nil:
		c.report("closing a connection", err)
	default:
		c.log(slog.LevelDebug, "connection closed")
	}
	if c.client != nil {
		_ = c.client.Flush() // it confirms what it can, and the rest stays unsettled
		c.release()
	}
	if refusal.Is(err, refusal.Exhausted) && c.conn.Stalled() { // its output is the memory that is wanted
		c.conn.SetOutput(nil)
		c.hangUp()
		return
	}
	c.conn.SetOutput(wire.AppendClose(c.conn.Output(), conditionOf(err)))
	c.state = closing
	c.setDeadline(closeTimeout)
	if c.client != nil {
		c.client.Pause(false)
	}
}

// receiveWhileClosing skips everything but the answer to our close.
func (c *Connection) receiveWhileClosing(data []byte) (consumed int) {
	for c.state == closing {
		f, size, err := wire.ReadFrame(data[consumed:], broker.MaxFrameBytes)
		if size == 0 && err == nil {
			break
		}
		consumed += size
		if performative, _, _ := wire.Read(f.Body); err != nil || performative.Descriptor() == wire.Close {
			c.hangUp()
		}
	}
	return consumed
}

// Closed gives back everything that the connection held.
func (c *Connection) Closed(err error) {
	if c.state < leaving {
		c.options.LogLoss(c.conn, c.client, err)
	}
	if c.handshake != nil {
		c.handshake.login.Abandon()
	}
	c.renewal.Abandon()
	c.state = closed
	if c.client != nil {
		c.storeOvertaken()
		_ = c.client.Turn(c.release) // a failure has been logged
	}
}

// storeOvertaken does for a lost connection what fail does.
func (c *Connection) storeOvertaken() {
	for before := -1; c.backlog.overtaken && (c.backlog.bytes != before || c.client.Busy()); {
		before = c.backlog.bytes
		_ = c.client.Turn(func() { // a failure has been logged
			c.client.Leave()
			_ = c.publishBacklog() // there is nobody to tell
		})
	}
}

// release ends the broker's side of the connection. It is called within a turn.
func (c *Connection) release() {
	c.client.Close()
	c.client.Memory().Charge(-c.linkBytes)
	c.byRemote, c.byLocal, c.busy, c.backlog, c.linkBytes = nil, nil, nil, backlog{}, 0
}

func (c *Connection) hangUp() {
	c.state = closed
	c.conn.Close()
}

func (c *Connection) setDeadline(after time.Duration) {
	c.deadline = time.Now().Add(after)
	c.conn.WakeAfter(after)
}
