package stomp

import (
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestTheHighestCommonVersionIsChosenAndShown(t *testing.T) {
	s := start(t)
	for offer, want := range map[string]string{"other:header": "1.0", "accept-version:1.1,1.0,2.0": "1.1", "accept-version:1.0, 1.2": "1.2"} {
		c := s.dial()
		c.Raw("STOMP\r\n" + offer + "\r\n\r\n\x00\r\n")
		equal(t, c.Expect("CONNECTED", "").Headers["version"], want)
		contains(t, s.API("GET", "/api/connections", ""), `"protocol":"STOMP `+want+`"`)
		contains(t, s.API("GET", "/metrics", ""), `leveret_connections{protocol="STOMP `+want+`"} 1`)
	}
	s.API("GET", "/api/health/checks/protocol-listener/stomp,web-stomp", "")
}

func TestBadConnectsAreRefused(t *testing.T) {
	s := start(t)
	s.addAnn(".*")
	for frame, want := range map[string]string{
		"CONNECT\naccept-version:2.0":                   "Version mismatch",
		"CONNECT\nlogin:guest\npasscode:wrong":          "Access refused for user 'guest'",
		"CONNECT\nlogin:ann":                            "Access refused for user 'ann'",
		"CONNECT\nhost:none":                            "Virtual host 'none' access denied",
		"CONNECT\nheart-beat:often":                     "heart-beat",
		"CONNECT\nlogin:" + strings.Repeat("x", 20<<10): "Frame too large",
		"SEND\ndestination:/queue/q":                    "You must log in",
	} {
		c := s.dial()
		c.Send(frame)
		c.ExpectEnd(want)
	}
}

func TestBadFramesCloseTheConnection(t *testing.T) {
	s := start(t, "--max-message-size=1000")
	const send = "SEND\ndestination:/queue/q\n"
	for frame, want := range map[string]string{
		send + "no colon\n\n\x00":                                        "has no colon",
		send + "\x00":                                                    "ends before the blank line",
		send + "a:\\t\n\n\x00":                                           "backslash",
		send + "content-length:-1\n\n":                                   "content-length must be",
		send + "content-length:1\n\nxy\x00":                              "no NUL follows",
		send + "content-length:1001\n\n":                                 "larger than configured max size 1000",
		send + "\n" + strings.Repeat("x", 1001):                          "larger than configured max size 1000",
		send + "a:" + strings.Repeat("x", 128<<10):                       "headers take more than",
		send + strings.Repeat("a:b\n", 500):                              "more than 500 headers",
		send + strings.Repeat("n", 256) + ":b\n\n\x00":                   "at most 255 bytes",
		send + "correlation-id:" + strings.Repeat("x", 256) + "\n\n\x00": "at most 255 bytes",
		send + "priority:256\n\n\x00":                                    "'priority' must be a number",
		send + "expiration:soon\n\n\x00":                                 "precondition_failed",
		send + "user-id:root\n\n\x00":                                    "user_id",
		"SEND\ndestination:/exchange/none\n\n\x00":                       "NOT_FOUND - no exchange 'none'",
		"SUBSCRIBE\ndestination:/queue/q\nack:never\n\n\x00":             "'ack' must be",
		strings.Repeat("SUBSCRIBE\nid:1\ndestination:a\n\n\x00", 2):      "Duplicated subscription",
		strings.Repeat("BEGIN\ntransaction:t\n\n\x00", 2):                "has begun already",
	} {
		c := s.connect()
		c.Raw("SEND\ndestination:/queue/before\npersistent:true\nreceipt:r\n\n\x00" + frame)
		c.Expect("RECEIPT", "")
		c.ExpectEnd(want)
	}
	equal(t, s.drain("q"), nil)
}

func TestPermissionsApplyAndLeaveNoQueueBehind(t *testing.T) {
	s := start(t)
	ann := s.addAnn(`^(mine|stomp-.*|amq\\.topic|amq\\.default)$`)
	s.API("PUT", "/api/topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^open$","read":"^open$"}`)
	for _, frame := range []string{
		"SEND\ndestination:/queue/theirs", "SEND\ndestination:/topic/secret", "SEND\ndestination:/exchange/amq.direct",
		"SUBSCRIBE\ndestination:/topic/secret", "SUBSCRIBE\ndestination:/exchange/amq.direct\nid:1\ndurable:true\nexclusive:false",
	} {
		c := s.connect(ann...)
		c.Send(frame)
		c.ExpectEnd("access_refused")
	}
	equal(t, strings.TrimSpace(s.API("GET", "/api/queues", "")), "[]")
	brokertest.Eventually(t, "the record", func() bool { return regexp.MustCompile(`access.refused.*stomp.*'theirs'`).MatchString(s.Logs()) })
	c := s.connect(ann...)
	c.Do("SUBSCRIBE", "destination:/topic/open")
	c.Send("SEND", "destination:/topic/open", "", "allowed")
	c.Expect("MESSAGE", "allowed")
	s.API("DELETE", "/api/users/ann", "")
	c.ExpectEnd("connection_forced")
}

func TestLimitsApply(t *testing.T) {
	s := start(t, "--channel-max=3", "--memory-limit=32MiB", "--ack-timeout=1s")
	c := s.connect()
	c.Do("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:client")
	c.Send("SUBSCRIBE", "id:2", "destination:/queue/q", "ack:client")
	c.ExpectEnd("channel-max")

	c = s.connect()
	c.Do("BEGIN", "transaction:t")
	go io.WriteString(c, strings.Repeat("SEND\ndestination:q\ntransaction:t\n\n"+strings.Repeat("x", 1000)+"\x00", 12000)) //nolint:errcheck // it is cut off
	c.ExpectEnd("memory limit")

	c = s.connect()
	fill(c, "/queue/q", "slow")
	c.Send("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:client")
	c.Expect("MESSAGE", "slow")
	c.ExpectEnd("timed out")

	s.API("PUT", "/api/vhost-limits/%2F/max-connections", `{"value":0}`)
	c = s.dial()
	c.Send("CONNECT")
	c.ExpectEnd("connection limit")
	contains(t, s.API("GET", "/metrics", ""), "\nleveret_client_memory_bytes 0\n")
}

func TestASenderWaitsWhileItsVHostIsFull(t *testing.T) {
	s := start(t)
	c := s.connect()
	fill(c, "/queue/q", strings.Repeat("x", 2000))
	s.API("PUT", "/api/vhost-limits/%2F/max-bytes", `{"value":1000}`)
	brokertest.Eventually(t, "the alarm", func() bool { return strings.Contains(s.Logs(), "alarm.set") })
	c.Send("SEND", "destination:/queue/q", "receipt:r", "", "held")
	brokertest.Eventually(t, "the block", func() bool { return strings.Contains(s.API("GET", "/api/connections", ""), `"blocked"`) })
	s.API("DELETE", "/api/queues/%2F/q/contents", "")
	c.Expect("RECEIPT", "")
	equal(t, s.drain("q"), []string{"held"})
}

func TestHeartBeats(t *testing.T) {
	s := start(t, "--handshake-timeout=1500ms")
	mute, silent, beating := s.dial(), s.connect("heart-beat:10,0"), s.dial()
	equal(t, beating.Connect("heart-beat:2000,10").Headers["heart-beat"], "1000,2000")
	began := time.Now()
	for time.Since(began) < 3*time.Second {
		_, err := beating.Read(make([]byte, 1))
		must(t, err)
		beating.Raw("\n")
	}
	beating.Do("DISCONNECT")
	silent.ExpectEnd("Missed heart-beats")
	mute.ExpectEnd("Login timeout")
}

func TestAStopSaysGoodbye(t *testing.T) {
	s := start(t)
	c := s.connect()
	s.Stop()
	c.ExpectEnd("connection_forced")
}

func TestWhatFollowsConnectOutlastsAHangUp(t *testing.T) {
	s := start(t)
	login := s.addAnn(".*") // her first login waits for a slow hash
	watcher := s.connect()
	watcher.Do("SUBSCRIBE", "id:1", "destination:/queue/q")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.stomp)
	must(t, err)
	_, err = io.WriteString(conn, "CONNECT\n"+strings.Join(login, "\n")+"\n\n\x00SEND\ndestination:/queue/q\n\nlast words\x00")
	must(t, err)
	must(t, conn.Close())
	equal(t, watcher.Next().Body, "last words")
}
