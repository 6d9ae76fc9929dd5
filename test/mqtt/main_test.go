package mqtt

import (
	"net"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must = brokertest.Must

const password = "a secret"

type server struct {
	*brokertest.Broker
	t        *testing.T
	mqtt, ws string
}

func start(t *testing.T, flags ...string) server {
	t.Helper()
	t.Parallel()
	return startAlone(t, flags...)
}

func startAlone(t *testing.T, flags ...string) server {
	t.Helper()
	mqtt, ws := brokertest.ReserveAddress(t), brokertest.ReserveAddress(t)
	return server{brokertest.Start(t, append(flags, "--mqtt-listen", mqtt, "--ws-listen", ws)...), t, mqtt, ws}
}

func (s server) dial() *client {
	s.t.Helper()
	conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.mqtt)
	must(s.t, err)
	return newClient(s.t, conn)
}

func (s server) connect(l login) *client {
	s.t.Helper()
	c := s.dial()
	equal(s.t, c.logIn(l), 0)
	return c
}

func (s server) resume(l login) *client {
	s.t.Helper()
	c := s.connect(l)
	equal(s.t, c.resumed, true)
	return c
}

// addAnn makes a user with rights in a vhost to what matches a pattern.
func (s server) addAnn(vhost, pattern string) {
	s.API("PUT", "/api/users/ann", `{"password":"`+password+`","tags":""}`)
	s.API("PUT", "/api/permissions/"+vhost+"/ann", strings.ReplaceAll(`{"configure":"P","write":"P","read":"P"}`, "P", pattern))
}

func (s server) awaitNoQueue(prefix string) {
	s.t.Helper()
	brokertest.Eventually(s.t, "the end of "+prefix, func() bool { return !strings.Contains(s.API("GET", "/api/queues", ""), `"`+prefix) })
}

// acrossBreaks runs a test for each way in which its connections can end.
func acrossBreaks(t *testing.T, test func(t *testing.T, s server, interrupt func())) {
	t.Parallel()
	for name, interrupt := range map[string]func(server){
		"takeover": func(server) {},
		"restart":  server.Restart,
		"kill":     func(s server) { s.Kill(); s.Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			test(t, s, func() { interrupt(s) })
		})
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	brokertest.Equal(t, got, want)
}
