package netpoll

const (
	fullOutputBytes  = 256 << 10
	floodOutputBytes = fullOutputBytes + 4<<20
)

// Output returns the pending output, for the handler to append to:
//
//	c.SetOutput(append(c.Output(), reply...))
//
// The slice must not be kept beyond the handler's call.
func (c *Conn) Output() []byte { return c.out.data }

// SetOutput replaces the pending output, which is written when the handler's
// call returns. The connection takes over the slice's memory.
func (c *Conn) SetOutput(output []byte) { c.out.data = output }

// Full reports whether 256 KiB or more of output are pending. If that is so when
// a handler's call returns, Wake is called once there is less.
func (c *Conn) Full() bool { return c.pendingBytes() >= fullOutputBytes }

// Stalled reports whether the socket refused bytes that are still pending.
func (c *Conn) Stalled() bool { return c.stalled }

func (c *Conn) pendingBytes() int {
	if c.tls == nil {
		return len(c.out.data)
	}
	return len(c.out.data) + len(c.tls.sealed.data)
}

// flooded reports whether the peer must read some replies before it is read again.
func (c *Conn) flooded() bool {
	return c.stalled && c.pendingBytes() >= floodOutputBytes+c.loop.server.options.LargestWriteBytes
}

// flush writes what the socket will take.
func (c *Conn) flush() {
	if c.tls != nil {
		c.flushTLS()
	} else if n := c.write(&c.out); n > 0 {
		c.bytesOut.Add(uint64(n))
	}
	if len(c.out.data) == 0 || c.writeErr != nil {
		c.out.drop(&c.loop.spare)
	} else {
		c.out.shrink(&c.loop.spare) // it was lent the largest array, and may now keep it for long
	}
	if c.awaitsRoom && !c.Full() && c.writeErr == nil {
		c.awaitsRoom = false
		c.Wake()
	}
}

func (c *Conn) writable() bool { return !c.stalled && c.writeErr == nil }

func (c *Conn) write(b *buffer) int {
	if len(b.data) == 0 || !c.writable() {
		return 0
	}
	n, err := c.socket.write(b.data)
	if err != nil {
		c.failWrites(err)
		return 0
	}
	c.stalled = n < len(b.data)
	b.consume(&c.loop.spare, n)
	return n
}

// failWrites gives up on output, but not on input that the peer sent before it went.
func (c *Conn) failWrites(err error) {
	c.writeErr = err
	c.readable, c.readToEnd, c.hungUp = true, true, true
	c.dropSealed()
}
