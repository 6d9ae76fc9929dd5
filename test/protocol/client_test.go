package protocol

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

// client is a connection with channel 1 open, which fails the test at any surprise.
type client struct {
	*wire.Conn
	t *testing.T
}

func start(t *testing.T) *brokertest.Broker {
	t.Parallel()
	return brokertest.Start(t)
}

func dial(t *testing.T, b *brokertest.Broker) *client { return login(t, wire.Login{URL: b.URL}) }

func login(t *testing.T, l wire.Login) *client {
	t.Helper()
	conn, err := l.Dial()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := &client{conn, t}
	c.call("channel.open")
	return c
}

func (c *client) send(lines ...string) {
	c.t.Helper()
	must(c.t, c.Send(1, lines...))
}

func (c *client) write(data []byte) {
	c.t.Helper()
	_, err := c.Write(data)
	must(c.t, err)
}

func (c *client) next() *wire.Message {
	c.t.Helper()
	m, err := c.Receive()
	must(c.t, err)
	return m
}

// expect returns the next message, whose line must start with the text.
func (c *client) expect(text string) *wire.Message {
	c.t.Helper()
	m := c.next()
	if !strings.HasPrefix(m.String(), text) {
		c.t.Fatalf("got %.400s, want %s", m, text)
	}
	return m
}

// call sends methods, each after the "ok" of the one before, and returns the last "ok".
func (c *client) call(lines ...string) (ok *wire.Message) {
	c.t.Helper()
	for _, line := range lines {
		c.send(line)
		ok = c.expect(strings.Fields(line)[0] + "_ok")
	}
	return ok
}

func (c *client) publish(queue string, body []byte, count int) {
	c.t.Helper()
	m := wire.Message{Channel: 1, Method: &proto.BasicPublish{RoutingKey: []byte(queue)}, Body: body}
	frames := m.Append(nil, c.FrameMax)
	for range count {
		c.write(frames)
	}
}

func (c *client) status(queue string) *proto.QueueDeclareOk {
	c.t.Helper()
	return c.call("queue.declare passive queue=" + queue).Method.(*proto.QueueDeclareOk)
}

func (c *client) expectHangUp() {
	c.t.Helper()
	if m, err := c.Receive(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("got %v and %v, want the socket closed", m, err)
	}
}
