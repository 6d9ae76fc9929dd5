package cluster

import (
	"bytes"
	"context"
	"flag"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
)

var backlog = flag.Int("backlog", 0, "how many messages of 16 bytes BenchmarkFailover queues first")

// BenchmarkFailover times each way of losing the leader, as the gap in the confirms of a client of
// a follower, and an emptied node from its start until it is in sync. It reports medians and the worst.
func BenchmarkFailover(b *testing.B) {
	c := brokertest.StartCluster(b)
	brokertest.Build(b, "cmd/leveretctl")
	connect(b, c.Leader().Broker).declare("probe", amqp.Table{"x-max-length": 1}).declare("backlog", nil)
	began := time.Now()
	fill(b, c.Leader(), *backlog+spares)
	b.Logf("the backlog took %v to queue", time.Since(began))

	handOver := func(b *testing.B, leader *node) { succeeds(b, ctl(b, leader, "hand_over")) }
	for _, way := range []struct {
		name   string
		silent bool // whether a client does not answer when it is told to close
		depose func(*testing.B, *node)
	}{
		{"hand_over", false, handOver},
		{"hand_over-silent-client", true, handOver},
		{"SIGTERM", false, func(_ *testing.B, leader *node) { leader.Stop() }},
		{"kill", false, func(_ *testing.B, leader *node) { leader.Kill() }}, // last, because it marks every message as redelivered
	} {
		b.Run(way.name, func(b *testing.B) {
			measure(b, c, func(leader *node) time.Duration {
				if way.silent {
					_, socket := dialTapped(b, leader)
					socket.mute.Store(true)
				}
				return gap(b, c.Others(leader)[0], func() { way.depose(b, leader) })
			})
			b.ReportMetric(headIsRedelivered(b, c.Leader()), "redelivered")
		})
	}
	b.Run("rejoin", func(b *testing.B) {
		measure(b, c, func(leader *node) time.Duration {
			emptied := c.Others(leader)[0]
			emptied.Kill()
			emptied.Wipe()
			eventually(b, "it is missed", func() bool { return !leader.States()[emptied.Name].InSync })
			began := time.Now()
			emptied.Restart()
			c.Leader()
			return time.Since(began)
		})
	})
	equal(b, connect(b, c.Leader().Broker).count("backlog") >= *backlog, true)
}

// spares is how many messages headIsRedelivered may take.
const spares = 4

// headIsRedelivered consumes a message that has never been delivered, and returns 1 if it is marked all the same.
func headIsRedelivered(t testing.TB, n *node) float64 {
	c := connect(t, n.Broker)
	d := c.get("backlog")
	must(t, d.Ack(false))
	if c.send("probe", "whose confirm covers the ack"); d.Redelivered {
		return 1
	}
	return 0
}

func measure(b *testing.B, c *brokertest.Cluster, round func(leader *node) time.Duration) {
	var seconds []float64
	for b.Loop() {
		seconds = append(seconds, round(c.Leader()).Seconds())
		c.Start()
	}
	slices.Sort(seconds)
	b.ReportMetric(seconds[len(seconds)/2], "median-s")
	b.ReportMetric(slices.Max(seconds), "worst-s")
	b.ReportMetric(0, "ns/op")
}

// gap returns the time from the last confirm on a connection that depose ends to the first on another.
func gap(b *testing.B, through *node, depose func()) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	publishing, gaps := make(chan bool, 1), make(chan time.Duration, 1)
	var last time.Time
	go persist(ctx, through.URL, func(ch *amqp.Channel) error {
		for first := true; ; first = false {
			confirmation, err := ch.PublishWithDeferredConfirm("", "probe", false, false, persistent("x"))
			switch {
			case err != nil || !confirmation.Wait():
				return err
			case last.IsZero():
				publishing <- true
			case first:
				gaps <- time.Since(last)
				cancel()
				return nil
			}
			last = time.Now()
		}
	})
	brokertest.Receive(b, publishing)
	depose()
	return brokertest.Receive(b, gaps)
}

// tap is the socket under a client.
type tap struct {
	net.Conn
	mute atomic.Bool
}

func (s *tap) Write(p []byte) (int, error) {
	if s.mute.Load() {
		return len(p), nil
	}
	return s.Conn.Write(p)
}

// Close is left to the end of the test, since the broker would take it for an answer.
func (s *tap) Close() error { return nil }

func dialTapped(t testing.TB, n *node) (client, *tap) {
	socket := &tap{Conn: dial(t, n.AMQPAddr)}
	must(t, socket.SetDeadline(time.Time{}))
	conn, err := amqp.Open(socket, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{guest}})
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	return client{ch, t}, socket
}

// fill writes the frames itself, because the client library would take minutes.
func fill(t testing.TB, n *node, count int) {
	const channel, batch = 1, 10_000
	c, socket := dialTapped(t, n)
	properties := proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: amqp.Persistent}
	message := (&proto.BasicPublish{RoutingKey: []byte("backlog")}).Append(nil, channel)
	message = proto.AppendContent(message, channel, properties.Append(nil), make([]byte, 16), 4096)
	frames := bytes.Repeat(message, batch)
	for left := count; left > 0; left -= batch {
		_, err := socket.Write(frames[:min(left, batch)*len(message)])
		must(t, err)
	}
	must(t, c.Confirm(false))
	c.send("probe", "whose confirm covers them")
	must(t, socket.Conn.Close())
}
