package amqp091_test

import (
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

const (
	patience          = 30 * time.Second
	smallSegmentBytes = 256 << 10
)

func startBroker(t testing.TB, dir disk.Dir, storage store.Options) *broker.Broker {
	storage.MaxEntries = 1 << 18
	b := fronttest.OpenBroker(t, dir, storage)
	t.Cleanup(func() {
		failed := b.Store().Err() != nil
		if err := b.Close(); err != nil && !failed {
			t.Error(err)
		}
	})
	return b
}

// conn is a client for which nothing happens unless the test has it happen.
type conn struct {
	*fronttest.Conn
	t       testing.TB
	session *amqp091.Session
	decoder wire.Decoder
}

// connect logs in and opens channels 1 and 2.
func connect(t testing.TB, b *broker.Broker, heartbeatSeconds int) *conn {
	c := &conn{t: t, decoder: wire.Decoder{FrameMax: wire.DefaultFrameMax}}
	c.Conn = fronttest.Dial(func(near front.Conn) netpoll.Handler {
		c.session = amqp091.New(near, &amqp091.Options{Options: fronttest.Options(b), Version: "test", ChannelMax: amqp091.DefaultChannelMax})
		return c.session
	}, make(chan struct{}, 1))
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

func (c *conn) disconnect() { _ = c.Close() }

func (c *conn) write(data []byte) { _, _ = c.Write(data) }

func (c *conn) send(channel uint16, lines ...string) { c.write(wire.Frames(channel, lines...)) }

func (c *conn) awaitWake() {
	if err := c.Await(); err != nil {
		c.t.Fatal(err)
	}
}

// poll returns the next message, or nil if the session has not written one.
func (c *conn) poll() *wire.Message {
	c.t.Helper()
	c.decoder.Feed(c.TakeOutput())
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
		for ; m == nil && !c.Closed; m = c.poll() {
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
	c.Run()
	if m := c.poll(); m != nil {
		c.t.Fatalf("got %v, want nothing yet", m)
	}
}
