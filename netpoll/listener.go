package netpoll

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	acceptPause = 50 * time.Millisecond
	// spareDescriptors are left to the rest of the process, which must go on opening files.
	spareDescriptors = 32
)

// Serve accepts connections until l or the server is closed, and then returns
// nil. It calls open on each connection's loop; open may use the connection as
// a handler does. Running out of descriptors only pauses accepting.
//
// The listener must yield sockets, as TCP and Unix listeners do. It is closed on return.
func (s *Server) Serve(l net.Listener, open func(*Conn) Handler) error {
	return s.accept(l, open, (*Conn).start)
}

// accept passes each new connection to start, with the socket it duplicates.
func (s *Server) accept(l net.Listener, open func(*Conn) Handler, start func(*Conn, net.Conn)) error {
	if proxied, ok := l.(*proxiedListener); ok {
		l, start = proxied.Listener, proxied.afterHeader(s, start)
	}
	closeListener := func() { _ = l.Close() } // its owner may have been first
	if !s.join() {
		closeListener()
		return nil
	}
	defer s.accepting.Done()
	defer closeListener()
	defer context.AfterFunc(s.closed, closeListener)()

	var local net.Addr // the last connection's, which the next shares if it can
	for {
		var socket net.Conn
		err := s.outlastShortage(l, func() (err error) {
			socket, err = l.Accept()
			return err
		})
		if err == nil {
			if !sameTCPAddress(local, socket.LocalAddr()) {
				local = socket.LocalAddr()
			}
			err = s.admit(l, socket, &Conn{open: open, local: local, remote: socket.RemoteAddr()}, start)
		}
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("netpoll: accepting on %s: %w", l.Addr(), err)
		}
	}
}

func sameTCPAddress(a, b net.Addr) bool {
	x, _ := a.(*net.TCPAddr)
	y, _ := b.(*net.TCPAddr)
	return x != nil && y != nil && x.AddrPort() == y.AddrPort()
}

func (s *Server) admit(l net.Listener, socket net.Conn, c *Conn, start func(*Conn, net.Conn)) error {
	c.loop = s.reserve()
	if c.loop == nil {
		if s.options.OnRefused != nil {
			s.options.OnRefused(c.remote)
		} else {
			s.options.Logger.Warn("connection refused: the MaxConnections limit is reached",
				"remote", c.remote, "max_connections", s.options.MaxConnections)
		}
		_ = socket.Close()
		return nil
	}
	if secured, ok := socket.(interface{ ConnectionState() tls.ConnectionState }); ok {
		c.earlierTLS = new(secured.ConnectionState())
	}
	err := s.outlastShortage(l, func() (err error) {
		if c.socket, err = duplicate(socket); err == nil && descriptorsAbove(int(c.socket)) < spareDescriptors {
			c.socket.close()
			return unix.EMFILE
		}
		return err
	})
	if err != nil {
		c.loop.load.Add(-1)
		_ = socket.Close()
		return err
	}
	start(c, socket)
	return nil
}

// descriptorsAbove counts what the limit leaves after a new descriptor, which is always the lowest free one.
func descriptorsAbove(fd int) int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return int(min(limit.Cur, math.MaxInt32)) - fd - 1
}

// Starves reports whether a socket that was just accepted elsewhere has taken one of the last few
// descriptors, and should be closed. It allows more than Serve does, so that an operator can still get in.
func Starves(accepted net.Conn) bool { return leavesFewer(accepted, spareDescriptors/2) }

// Crowds reports whether a socket has taken one of the descriptors that Serve leaves to the rest of the process.
func Crowds(accepted net.Conn) bool { return leavesFewer(accepted, spareDescriptors) }

func leavesFewer(accepted net.Conn, descriptors int) (fewer bool) {
	if secured, ok := accepted.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	_ = control(accepted, func(fd uintptr) { fewer = descriptorsAbove(int(fd)) < descriptors })
	return fewer
}

// outlastShortage repeats try for as long as it lacks descriptors or kernel memory and l is open.
func (s *Server) outlastShortage(l net.Listener, try func() error) error {
	err := try()
	if isShortage(err) {
		s.options.Logger.Warn("accepting is paused until resources are free", "listener", l.Addr(), "error", err)
	}
	for ; isShortage(err); err = try() {
		time.Sleep(acceptPause)
		if s.closed.Err() != nil || errors.Is(control(l, func(uintptr) {}), net.ErrClosed) {
			return net.ErrClosed
		}
	}
	return err
}

func isShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == unix.EMFILE || errno == unix.ENFILE || errno == unix.ENOBUFS || errno == unix.ENOMEM
}

// prepare runs a step that blocks on the original socket, and then next. If the step fails, as it must
// once the time runs out or the server closes, the connection is dropped.
func (s *Server) prepare(c *Conn, original net.Conn, timeout time.Duration, next func(*Conn, net.Conn), step func(context.Context) error) {
	s.accepting.Go(func() {
		ctx, cancel := context.WithTimeout(s.closed, timeout)
		defer cancel()
		if step(ctx) != nil {
			_ = original.Close()
			c.abandon()
			return
		}
		next(c, original)
	})
}

// start takes the socket away from Go's poller and gives it to the loop.
func (c *Conn) start(original net.Conn) {
	_ = original.Close() // c.socket keeps the connection open
	c.post(signalOpen)
}
