package amqp10

import (
	"encoding/json"
	"net/url"
	"testing"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestLoggingIn(t *testing.T) {
	s := start(t)
	s.addAnn(".*")
	for login, want := range map[[2]string]string{
		{"PLAIN", "\x00ann\x00secret"}: "sasl-outcome 0",
		{"ANONYMOUS", "anybody"}:       "sasl-outcome 0",
		{"PLAIN", "\x00ann\x00wrong"}:  "sasl-outcome 1",
		{"PLAIN", ""}:                  "sasl-outcome 1",
		{"EXTERNAL", "ann"}:            "sasl-outcome 1",
	} {
		p := s.dial()
		if equal(t, p.LogIn(login[0], login[1]), want); want != "sasl-outcome 0" {
			p.Expect("EOF")
		}
	}
	s.AwaitLogs("protocol=amqp10", 1)

	p := s.dial()
	equal(t, p.Exchange(wire.ProtocolHeader), wire.SASLProtocolHeader)
	p.Expect("EOF")
}

func TestAnonymousIsNotForAnotherSitesPage(t *testing.T) {
	address := brokertest.ReserveAddress(t)
	start(t, "--ws-listen", address, "--loopback-users=none")
	for origin, want := range map[string]string{"http://localhost": "sasl-outcome 0", "https://example.test": "sasl-outcome 1"} {
		socket, _, err := brokertest.DialWebSocket(t, "ws://"+address+"/ws", map[string][]string{"Origin": {origin}}, "amqp")
		must(t, err)
		equal(t, peer.New(t, socket).LogIn("ANONYMOUS", ""), want)
	}
}

func TestMessagesGoOverWebSocket(t *testing.T) {
	address := brokertest.ReserveAddress(t)
	s := start(t, "--ws-listen", address)
	socket, _, err := brokertest.DialWebSocket(t, "ws://"+address+"/ws", nil, "amqp")
	must(t, err)
	p := peer.New(t, socket).Start("guest", "guest")
	p.To(0, "q")
	p.Send(0, "hello")
	p.ExpectAccepted()
	p.From(1, "q", 1)
	p.Expect("transfer 1 #0 hello")
	contains(t, s.API("GET", "/api/connections", ""), `"protocol":"Web AMQP 1-0"`)
}

func TestOpeningIsRefusedWithAReason(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/vhosts/full", "{}")
	s.API("PUT", "/api/permissions/full/guest", `{"configure":"","write":"","read":""}`)
	s.API("PUT", "/api/vhost-limits/full/max-connections", `{"value":0}`)
	for want, open := range map[string]wire.OpenFrame{
		"close: amqp:unauthorized-access: vhost none not found": {Hostname: "vhost:none"},
		"close: amqp:resource-limit-exceeded":                   {Hostname: "vhost:full"},
		"close: amqp:frame-size-too-small":                      {MaxFrameSize: 511},
		"close: amqp:not-allowed: idle-time-out":                {IdleTimeout: 1},
	} {
		p := s.dial()
		p.LogIn("ANONYMOUS", "")
		p.Open(open)
		p.Expect(want)
	}
}

func TestHeartbeatsGoBothWays(t *testing.T) {
	p := start(t, "--heartbeat=1s").dial()
	p.LogIn("ANONYMOUS", "")
	p.Open(wire.OpenFrame{IdleTimeout: 200})
	f := p.Expect("heartbeat", "heartbeat")
	for f.Text == "heartbeat" {
		f = p.Next()
	}
	contains(t, f.Text, "close: amqp:resource-limit-exceeded: no frame received")
}

func TestAnErrorEndsNoMoreThanItMust(t *testing.T) {
	s := start(t)
	s.fill("q", nil)
	attach := func(handle uint32) []byte { return new(peer.Sender(handle, "q")).Append(nil, 0) }
	for want, frames := range map[string][]byte{
		"close: amqp:connection:framing-error: bad frame":   []byte("\x00\x10\x00\x00\x02\x00\x00\x00"),
		"close: amqp:connection:framing-error: link handle": attach(5000),
		"close: amqp:connection:framing-error: channel":     new(wire.BeginFrame).Append(nil, 5000),
		"close: amqp:decode-error":                          []byte("\x00\x00\x00\x0e\x02\x00\x00\x00\x00\x53\x14\xc0\x09\x01"),
		"close: amqp:illegal-state: no session":             wire.AppendEnd(nil, 7, nil),
		"close: amqp:illegal-state: a session":              new(wire.BeginFrame).Append(nil, 0),
		"end: amqp:session:handle-in-use":                   attach(0),
		"end: amqp:session:unattached-handle":               wire.AppendTransferHead(nil, 0, 9, 0, false, false, 0),
		"end: amqp:session:window-violation":                (&wire.FlowFrame{NextIncomingID: 1}).Append(nil, 0),
		"detach 0: amqp:decode-error":                       wire.AppendTransferHead(nil, 0, 0, 0, true, false, 0),
	} {
		p := s.connect()
		p.To(0, "q")
		p.Write(frames)
		if p.Expect(want); want[:3] == "end" {
			p.Write(wire.AppendEnd(nil, 0, nil))
			equal(t, p.Begin().Text, "begin")
		}
	}
}

func TestWhatIsSentBeforeAGoodbyeIsStoredAndAnswered(t *testing.T) {
	s := start(t)
	for goodbye, frame := range map[string][]byte{
		"detach 0": (&wire.DetachFrame{Closed: true}).Append(nil, 0), "end": wire.AppendEnd(nil, 0, nil), "close": wire.AppendClose(nil, nil),
	} {
		p := s.connect()
		p.To(0, "q")
		p.Write(append(p.Transfers(0, false, peer.Message(wire.Properties{}, "last")), frame...))
		equal(t, p.Expect("accepted 0-0", goodbye).Text, goodbye)
	}
	s.Kill()
	s.Restart()
	s.connect().From(0, "q", 0)
	contains(t, s.API("GET", "/api/queues/%2F/q", ""), `"messages":3`)
}

func TestAChannelMayBeUsedAgainAtOnce(t *testing.T) {
	p := start(t).connect()
	p.To(0, "q")
	frames := wire.AppendEnd(p.Transfers(0, false, peer.Message(wire.Properties{}, "m")), 0, nil)
	p.Write((&wire.BeginFrame{IncomingWindow: 10}).Append(frames, 0))
	channels := map[string]uint16{}
	for range 3 {
		f := p.Next()
		channels[f.Text] = f.Channel
	}
	equal(t, channels, map[string]uint16{"accepted 0-0": 0, "end": 0, "begin": 1})
}

func TestSessionsCountAsChannels(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/user-limits/guest/max-channels", `{"value":1}`)
	p := s.connect()
	p.Channel = 1
	contains(t, p.Begin().Text, "close: amqp:resource-limit-exceeded")
	s.awaitAPI("/api/events", "limit")
}

func TestOperatorsSeeLinksAndCanCloseThem(t *testing.T) {
	s := start(t)
	p := s.connect()
	p.To(0, "q")
	p.To(1, "")
	p.Send(0, "m")
	p.ExpectAccepted()
	p.From(2, "/queues/q", 5)
	p.Expect("transfer 2")

	var connections []struct {
		Name, Protocol string
		ContainerID    string `json:"container_id"`
	}
	must(t, json.Unmarshal([]byte(s.API("GET", "/api/connections", "")), &connections))
	equal(t, connections[0].Protocol+" "+connections[0].ContainerID, "AMQP 1-0 peer")
	path := "/api/connections/" + url.PathEscape(connections[0].Name)
	sessions := s.API("GET", path+"/sessions", "")
	for _, phrase := range []string{
		`"outgoing_unsettled_deliveries":1`, `"delivery_count":1,"credit":4095,"snd_settle_mode":"mixed","target_address":"q"`, `"target_address":null`,
		`"max_message_size":"unlimited","delivery_count":1,"credit":4,"source_address":"/queues/q","queue_name":"q"`,
	} {
		contains(t, sessions, phrase)
	}
	metrics := s.API("GET", "/metrics", "")
	contains(t, metrics, `leveret_connections{protocol="AMQP 1-0"} 1`)
	contains(t, metrics, `leveret_amqp10_links{role="sender"} 2`)
	s.API("DELETE", path, "")
	p.Expect("close: amqp:connection:forced: Connection forced")
}
