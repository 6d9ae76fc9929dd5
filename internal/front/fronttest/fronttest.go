// Package fronttest runs a front end with no socket and no event loop, so that a test decides when each turn happens.
package fronttest

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
)

const patience = time.Minute

// Seed makes the default vhost, and guest with every right to it.
func Seed(c *broker.Change) error {
	_, err := c.PutVHost("/", func(*broker.VHostMetadata) {})
	all := map[string]*auth.Permissions{"/": {Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}}
	return errors.Join(err, c.PutUser(&auth.User{Name: "guest", Password: auth.PublicPassword("guest"), Permissions: all}))
}

// OpenBroker opens a seeded broker that logs nothing. The caller closes it.
func OpenBroker(t testing.TB, dir disk.Dir, storage store.Options) *broker.Broker {
	t.Helper()
	storage.Logger = slog.New(slog.DiscardHandler)
	b, err := broker.Open(dir, broker.Options{Store: storage, Seed: Seed})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// Options returns what a front end of that broker needs.
func Options(b *broker.Broker) front.Options {
	return front.Options{
		Broker: b, Logins: auth.NewAuthenticator(auth.Options{Users: b}), Logger: slog.New(slog.DiscardHandler), HandshakeTimeout: patience,
	}
}

// Client is the far end of a connection. The front end runs only within its methods.
type Client struct {
	conn    conn
	handler netpoll.Handler
	input   []byte
	read    int // how much of the output
	closed  bool
	timeout *time.Timer
}

// Dial starts a session.
func Dial(end front.End) *Client {
	c := &Client{conn: conn{wakes: make(chan struct{}, 1)}, timeout: time.NewTimer(patience)}
	c.conn.timer = time.AfterFunc(patience, c.conn.Wake)
	c.handler = end(&c.conn)
	return c
}

// Write offers the session more input.
func (c *Client) Write(data []byte) (int, error) {
	c.input = append(c.input, data...)
	c.offerInput()
	return len(data), nil
}

func (c *Client) offerInput() {
	s := &c.conn
	for s.reoffer = true; s.reoffer && !s.paused && !s.closing && len(c.input) > 0; {
		s.reoffer = false
		consumed := c.handler.Receive(c.input)
		s.bytesIn += uint64(consumed)
		c.input = c.input[:copy(c.input, c.input[consumed:])]
	}
	if s.closing {
		_ = c.Close()
	}
}

// Run gives the session a turn, whether or not it has asked, and reports whether it has output that is not read.
func (c *Client) Run() (hasOutput bool) {
	if !c.closed {
		c.handler.Wake()
		c.offerInput()
	}
	return c.read < len(c.conn.output)
}

// Read runs the session, whenever it asks for that, until it has written something or closed.
func (c *Client) Read(buffer []byte) (int, error) {
	s := &c.conn
	for c.read == len(s.output) {
		if c.closed {
			return 0, io.EOF
		}
		c.timeout.Reset(patience)
		select {
		case <-s.wakes:
			c.Run()
		case <-c.timeout.C:
			return 0, errors.New("the session was never woken")
		}
	}
	n := copy(buffer, s.output[c.read:])
	s.bytesOut += uint64(n)
	if c.read += n; c.read == len(s.output) {
		if s.Full() {
			s.Wake()
		}
		s.output, c.read = s.output[:0], 0
	}
	return n, nil
}

// Close hangs up.
func (c *Client) Close() error {
	if !c.closed {
		c.closed = true
		c.conn.timer.Stop()
		c.handler.Closed(io.EOF)
	}
	return nil
}

// conn is the near end.
type conn struct {
	output                   []byte
	bytesIn, bytesOut        uint64
	paused, reoffer, closing bool
	wakes                    chan struct{}
	timer                    *time.Timer
}

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

func (c *conn) Output() []byte            { return c.output }
func (c *conn) SetOutput(output []byte)   { c.output = output }
func (c *conn) Full() bool                { return len(c.output) >= 256<<10 }
func (c *conn) Stalled() bool             { return false }
func (c *conn) PauseReading()             { c.paused = true }
func (c *conn) ResumeReading()            { c.paused, c.reoffer = false, true }
func (c *conn) Suspend()                  {}
func (c *conn) Yield()                    { c.reoffer = true }
func (c *conn) Close()                    { c.closing = true }
func (c *conn) WakeAfter(d time.Duration) { c.timer.Reset(d) }
func (c *conn) BytesIn() uint64           { return c.bytesIn }
func (c *conn) BytesOut() uint64          { return c.bytesOut }
func (c *conn) LocalAddr() net.Addr       { return loopback }
func (c *conn) RemoteAddr() net.Addr      { return loopback }
func (c *conn) TLS() *tls.ConnectionState { return nil }

func (c *conn) Wake() {
	select {
	case c.wakes <- struct{}{}:
	default:
	}
}
