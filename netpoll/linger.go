package netpoll

import "time"

const lingerTimeout = 2 * time.Second

// Close ends the connection once the current call returns: the handler gets
// Closed and nothing else. Pending output then has two seconds to leave.
func (c *Conn) Close() { c.end(nil) }

func (c *Conn) end(cause error) {
	if c.state == serving {
		c.state, c.cause = ending, cause
	}
}

func (c *Conn) dismissHandler() {
	c.state = lingering
	c.in.drop(&c.loop.spare)
	c.loop.timers.set(c, lingerTimeout, signalDeadline)
	c.readable, c.readToEnd = true, true
	if handler := c.handler; handler != nil {
		c.handler = nil
		defer c.containPanic()
		handler.Closed(c.cause)
		c.out.reclaim()
	}
}

// linger sends the last output and a FIN, and discards input until the peer
// closes too. Closing a socket with unread input would send a reset, which
// destroys output that the peer has not got yet.
func (c *Conn) linger(expired bool) {
	c.flush()
	if c.tls != nil && c.pendingBytes() == 0 {
		c.closeTLS()
	}
	if !c.sentFIN && c.pendingBytes() == 0 {
		c.sentFIN = true
		c.socket.closeWrite()
	}
	if c.readable {
		_, err := c.readSocket(c.loop.input)
		c.inputEnded = err != nil
	}
	// A stopping server does not wait for quiet peers.
	peerDone := c.inputEnded || (c.loop.stopping && !c.readable)
	switch {
	case expired || c.writeErr != nil || (c.sentFIN && peerDone):
		c.release()
	case c.readable:
		c.post(signalInput)
	}
}

func (c *Conn) release() {
	c.state = released
	c.signals.Or(signalWake) // later Wakes find one pending and do nothing
	c.loop.timers.stop(c)
	c.out.drop(&c.loop.spare)
	c.dropSealed()
	c.loop.conns[c.socket] = nil
	c.abandon()
}

// abandon gives back the descriptor and the place on the loop.
func (c *Conn) abandon() {
	c.loop.load.Add(-1)
	c.socket.close()
}
