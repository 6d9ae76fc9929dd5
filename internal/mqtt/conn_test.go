package mqtt

import (
	"slices"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
)

func openBroker(t testing.TB, dir disk.Dir) *broker.Broker {
	return fronttest.OpenBroker(t, dir, store.Options{SegmentBytes: 16 << 10, MaxEntries: 1 << 14})
}

func serverOf(b *broker.Broker) *Server { return NewServer(fronttest.Options(b)) }

type conn struct {
	*fronttest.Conn
	t       testing.TB
	session *Session
}

func dial(t testing.TB, server *Server, wakes chan struct{}) *conn {
	c := &conn{t: t}
	c.Conn = fronttest.Dial(func(near front.Conn) netpoll.Handler {
		c.session = New(near, server)
		return c.session
	}, wakes)
	return c
}

func (c *conn) hangUp() { _ = c.Close() }

// run gives the session a turn and its input, and returns the packets that it has written, each as its header and body.
func (c *conn) run() (packets [][]byte) {
	c.Run()
	for output := c.TakeOutput(); len(output) > 0; {
		header, body, size, err := splitPacket(output, maxPacketBytes)
		if size == 0 {
			c.t.Fatalf("the session wrote %.100q: %v", output, err)
		}
		packets, output = append(packets, slices.Concat([]byte{header}, body)), output[size:]
	}
	return packets
}

func text(s string) string { return string(appendSized(nil, s)) }

func packet(header byte, body string) []byte { return appendPacket(nil, header, []byte(body)) }
