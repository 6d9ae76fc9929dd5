package amqp091_test

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

const (
	patience          = 30 * time.Second
	smallSegmentBytes = 256 << 10
	fullOutputBytes   = 256 << 10
)

func seed(c *broker.Change) error {
	if _, err := c.PutVHost("/", func(*broker.VHostMetadata) {}); err != nil {
		return err
	}
	return c.PutUser(&auth.User{
		Name: "guest", Password: auth.PublicPassword("guest"),
		Permissions: map[string]*auth.Permissions{"/": {Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}},
	})
}

func startBroker(t testing.TB, dir disk.Dir, storage store.Options) *broker.Broker {
	storage.Logger, storage.MaxEntries = slog.New(slog.DiscardHandler), 1<<18
	b, err := broker.Open(dir, broker.Options{Store: storage, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		failed := b.Store().Err() != nil
		if err := b.Close(); err != nil && !failed {
			t.Error(err)
		}
	})
	return b
}

// conn is a connection whose event loop is the test's goroutine: nothing happens unless the test has it happen.
type conn struct {
	t       testing.TB
	session *amqp091.Session
	decoder wire.Decoder

	input, output     []byte
	bytesIn, bytesOut uint64
	paused, resumed   bool
	closing, closed   bool
	wakes             chan struct{}
	timer, timeout    *time.Timer
}

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 5672}

func (c *conn) Output() []byte            { return c.output }
func (c *conn) SetOutput(output []byte)   { c.output = output }
func (c *conn) Full() bool                { return len(c.output) >= fullOutputBytes }
func (c *conn) Stalled() bool             { return false }
func (c *conn) PauseReading()             { c.paused = true }
func (c *conn) ResumeReading()            { c.paused, c.resumed = false, true }
func (c *conn) Suspend()                  { c.resumed = true }
func (c *conn) Yield()                    { c.resumed = true }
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

// connect logs in and opens channels 1 and 2.
func connect(t testing.TB, b *broker.Broker, heartbeatSeconds int) *conn {
	c := &conn{t: t, decoder: wire.Decoder{FrameMax: wire.DefaultFrameMax}, wakes: make(chan struct{}, 1), timeout: time.NewTimer(patience)}
	c.timer = time.AfterFunc(patience, c.Wake)
	c.session = amqp091.New(c, &amqp091.Options{
		Options: front.Options{
			Broker: b, Logins: auth.NewAuthenticator(auth.Options{Users: b}), Logger: slog.New(slog.DiscardHandler), HandshakeTimeout: patience,
		},
		Version: "test", ChannelMax: amqp091.DefaultChannelMax,
	})
	t.Cleanup(c.disconnect)
	handshake, err := wire.Login{URL: "amqp://guest:guest@localhost/", Heartbeat: heartbeatSeconds}.Frames()
	if err != nil {
		t.Fatal(err)
	}
	c.write(handshake)
	c.expect("connection.start", "connection.tune", "connection.open_ok")
	c.call(1, "channel.open")
	c.call(2, "channel.open")
	return c
}

func (c *conn) disconnect() {
	if !c.closed {
		c.closed = true
		c.timer.Stop()
		c.session.Closed(io.EOF)
	}
}

func (c *conn) write(data []byte) {
	c.input = append(c.input, data...)
	c.offerInput()
}

func (c *conn) offerInput() {
	for c.resumed = true; c.resumed && !c.paused && !c.closing && len(c.input) > 0; {
		c.resumed = false
		consumed := c.session.Receive(c.input)
		c.bytesIn += uint64(consumed)
		c.input = c.input[:copy(c.input, c.input[consumed:])]
	}
	if c.closing {
		c.disconnect()
	}
}

func (c *conn) send(channel uint16, lines ...string) { c.write(wire.Frames(channel, lines...)) }

// wake runs the session once, whether or not it has asked.
func (c *conn) wake() {
	if !c.closed {
		c.session.Wake()
		c.offerInput()
	}
}

func (c *conn) awaitWake() {
	c.timeout.Reset(patience)
	select {
	case <-c.wakes:
		c.wake()
	case <-c.timeout.C:
		c.t.Fatal("the session was never woken")
	}
}

// takeOutput returns the pending output, which is valid until the session next runs.
func (c *conn) takeOutput() []byte {
	if c.Full() {
		c.Wake()
	}
	output := c.output
	c.bytesOut += uint64(len(output))
	c.output = output[:0]
	return output
}

// poll returns the next message, or nil if the session has not written one.
func (c *conn) poll() *wire.Message {
	c.t.Helper()
	c.decoder.Feed(c.takeOutput())
	m, err := c.decoder.Next()
	if err != nil {
		c.t.Fatalf("the session wrote something malformed: %v", err)
	}
	return m
}

// expect waits for messages that start with these texts.
func (c *conn) expect(starts ...string) {
	c.t.Helper()
	for _, start := range starts {
		m := c.poll()
		for ; m == nil && !c.closed; m = c.poll() {
			c.awaitWake()
		}
		if m == nil || !strings.HasPrefix(m.String(), start) {
			c.t.Fatalf("got %v, want %s", m, start)
		}
	}
}

// call sends a method and waits for its "ok".
func (c *conn) call(channel uint16, line string) {
	c.t.Helper()
	c.send(channel, line)
	c.expect(strings.Fields(line)[0] + "_ok")
}

func (c *conn) expectNothing() {
	c.t.Helper()
	c.wake()
	if m := c.poll(); m != nil {
		c.t.Fatalf("got %v, want nothing yet", m)
	}
}
