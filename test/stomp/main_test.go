package stomp

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must, contains = brokertest.Must, brokertest.Contains

type server struct {
	*brokertest.Broker
	t         *testing.T
	stomp, ws string
}

func start(t *testing.T, flags ...string) server {
	t.Helper()
	t.Parallel()
	stomp, ws := brokertest.ReserveAddress(t), brokertest.ReserveAddress(t)
	return server{brokertest.Start(t, append(flags, "--stomp-listen", stomp, "--ws-listen", ws)...), t, stomp, ws}
}

func (s server) dial() *brokertest.STOMP { return brokertest.DialSTOMP(s.t, s.stomp) }

func (s server) connect(headers ...string) *brokertest.STOMP {
	s.t.Helper()
	c := s.dial()
	equal(s.t, c.Connect(headers...).Command, "CONNECTED")
	return c
}

// addAnn makes a user whose password needs an escape, with rights to what matches a pattern.
func (s server) addAnn(pattern string) (login []string) {
	s.API("PUT", "/api/users/ann", `{"password":"a:b\\x","tags":""}`)
	s.API("PUT", "/api/permissions/%2F/ann", strings.ReplaceAll(`{"configure":"P","write":"P","read":"P"}`, "P", pattern))
	return []string{"login:ann", `passcode:a:b\x`}
}

// drain returns the bodies that are ready in a queue, and takes them.
func (s server) drain(queue string) (bodies []string) {
	s.t.Helper()
	for ch := s.Channel(); ; {
		m, found, err := ch.Get(queue, true)
		if must(s.t, err); !found {
			return bodies
		}
		bodies = append(bodies, string(m.Body))
	}
}

func get(t *testing.T, ch *amqp.Channel, queue string) amqp.Delivery {
	t.Helper()
	m, found, err := ch.Get(queue, true)
	if err != nil || !found {
		t.Fatalf("nothing in %s: %v", queue, err)
	}
	return m
}

func fill(c *brokertest.STOMP, destination string, bodies ...string) {
	for _, body := range bodies {
		c.Do("SEND", "destination:"+destination, "persistent:true", "", body)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	brokertest.Equal(t, got, want)
}
