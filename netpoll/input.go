package netpoll

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrInputLimit is wrapped by the error that closes a connection whose handler
// leaves more than Options.MaxInputBytes unconsumed.
var ErrInputLimit = errors.New("netpoll: too much unconsumed input")

// PauseReading stops calls to Receive, so that TCP slows the peer down. If the
// peer's close or reset arrives meanwhile, undelivered input is dropped and
// Closed is called.
func (c *Conn) PauseReading() { c.paused = true }

// ResumeReading undoes PauseReading. Unconsumed input is offered again once the
// current call has returned.
func (c *Conn) ResumeReading() {
	if c.paused {
		c.paused, c.reoffer = false, true
	}
}

// Yield has the input that Receive leaves offered again after the loop's other connections have been
// served. Unlike a pause, it lets none of that input be dropped when the peer closes.
func (c *Conn) Yield() { c.reoffer = true }

// Suspend is Yield, but the input is offered again only after the handler's next Wake. Until then
// nothing is read, and the peer's close goes unnoticed, so the handler must be sure of that Wake.
func (c *Conn) Suspend() { c.reoffer, c.suspended = true, true }

func (c *Conn) acceptsInput() bool {
	return c.state == serving && !c.paused && !c.suspended && !c.flooded()
}

func (c *Conn) serveInput() {
	if c.reoffer && c.acceptsInput() {
		c.reoffer = false
		c.offerHeld()
	}
	if c.readable && !c.reoffer && c.acceptsInput() {
		c.receive()
	}
	switch {
	case c.suspended && !c.paused:
	case c.inputErr != nil && (!c.reoffer || !c.acceptsInput()):
		c.end(c.inputErr)
	case c.acceptsInput() && (c.readable || c.reoffer):
		c.post(signalInput)
	case c.paused && c.hungUp:
		c.hungUp = false
		if err := cmp.Or(c.writeErr, c.socket.hangup()); err != nil {
			c.end(err)
		}
	}
}

// receive reads once and offers the handler the new bytes behind those it left.
// Of the two parts the shorter is copied, so a trickle costs linear time.
func (c *Conn) receive() {
	held := len(c.in.data)
	gap := held
	if held > readBufferBytes/2 {
		gap = 0
	}
	data, err := c.read(c.loop.input[:gap])
	fresh := data[gap:]
	c.bytesIn.Add(uint64(len(fresh)))
	switch {
	case len(fresh) == 0:
	case gap == held && held <= len(fresh):
		copy(data, c.in.data)
		c.in.drop(&c.loop.spare)
		if consumed := c.offer(data); consumed < len(data) {
			c.in.add(&c.loop.spare, data[consumed:])
		}
	default:
		c.in.add(&c.loop.spare, fresh)
		c.offerHeld()
	}
	// A failed write ends the connection only now that all input is delivered.
	if err != nil || (c.writeErr != nil && !c.readable) {
		c.inputErr = cmp.Or(c.writeErr, err)
	}
}

// read appends to dst what one read of the socket yields.
func (c *Conn) read(dst []byte) ([]byte, error) {
	if c.tls != nil {
		return c.readTLS(dst)
	}
	n, err := c.readSocket(dst[len(dst):cap(dst)])
	return dst[:len(dst)+n], err
}

func (c *Conn) readSocket(p []byte) (int, error) {
	n, err := c.socket.read(p)
	c.readable = n == len(p) || (n > 0 && c.readToEnd)
	return n, err
}

func (c *Conn) offerHeld() {
	if len(c.in.data) > 0 {
		c.in.consume(&c.loop.spare, c.offer(c.in.data))
		c.in.shrink(&c.loop.spare)
	}
}

func (c *Conn) offer(data []byte) (consumed int) {
	c.beginCall()
	consumed = c.handler.Receive(data[:len(data):len(data)])
	rest := len(data[consumed:]) // an impossible count panics here, and is contained
	c.endCall()
	if limit := c.loop.server.options.MaxInputBytes; rest > limit && !c.paused && !c.reoffer {
		c.end(fmt.Errorf("%w: %d bytes, and MaxInputBytes is %d", ErrInputLimit, rest, limit))
	}
	return consumed
}
