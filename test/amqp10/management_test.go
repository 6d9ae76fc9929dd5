package amqp10

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
)

// object makes a request's body from pairs of a name and a value.
func object(pairs ...any) wire.Value {
	for i := 1; i < len(pairs); i += 2 {
		switch value := pairs[i].(type) {
		case string:
			pairs[i] = wire.AppendString(nil, value)
		case bool:
			pairs[i] = wire.AppendBool(nil, value)
		case int:
			pairs[i] = wire.AppendLong(nil, int64(value))
		case wire.Value:
			pairs[i] = wire.AppendValue(nil, value)
		}
	}
	return peer.Map(wire.AppendString, pairs...)
}

func TestManagementStatuses(t *testing.T) {
	s := start(t)
	s.addAnn("^[^z]")
	p := s.dial().Start("ann", "secret")
	p.Manage()
	none := wire.Value{}
	for _, c := range []struct {
		want, method, path string
		body               wire.Value
	}{
		{"404", "GET", "/queues/a%2Fb", none},
		{"201", "PUT", "/queues/a%2Fb", object("arguments", object("x-max-length", 5))},
		{"200", "PUT", "/queues/a%2Fb", object("durable", true, "arguments", object("x-max-length", 5))},
		{"409", "PUT", "/queues/a%2Fb", object("durable", false)},
		{"400", "PUT", "/queues/q", object("colour", "red")},
		{"400", "PUT", "/queues/q", object("durable", "yes")},
		{"400", "PUT", "/queues/q", none},
		{"400", "PUT", "/queues/", object()},
		{"400", "PUT", "/queues/a%0Ab", object()},
		{"403", "PUT", "/queues/amq.q", object()},
		{"403", "PUT", "/queues/z", object()},
		{"404", "DELETE", "/queues/q/messages", none},
		{"200", "DELETE", "/queues/a%2Fb/messages", none},
		{"204", "PUT", "/exchanges/x", object("type", "topic")},
		{"409", "PUT", "/exchanges/x", object()},
		{"400", "PUT", "/exchanges/y", object("type", "none")},
		{"403", "DELETE", "/exchanges/amq.topic", none},
		{"400", "POST", "/bindings", object("source", "x", "destination_queue", "q", "binding_key", "k")},
		{"400", "GET", "/bindings?src=x&key=k", none},
		{"204", "DELETE", "/exchanges/x", none},
		{"200", "DELETE", "/queues/a%2Fb", none},
		{"204", "PUT", "/auth/tokens", wire.Binary([]byte("a user with a password has none to renew"))},
		{"404", "GET", "nothing", none},
	} {
		if status, answer := p.Request(c.method, c.path, c.body); status != c.want {
			t.Errorf("%s %s: got %s %q, want %s", c.method, c.path, status, answer.Data, c.want)
		}
	}
}

func TestRepliesCannotPileUpBehindAResponseWithNoCredit(t *testing.T) {
	p := start(t).connect()
	p.Manage()
	credit(p, 101, 0)
	p.Ask("GET", "/queues/q", wire.Value{})
	attach := peer.Sender(0, "")
	attach.Name = strings.Repeat("n", 100000)
	for range 50 {
		p.Write(attach.Append(nil, 0))
		p.Detach(0)
	}
	f := p.Next()
	for strings.HasPrefix(f.Text, "attach") || strings.HasPrefix(f.Text, "detach") {
		f = p.Next()
	}
	contains(t, f.Text, "end: amqp:resource-limit-exceeded")
}

func TestManagementDescribesQueuesAndBindings(t *testing.T) {
	s := start(t)
	s.fill("q", map[string]any{"x-queue-type": "quorum", "x-max-length": 9}, "a", "b")
	p := s.connect()
	p.Manage()
	_, queue := p.Request("GET", "/queues/q", wire.Value{})
	count, _ := queue.Get("message_count").Uint()
	limit, _ := queue.Get("arguments").Get("x-max-length").Int()
	equal(t, fmt.Sprintf("%s %d %d", queue.Get("type").Data, count, limit), "quorum 2 9")

	for _, arguments := range []wire.Value{object(), object("a", 1)} {
		p.Request("POST", "/bindings", object("source", "amq.headers", "destination_queue", "q", "binding_key", "k;=/ +", "arguments", arguments))
	}
	for left := 2; left >= 0; left-- {
		_, list := p.Request("GET", "/bindings?src=amq.headers&dstq=q&key=k%3B%3D%2F+%2B", wire.Value{})
		bindings := slices.Collect(list.All())
		if equal(t, len(bindings), left); len(bindings) > 0 {
			p.Request("DELETE", string(bindings[0].Get("location").Data), wire.Value{})
		}
	}
}
