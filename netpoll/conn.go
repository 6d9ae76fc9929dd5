package netpoll

import (
	"crypto/tls"
	"fmt"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Handler speaks a protocol on one connection. Its methods are called on the
// connection's loop, never concurrently, and must not block.
type Handler interface {
	// Receive is offered all unconsumed input, which is valid only during the
	// call. The rest is offered again with more bytes, and after ResumeReading.
	Receive(data []byte) (consumed int)
	// Wake follows Conn.Wake, a WakeAfter timer, or the draining of Full output.
	Wake()
	// Closed is called exactly once, last. The error is nil after Conn.Close or
	// Server.Close and io.EOF if the peer closed. After a panic in Receive or
	// Wake it carries the value and the stack. Pending output may still be leaving.
	Closed(err error)
}

type state uint8

const (
	serving   state = iota
	ending          // the handler is yet to be told
	lingering       // the handler is gone; output is leaving
	released
)

// A Conn is one connection. Unless a method says otherwise, only the
// connection's own handler may call it, from within one of its calls.
type Conn struct {
	// Used by any goroutine.
	signals           atomic.Uint32 // not zero while the connection is in the mailbox
	socket            socket        // never changes
	next              *Conn         // belongs to whoever set the first signal, and then to the mailbox
	bytesIn, bytesOut atomic.Uint64
	loop              *loop
	earlierTLS        *tls.ConnectionState // of a socket that stands for a connection elsewhere
	local, remote     net.Addr
	timer             timer

	// Owned by the loop.
	tls      *tlsLayer // nil if plain
	open     func(*Conn) Handler
	handler  Handler
	in       buffer // unconsumed input
	out      buffer // pending output
	cause    error  // what Closed is told
	inputErr error  // why there will be no more input than c.in
	writeErr error  // once set, output is discarded

	state      state
	paused     bool
	suspended  bool // until the next Wake
	reoffer    bool // the handler is to see c.in again before more is read
	readable   bool // the socket may hold input that no further event will announce
	readToEnd  bool // a short read does not prove that the socket is empty
	hungUp     bool // an event said that the peer has gone
	stalled    bool // the socket is full; an event will say when it is not
	awaitsRoom bool // the handler left output Full and is owed a Wake
	inputEnded bool // while lingering: the peer will send no more
	sentFIN    bool
	busy       bool // its last run was long
}

// Wake has the handler's Wake called soon. Calls made before then merge into
// one. Any goroutine may call it; on a closed connection it does nothing.
func (c *Conn) Wake() {
	if c.signals.Load()&signalWake == 0 {
		c.post(signalWake)
	}
}

// WakeNow is Wake, but if the connection's loop is asleep the handler is called here and now. For
// a little work that is much cheaper than waking a thread. The caller must hold nothing that the
// handler may need.
func (c *Conn) WakeNow() {
	l := c.loop
	if l.stopRequested.Load() || !l.mu.TryLock() {
		c.Wake()
		return
	}
	defer l.mu.Unlock()
	if c.state == serving {
		c.run(signalWake)
	}
	if l.stopRequested.Load() {
		l.mailbox.ring() // it may be waiting for this connection to end
	}
}

// WakeAfter calls Wake after d, in place of any earlier WakeAfter.
func (c *Conn) WakeAfter(d time.Duration) {
	if c.state == serving {
		c.loop.timers.set(c, d, signalWake)
	}
}

// BytesIn counts the bytes received, without TLS overhead. Any goroutine may call it.
func (c *Conn) BytesIn() uint64 { return c.bytesIn.Load() }

// BytesOut counts the bytes sent, without TLS overhead. Any goroutine may call it.
func (c *Conn) BytesOut() uint64 { return c.bytesOut.Load() }

// LocalAddr may be called from any goroutine.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr may be called from any goroutine.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

const (
	readEvents  = unix.EPOLLIN | unix.EPOLLPRI
	errorEvents = unix.EPOLLERR | unix.EPOLLHUP
)

// notice takes a poll event. It may be meant for an earlier user of the
// descriptor, so it only sets hints, which the socket must then confirm.
func (c *Conn) notice(events uint32) {
	const hangup = errorEvents | unix.EPOLLRDHUP
	c.readable = c.readable || events&(readEvents|hangup) != 0
	c.readToEnd = c.readToEnd || events&(unix.EPOLLPRI|hangup) != 0 // a read stops short at urgent data
	c.hungUp = c.hungUp || events&hangup != 0
	if c.stalled && events&(unix.EPOLLOUT|errorEvents) != 0 {
		c.stalled = false
		c.flush()
	}
	if c.busy {
		c.post(signalInput)
	} else {
		c.runTimed(0)
	}
}

// run does a bounded share of whatever the connection has to do.
func (c *Conn) run(signals uint32) {
	if c.state == serving {
		c.serve(signals)
	}
	if c.state == ending {
		c.dismissHandler()
	}
	if c.state == lingering {
		c.linger(signals&signalDeadline != 0)
	}
}

func (c *Conn) serve(signals uint32) {
	defer c.containPanic()
	if signals&signalOpen != 0 {
		if err := c.loop.register(c); err != nil {
			c.loop.server.options.Logger.Error("connection dropped: it cannot be polled", "remote", c.remote, "error", err)
			c.release()
			return
		}
		c.beginCall()
		c.handler, c.open = c.open(c), nil
		c.endCall()
	}
	if signals&signalWake != 0 && c.state == serving {
		c.suspended = false
		c.beginCall()
		c.handler.Wake()
		c.endCall()
	}
	c.serveInput()
}

func (c *Conn) beginCall() { c.out.lend(&c.loop.spare) }

func (c *Conn) endCall() {
	c.out.reclaim()
	c.awaitsRoom = c.awaitsRoom || c.Full()
	// A handler that closed is told so before its last output leaves: by the time
	// the peer reads the farewell, whatever Closed frees is free.
	if c.state == serving {
		c.flush()
	}
}

// containPanic, when deferred, makes a panic end this connection only.
func (c *Conn) containPanic() {
	value := recover()
	if value == nil {
		return
	}
	err := fmt.Errorf("netpoll: handler panicked: %v\n%s", value, debug.Stack())
	c.out = buffer{} // it may end in half a message
	if c.handler == nil {
		c.loop.server.options.Logger.Error("connection closed after a panic", "remote", c.remote, "error", err)
	}
	if c.state < lingering {
		c.state, c.cause = ending, err
	}
}
