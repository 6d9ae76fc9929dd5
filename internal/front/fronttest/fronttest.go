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

// Conn is a connection whose event loop is the test's goroutine: its session runs only within these methods.
type Conn struct {
	// Input is what the session has yet to consume.
	Input []byte
	// Wakes has a value when the session has asked for a turn.
	Wakes          chan struct{}
	Paused, Closed bool

	session           netpoll.Handler
	output, unread    []byte
	bytesIn, bytesOut uint64
	reoffer, closing  bool
	timer, timeout    *time.Timer
}

// Dial starts a session. Connections that one goroutine runs may share wakes, which has room for one value.
func Dial(end front.End, wakes chan struct{}) *Conn {
	c := &Conn{Wakes: wakes, timeout: time.NewTimer(patience)}
	c.timer = time.AfterFunc(patience, (*near)(c).Wake)
	c.session = end((*near)(c))
	return c
}

// Write offers the session more input.
func (c *Conn) Write(data []byte) (int, error) {
	c.Input = append(c.Input, data...)
	c.offerInput()
	return len(data), nil
}

func (c *Conn) offerInput() {
	for c.reoffer = true; c.reoffer && !c.Paused && !c.closing && len(c.Input) > 0; {
		c.reoffer = false
		consumed := c.session.Receive(c.Input)
		c.bytesIn += uint64(consumed)
		c.Input = c.Input[:copy(c.Input, c.Input[consumed:])]
	}
	if c.closing {
		_ = c.Close()
	}
}

// Run gives the session a turn, whether or not it has asked, and then its input.
func (c *Conn) Run() {
	if !c.Closed {
		c.session.Wake()
		c.offerInput()
	}
}

// Await is Run, once the session has asked for it.
func (c *Conn) Await() error {
	c.timeout.Reset(patience)
	select {
	case <-c.Wakes:
		c.Run()
		return nil
	case <-c.timeout.C:
		return errors.New("the session was never woken")
	}
}

// TakeOutput returns the pending output, which is valid until the session next runs.
func (c *Conn) TakeOutput() []byte {
	if (*near)(c).Full() {
		(*near)(c).Wake()
	}
	output := c.output
	c.bytesOut += uint64(len(output))
	c.output = output[:0]
	return output
}

// Read runs the session, whenever it asks for that, until it has written something or closed.
func (c *Conn) Read(buffer []byte) (int, error) {
	for len(c.unread)+len(c.output) == 0 {
		if c.Closed {
			return 0, io.EOF
		}
		if err := c.Await(); err != nil {
			return 0, err
		}
	}
	c.unread = append(c.unread, c.TakeOutput()...)
	n := copy(buffer, c.unread)
	c.unread = c.unread[:copy(c.unread, c.unread[n:])]
	return n, nil
}

// Close hangs up.
func (c *Conn) Close() error {
	if !c.Closed {
		c.Closed = true
		c.closing = true
		c.timer.Stop()
		c.session.Closed(io.EOF)
	}
	return nil
}

// near is the connection as its session sees it.
type near Conn

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 5672}

func (c *near) Output() []byte            { return c.output }
func (c *near) SetOutput(output []byte)   { c.output = output }
func (c *near) Full() bool                { return len(c.output) >= 256<<10 }
func (c *near) Stalled() bool             { return false }
func (c *near) PauseReading()             { c.Paused = true }
func (c *near) ResumeReading()            { c.Paused, c.reoffer = false, true }
func (c *near) Suspend()                  {}
func (c *near) Yield()                    { c.reoffer = true }
func (c *near) Close()                    { c.closing = true }
func (c *near) WakeAfter(d time.Duration) { c.timer.Reset(d) }
func (c *near) BytesIn() uint64           { return c.bytesIn }
func (c *near) BytesOut() uint64          { return c.bytesOut }
func (c *near) LocalAddr() net.Addr       { return loopback }
func (c *near) RemoteAddr() net.Addr      { return loopback }
func (c *near) TLS() *tls.ConnectionState { return nil }

func (c *near) Wake() {
	select {
	case c.Wakes <- struct{}{}:
	default:
	}
}
