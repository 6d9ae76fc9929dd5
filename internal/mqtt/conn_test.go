package mqtt

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/test/brokertest"
)

func openBroker(t testing.TB, dir disk.Dir) *broker.Broker {
	return fronttest.OpenBroker(t, dir, store.Options{SegmentBytes: 16 << 10, MaxEntries: 1 << 14})
}

func serverOf(b *broker.Broker) *Server { return NewServer(fronttest.Options(b)) }

// conn is a connection whose event loop is the test's goroutine.
type conn struct {
	front.Conn
	t       testing.TB
	session *Session

	input, output   []byte
	paused, yielded bool
	closing, closed bool
	wakes           chan struct{} // connections that one goroutine runs share it
	timer           *time.Timer
}

func dial(t testing.TB, server *Server, wakes chan struct{}) *conn {
	c := &conn{t: t, wakes: wakes}
	c.timer = time.AfterFunc(brokertest.Patience, c.Wake)
	c.session = New(c, server)
	return c
}

func (c *conn) Output() []byte            { return c.output }
func (c *conn) SetOutput(output []byte)   { c.output = output }
func (c *conn) Full() bool                { return false }
func (c *conn) Stalled() bool             { return false }
func (c *conn) PauseReading()             { c.paused = true }
func (c *conn) ResumeReading()            { c.paused, c.yielded = false, true }
func (c *conn) Suspend()                  {}
func (c *conn) Yield()                    { c.yielded = true }
func (c *conn) Close()                    { c.closing = true }
func (c *conn) WakeAfter(d time.Duration) { c.timer.Reset(d) }
func (c *conn) BytesIn() uint64           { return 0 }
func (c *conn) BytesOut() uint64          { return 0 }
func (c *conn) LocalAddr() net.Addr       { return c.RemoteAddr() }
func (c *conn) RemoteAddr() net.Addr      { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (c *conn) TLS() *tls.ConnectionState { return nil }

func (c *conn) Wake() {
	select {
	case c.wakes <- struct{}{}:
	default:
	}
}

func (c *conn) hangUp() {
	if !c.closed {
		c.closed = true
		c.timer.Stop()
		c.session.Closed(io.EOF)
	}
}

// run gives the session a turn and its input, and returns the packets that it has written, each as its header and body.
func (c *conn) run() (packets [][]byte) {
	if c.closed {
		return nil
	}
	c.session.Wake()
	for c.yielded = true; c.yielded && !c.paused && !c.closing && len(c.input) > 0; {
		c.yielded = false
		c.input = c.input[c.session.Receive(c.input):]
	}
	for len(c.output) > 0 {
		header, body, size, err := splitPacket(c.output, maxPacketBytes)
		if size == 0 {
			c.t.Fatalf("the session wrote %.100q: %v", c.output, err)
		}
		packets, c.output = append(packets, slices.Concat([]byte{header}, body)), c.output[size:]
	}
	if c.closing {
		c.hangUp()
	}
	return packets
}

func text(s string) string { return string(appendSized(nil, s)) }

func packet(header byte, body string) []byte { return appendPacket(nil, header, []byte(body)) }
