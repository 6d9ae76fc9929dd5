package leveret

import (
	"net"
	"sync"
)

// handoff is a listener for connections that have been accepted elsewhere.
type handoff struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandoff(address net.Addr) *handoff {
	return &handoff{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// hand gives a connection to the first of some handoffs, and reports whether it was taken.
func hand(handoffs []net.Listener, conn net.Conn) bool {
	if len(handoffs) == 0 {
		return false
	}
	h := handoffs[0].(*handoff)
	select {
	case h.conns <- conn:
		return true
	case <-h.closed:
		return false
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Addr() net.Addr { return h.address }
