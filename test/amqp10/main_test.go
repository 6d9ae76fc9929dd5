package amqp10

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must, contains = brokertest.Must, brokertest.Contains

type server struct {
	*brokertest.Broker
	t *testing.T
}

func start(t *testing.T, flags ...string) server {
	t.Helper()
	t.Parallel()
	return server{brokertest.Start(t, flags...), t}
}

func (s server) dial() *peer.Peer { return peer.Dial(s.t, s.AMQPAddr) }

func (s server) connect() *peer.Peer {
	s.t.Helper()
	return s.dial().Start("guest", "guest")
}

// fill declares a durable queue, and sends it messages.
func (s server) fill(queue string, arguments amqp.Table, bodies ...string) {
	s.t.Helper()
	_, err := s.Channel().QueueDeclare(queue, true, false, false, false, arguments)
	if must(s.t, err); len(bodies) > 0 {
		p := s.connect()
		p.To(0, "/queues/"+queue)
		p.Send(0, bodies...)
		p.ExpectAccepted()
		p.HangUp()
	}
}

// addAnn makes a user with rights to what matches a pattern.
func (s server) addAnn(pattern string) {
	s.API("PUT", "/api/users/ann", `{"password":"secret","tags":""}`)
	s.API("PUT", "/api/permissions/%2F/ann", strings.ReplaceAll(`{"configure":"P","write":"P","read":"P"}`, "P", pattern))
}

// awaitAPI waits until an answer of the HTTP API holds a text.
func (s server) awaitAPI(path, text string) {
	s.t.Helper()
	brokertest.Eventually(s.t, text+" in "+path, func() bool { return strings.Contains(s.API("GET", path, ""), text) })
}

func credit(p *peer.Peer, handle, n uint32) {
	p.Flow(wire.FlowFrame{HasHandle: true, Handle: handle, LinkCredit: n})
}

func drain(p *peer.Peer, handle, n uint32) {
	p.Flow(wire.FlowFrame{HasHandle: true, Handle: handle, LinkCredit: n, Drain: true})
}

func text(s string) wire.Value { return wire.String([]byte(s)) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	brokertest.Equal(t, got, want)
}
