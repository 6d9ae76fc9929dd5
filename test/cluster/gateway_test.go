package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/scale/footprint"
)

// listen has every node serve more protocols.
func (t *trial) listen(protocols ...string) {
	for _, n := range t.Nodes {
		for _, protocol := range protocols {
			t.add(n, "--"+protocol+"-listen", brokertest.ReserveAddress(t))
		}
	}
}

func address(n *node, protocol string) string {
	return n.Extra[slices.Index(n.Extra, "--"+protocol+"-listen")+1]
}

func open(t testing.TB, conn net.Conn, login amqp.Authentication) error {
	c, err := amqp.Open(conn, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{login}})
	if err == nil {
		t.Cleanup(func() { _ = c.Close() })
	}
	return err
}

var guest = &amqp.PlainAuth{Username: "guest", Password: "guest"}

// expectListed wants the leader to know a client by its own address.
func expectListed(t testing.TB, leader *node, from net.Addr, fields ...string) {
	client := from.(*net.TCPAddr)
	text := leader.API("GET", fmt.Sprintf("/api/connections?page=1&name=%s:%d%%20", client.IP, client.Port), "")
	expectIn(t, text, append(fields, fmt.Sprintf(`"peer_host":"%s"`, client.IP), fmt.Sprintf(`"peer_port":%d`, client.Port))...)
}

func TestAFollowerPassesOnEveryProtocolWithTheClientsAddress(t *testing.T) {
	server, certFile, keyFile := brokertest.Issue(t, "server")
	ann, annFile, _ := brokertest.Issue(t, "ann")
	stranger, _, _ := brokertest.Issue(t, "ann")
	try(t, func(t *trial) {
		t.listen("amqps", "mqtt", "mqtts", "stomp", "stomps", "ws", "wss", "https")
		for _, n := range t.Nodes {
			t.add(n, "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", annFile, "--tls-client-auth=optional", "--tls-login-from=common-name")
		}
		leader, follower := t.start()
		plain := func(protocol string) net.Conn { return dialFrom(t, "127.0.0.9", address(follower, protocol)) }
		secure := func(protocol string, own ...tls.Certificate) net.Conn {
			config := brokertest.Trusting(server, own...)
			config.ServerName = "server.test"
			return tls.Client(plain(protocol), config)
		}
		webSocket := func(conn net.Conn, subprotocol string) net.Conn {
			dialer := ws.Dialer{Protocols: []string{subprotocol}, NetDial: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
			_, _, _, err := dialer.Dial(t.Context(), "ws://server.test/ws")
			must(t, err)
			return &brokertest.WebSocket{Conn: conn}
		}
		check := func(conn net.Conn, logIn func(net.Conn), ssl bool) {
			logIn(conn)
			expectListed(t, leader, conn.LocalAddr(), fmt.Sprintf(`"ssl":%t`, ssl))
		}
		sessions := 'a'
		for _, p := range []struct {
			name, subprotocol string
			logIn             func(net.Conn)
		}{
			{"amqp", "amqp", func(conn net.Conn) { must(t, open(t, conn, guest)) }},
			{"mqtt", "mqtt", func(conn net.Conn) {
				sessions++
				mqttLogIn(t, conn, string(sessions), 0)
			}},
			{"stomp", "v12.stomp", func(conn net.Conn) {
				equal(t, brokertest.NewSTOMP(t, conn).Connect("login:guest", "passcode:guest").Command, "CONNECTED")
			}},
		} {
			if p.name == "amqp" {
				check(dialFrom(t, "127.0.0.9", follower.AMQPAddr), p.logIn, false)
			} else {
				check(plain(p.name), p.logIn, false)
			}
			check(secure(p.name+"s"), p.logIn, true)
			check(webSocket(plain("ws"), p.subprotocol), p.logIn, false)
			check(webSocket(secure("wss"), p.subprotocol), p.logIn, true)
		}
		const amqp10Header = "AMQP\x03\x01\x00\x00"
		talk(t, secure("amqps"), amqp10Header, amqp10Header)

		follower.API("PUT", "/api/users/ann", `{"password_hash":"","tags":""}`)
		follower.API("PUT", "/api/permissions/%2F/ann", `{"configure":"","write":"","read":""}`)
		certified := secure("amqps", ann)
		must(t, open(t, certified, &amqp.ExternalAuth{}))
		expectListed(t, leader, certified.LocalAddr(), `"user":"ann"`, `CN=ann`)
		equal(t, open(t, secure("amqps", stranger), &amqp.ExternalAuth{}) != nil, true)
		equal(t, open(t, secure("amqps"), &amqp.ExternalAuth{}) != nil, true)

		https := &http.Client{Transport: &http.Transport{TLSClientConfig: brokertest.Trusting(server)}}
		_, text := request(t, https, "https://"+address(follower, "https")+"/api/whoami", nil)
		expectIn(t, text, `"name":"guest"`)
	})
}

func TestGuestFromElsewhereIsRefusedThroughAFollower(t *testing.T) {
	const proxy, elsewhere = "127.0.0.2", "192.0.2.7" // which is only named in headers
	try(t, func(t *trial) {
		for _, n := range t.Nodes {
			t.add(n, "--trusted-proxies", proxy, "--proxy-protocol")
		}
		leader, follower := t.start()
		follower.API("PUT", "/api/users/ann", `{"password":"a secret","tags":""}`)
		follower.API("PUT", "/api/permissions/%2F/ann", `{"configure":"","write":"","read":""}`)
		ann := &amqp.PlainAuth{Username: "ann", Password: "a secret"}
		for i, n := range []*node{follower, leader} {
			client := &net.TCPAddr{IP: net.ParseIP(elsewhere), Port: 1000 + i}
			proxied := func(from string) net.Conn {
				conn := dialFrom(t, from, n.AMQPAddr)
				_, err := io.WriteString(conn, fmt.Sprintf("PROXY TCP4 %s 127.0.0.1 %d 5672\r\n", client.IP, client.Port))
				must(t, err)
				return conn
			}
			expectIn(t, fmt.Sprint(open(t, proxied(proxy), guest)), "403")
			equal(t, open(t, proxied("127.0.0.3"), ann) != nil, true)
			must(t, open(t, proxied(proxy), ann))
			expectListed(t, leader, client)

			viaProxy := &http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(proxy)}}).DialContext}}
			status, _ := request(t, viaProxy, n.HTTPURL+"/api/whoami", http.Header{"X-Forwarded-For": {"192.0.2.8"}})
			equal(t, status, http.StatusUnauthorized)
		}
		leader.AwaitLogs("peer=192.0.2.8", 1)
	})
}

