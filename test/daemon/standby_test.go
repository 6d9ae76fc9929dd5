package daemon

import (
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

// sendWhole sends all that a client has to say, and returns all of the answer.
func sendWhole(t *testing.T, address, greeting string) string {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(brokertest.Patience))
	_, _ = io.WriteString(conn, greeting)
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, err := io.ReadAll(conn)
	if err != nil {
		t.Errorf("after %q: %v", answer, err)
	}
	return string(answer)
}

func TestNodeWithoutMajorityTellsEveryClientWhy(t *testing.T) {
	t.Parallel()
	mqtt, stomp, ws, metrics := brokertest.ReserveAddress(t), brokertest.ReserveAddress(t), brokertest.ReserveAddress(t), brokertest.ReserveAddress(t)
	n := brokertest.NewCluster(t, "--mqtt-listen", mqtt, "--stomp-listen", stomp, "--ws-listen", ws, "--metrics-listen", metrics).Nodes[0]
	n.Restart()
	const why = "node n0 cannot serve"
	open := wire.ProtocolHeader + string(new(wire.OpenFrame).Append(nil))
	login := string(wire.AppendSASLInit([]byte(wire.SASLProtocolHeader), "PLAIN", "\x00a\x00b"))
	management := strings.TrimPrefix(n.HTTPURL, "http://")
	var clients sync.WaitGroup
	for _, c := range []struct{ address, greeting, start, part string }{
		{n.AMQPAddr, "AMQP\x00\x00\x09\x01", "\x01\x00\x00", "CONNECTION_FORCED - " + why},
		{n.AMQPAddr, login + open, wire.SASLProtocolHeader, why},
		{n.AMQPAddr, open, wire.ProtocolHeader, "amqp:connection:forced"},
		{mqtt, "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00", "\x20\x02\x00\x03", ""},
		{mqtt, "\x10\x0d\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x00", "\x20", why},
		{mqtt, "\x10\x12\x00\x04MQTT\x05\x02\x00\x00\x05\x27\x00\x00\x00\x20\x00\x00", "\x20\x03\x00\x88\x00", ""}, // the reason would not fit
		{stomp, "CONNECT\naccept-version:1.2\n\n\x00", "ERROR\nmessage:Service unavailable\n", why},
		{ws, "GET /ws HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 503 ", why},
		{management, "GET /api/overview HTTP/1.0\r\n\r\n", "HTTP/1.0 503 ", why},
		{management, "GET /readyz HTTP/1.0\r\n\r\n", "HTTP/1.0 200 ", ""}, // it is empty, and waits for the others
		{metrics, "GET /livez HTTP/1.0\r\n\r\n", "HTTP/1.0 200 ", ""},
		{metrics, "GET /metrics HTTP/1.0\r\n\r\n", "HTTP/1.0 200 ", "\nleveret_cluster_has_leader 0\n"},
	} {
		clients.Go(func() {
			if got := sendWhole(t, c.address, c.greeting); !strings.HasPrefix(got, c.start) || !strings.Contains(got, c.part) {
				t.Errorf("%q was answered with %.400q", c.greeting, got)
			}
		})
	}
	clients.Wait()
}

func TestMetricsAndSessionsFollowTheLead(t *testing.T) {
	t.Parallel()
	c, scraped := brokertest.NewCluster(t), make(map[*brokertest.Node]string)
	for _, n := range c.Nodes {
		scraped[n] = brokertest.ReserveAddress(t)
		n.Extra = []string{"--metrics-listen", scraped[n]}
	}
	c.Configure()
	c.Start()
	old := c.Leader()
	follower := c.Others(old)[0]
	call := func(client *http.Client, method, url, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		brokertest.Must(t, err)
		request.Header.Set("X-Leveret-Console", "1")
		request.Close = strings.Contains(url, "/api/")
		response, err := client.Do(request)
		brokertest.Must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		brokertest.Must(t, err)
		return response.Status + " " + string(text)
	}
	scrape := func(n *brokertest.Node) string {
		return call(http.DefaultClient, "GET", "http://"+scraped[n]+"/metrics", "")
	}
	own := scrape(follower)
	ctltest.Contains(t, own, "\nleveret_cluster_is_leader 0\n", "\nleveret_cluster_has_leader 1\n", "\nrabbitmq_process_open_fds ")
	if strings.Contains(own, "rabbitmq_queues") || strings.Contains(own, "rabbitmq_identity_info") {
		t.Errorf("a follower shows the broker's figures:\n%s", own)
	}

	logIn := func() *http.Client {
		jar, _ := cookiejar.New(nil)
		client := &http.Client{Jar: jar}
		ctltest.Contains(t, call(client, "POST", follower.HTTPURL+"/api/login", `{"username":"guest","password":"guest"}`), "200 OK")
		return client
	}
	kept, ended := logIn(), logIn()
	ended.Jar = unchangingJar{ended.Jar}
	ctltest.Contains(t, call(ended, "POST", follower.HTTPURL+"/api/logout", ""), "204 ")

	ctltest.Local(t, old.Broker).Run("hand_over", follower.Name)
	old.Kill()
	leader := c.Leader()
	ctltest.Contains(t, call(kept, "GET", follower.HTTPURL+"/api/whoami", ""), "200 OK")
	ctltest.Contains(t, call(ended, "GET", follower.HTTPURL+"/api/whoami", ""), "401 ")
	ctltest.Contains(t, scrape(leader), "\nleveret_cluster_is_leader 1\n", `rabbitmq_node="`+leader.Name+`"`, `lag_bytes{member="`+old.Name+`"}`)
	brokertest.Eventually(t, "the node is missed", func() bool {
		return strings.Contains(scrape(leader), `leveret_cluster_member_in_sync{member="`+old.Name+`"} 0`)
	})

	report, err := brokertest.Command(t.Context(), brokertest.Build(t, "cmd/leveret"), "check", old.Dir).CombinedOutput()
	brokertest.Must(t, err)
	ctltest.Contains(t, string(report), old.Name+" of cluster ", "No damage was found")
}

// unchangingJar goes on sending a cookie that the broker has withdrawn.
type unchangingJar struct{ http.CookieJar }

func (unchangingJar) SetCookies(*url.URL, []*http.Cookie) {}
