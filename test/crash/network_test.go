package crash

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// network joins the nodes of a simulated cluster. A node writes each of Raft's messages in one
// piece, so those are dropped, repeated and reordered. Any other connection breaks, as TCP's would.
type network struct {
	tally *clusterTally

	mu       sync.Mutex
	random   *rand.Rand
	percent  int                       // of the messages that meet a fault
	cuts     map[[2]string]int         // how many partitions stop what goes from one node to another
	handlers map[string]func(net.Conn) // of the nodes that are up
}

var errUnreachable = errors.New("no route to the node")

func (w *network) attach(name string, serve func(net.Conn)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handlers[name] = serve
}

// cut stops traffic one way, until heal is called.
func (w *network) cut(from, to string) (heal func()) {
	change := func(by int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.cuts[[2]string{from, to}] += by
	}
	change(1)
	return func() { change(-1) }
}

func (w *network) dialer(from string) func(context.Context, string) (net.Conn, error) {
	return func(_ context.Context, to string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		serve := w.handlers[to]
		if serve == nil || w.cuts[[2]string{from, to}] > 0 {
			return nil, errUnreachable
		}
		near, far := net.Pipe()
		go serve(w.newWire(far, to, from))
		return w.newWire(near, from, to), nil
	}
}

// wire is one end of a connection.
type wire struct {
	net.Conn
	network *network
	route   [2]string
	queue   chan []byte // nil ends it
	closed  chan struct{}
	closing atomic.Bool

	greeted, lossy bool
}

func (w *network) newWire(conn net.Conn, from, to string) *wire {
	end := &wire{Conn: conn, network: w, route: [2]string{from, to}, queue: make(chan []byte, 256), closed: make(chan struct{})}
	go func() {
		defer close(end.closed)
		defer conn.Close()
		for data := <-end.queue; data != nil; data = <-end.queue {
			if _, err := conn.Write(data); err != nil {
				return
			}
		}
	}()
	return end
}

func (c *wire) put(data []byte) error {
	select {
	case c.queue <- data:
		return nil
	case <-c.closed:
		return net.ErrClosed
	}
}

func (c *wire) Write(p []byte) (int, error) {
	w, data := c.network, append([]byte{}, p...)
	if c.closing.Load() {
		return 0, net.ErrClosed
	}
	if !c.greeted {
		c.greeted, c.lossy = true, bytes.Contains(p, []byte(`"purpose":"messages"`)) || bytes.Contains(p, []byte(`"purpose":"entries"`))
		return len(p), c.put(data)
	}
	w.mu.Lock()
	parted, faulty := w.cuts[c.route] > 0, w.random.IntN(100) < w.percent
	kind, delay := w.random.IntN(40), time.Duration(w.random.Int64N(int64(2*tick)<<w.random.IntN(6)))
	w.mu.Unlock()
	switch {
	case !c.lossy && !parted && (!faulty || kind > 0):
	case !c.lossy || faulty && kind == 0:
		w.tally.resets.Add(1)
		return 0, errors.Join(net.ErrClosed, c.Close())
	case parted:
		return len(p), nil
	case !faulty:
	case kind < 15:
		w.tally.drops.Add(1)
		return len(p), nil
	default:
		w.tally.delays.Add(1)
		time.AfterFunc(delay, func() { _ = c.put(data) })
		if kind < 35 { // the rest come twice
			return len(p), nil
		}
	}
	return len(p), c.put(data)
}

// Close lets what has been written arrive.
func (c *wire) Close() error {
	if !c.closing.Swap(true) {
		_ = c.Conn.SetReadDeadline(time.Now())
		_ = c.Conn.SetWriteDeadline(time.Now().Add(time.Second))
		go func() { _ = c.put(nil) }()
	}
	return nil
}

// A read is all that a node can wait for here, and only Close is to end that early.
func (c *wire) SetDeadline(time.Time) error      { return nil }
func (c *wire) SetReadDeadline(time.Time) error  { return nil }
func (c *wire) SetWriteDeadline(time.Time) error { return nil }