func TestClientsThatHaveLeftAFollowerHoldNothing(t *testing.T) {
	const clients = 40
	try(t, func(t *trial) {
		leader, follower := t.start()
		descriptors := func() int64 {
			return footprint.Of(t, leader.Broker).Descriptors + footprint.Of(t, follower.Broker).Descriptors
		}
		before := descriptors()
		for i := range clients {
			conn := dial(t, follower.AMQPAddr)
			if i%2 == 0 {
				must(t, open(t, conn, guest))
			}
			must(t, conn.(*net.TCPConn).SetLinger(i%4/2-1), conn.Close()) // half of them with a reset
		}
		eventually(t, "their sockets are closed", func() bool {
			return !strings.Contains(leader.API("GET", "/api/connections", ""), "name") && descriptors() < before+clients/4
		})
	})
}

func TestTheLargestMessagePassesThroughAFollowerAndOutlivesTheLeader(t *testing.T) {
	body := strings.Repeat("16 bytes of text", 1<<20)
	try(t, func(t *trial) {
		leader, follower := t.start()
		connect(t, follower.Broker).declare("q", nil).send("q", body)
		leader.Kill()
		_, follower = t.settle()
		equal(t, string(connect(t, follower.Broker).get("q").Body) == body, true)
	})
}

func TestABackupTakenThroughAFollowerRestores(t *testing.T) {
	try(t, func(t *trial) {
		_, follower := t.start()
		keep(t, follower.Broker)
		file, dir := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
		succeeds(t, ctl(t, follower, "backup", file))
		succeeds(t, program(t, "leveret", "restore", file, dir))
		succeeds(t, program(t, "leveret", "check", dir), "No damage")
		expectKept(t, brokertest.StartIn(t, dir))
	})
}
