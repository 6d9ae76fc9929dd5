package mqtt

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/logins/provider"
)

const notAuthorized = 0x87

func TestPermissions(t *testing.T) {
	s := start(t)
	s.addAnn("%2F", "^(amq.topic|mqtt-subscription-ann.*)$")
	equal(t, s.dial().logIn(login{user: "nobody"}), 0x86)
	equal(t, s.dial().logIn(login{user: "nobody", old: true}), 4)
	equal(t, s.dial().logIn(login{user: "nowhere:ann"}), notAuthorized)
	equal(t, s.connect(login{id: "other", user: "ann"}).trySubscribe("t", 0), notAuthorized)
	equal(t, s.connect(login{id: "ann", user: "ann"}).subscribe("t", 0).trySubscribe("$share/g/t", 0), notAuthorized)
	s.awaitNoQueue("mqtt-shared")

	s.connect(kept("bob")).subscribe("t", 1).leave()
	equal(t, s.dial().logIn(login{id: "bob", user: "ann", resume: true}), notAuthorized)
	equal(t, s.dial().logIn(login{id: "bob", user: "ann"}), notAuthorized)
	s.resume(kept("bob"))
}

func TestTopicPermissions(t *testing.T) {
	s := start(t)
	s.addAnn("%2F", ".*")
	s.API("PUT", "/api/topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^(ann\\..*)?$","read":"^(ann\\..*)?$"}`)
	watcher := s.connect(login{}).subscribe("#", 0)
	c := s.connect(login{user: "ann", will: "forbidden"}).subscribe("ann/x/"+long, 0)
	for _, topic := range []string{"secret", "secret/" + long} {
		equal(t, c.trySubscribe(topic, 0), notAuthorized)
		equal(t, c.trySubscribe("$share/ann/"+topic, 0), notAuthorized)
		c.write(c.publishPacket(qos1|retain, 1, topic, "x"))
		c.expect(puback, u16(1), "\x87")
	}
	c.publish(qos1, "ann/"+long, "x")
	watcher.receive("ann/" + long + "=x")
	c.leave("\x04")
	s.AwaitLogs("a will could not be published", 1)
	watcher.subscribe("secret/#", 0).expectNothing()
	old := s.connect(login{user: "ann", old: true})
	old.write(old.publishPacket(qos1, 1, "secret", "x"))
	old.expectEnd("")

	conn, err := amqp.DialConfig(s.URL, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "ann", Password: password}}})
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	if err = ch.QueueBind("q", "ann.x", "amq.topic", false, amqp.Table{"x-mqtt-filter": "#"}); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("a binding with another's filter: %v", err)
	}
}

func TestABadPacketEndsItsConnectionWithAReason(t *testing.T) {
	s := start(t, "--max-message-size", "1000")
	const malformed, violation, badTopic, tooLarge = "\x81", "\x82", "\x90", "\x95"
	for bad, code := range map[string]string{
		"\x30\xff\xff\xff\xff\x01": malformed,
		"\x30\xff\xff\xff\x7f":     tooLarge,
		packet(publish, sized("t"), "\x00", strings.Repeat("x", 1001)): tooLarge,
		packet(publish|qos1|qos2, sized("t"), u16(1), "\x00"):          malformed,
		packet(publish|qos1, sized("t"), u16(0), "\x00"):               violation,
		packet(publish, u16(9), "t"):                                   malformed,
		packet(publish, sized("a/#"), "\x00"):                          badTopic,
		packet(publish, sized(""), "\x00"):                             badTopic,
		packet(publish, sized(""), counted("\x23"+u16(1))):             violation,
		packet(publish, sized("t"), counted("\x23"+u16(65))):           "\x94",
		packet(publish, sized("t"), counted("\x01\x00\x01\x00")):       violation,
		packet(subscribe, u16(1), "\x00"):                              violation,
		packet(subscribe, u16(1), "\x00", sized("t"), "\x03"):          malformed,
		packet(subscribe, u16(1), "\x00", sized("\xff"), "\x00"):       malformed,
		packet(pingreq, "x"):                                           malformed,
		packet(connect):                                                violation,
	} {
		c := s.connect(login{})
		c.write(bad)
		c.expectEnd(code)
	}
	c := s.connect(login{})
	for _, filter := range []string{"", "a/#/b", "a+", "$share/g", "$share//t"} {
		equal(t, c.trySubscribe(filter, 0), 0x8F)
	}
	c = s.dial()
	c.write("GET / HTTP/1.1\r\n\r\n")
	c.expect(0)
}

func TestOverWebSocketOnlyALoopbackPageIsGuest(t *testing.T) {
	s := start(t)
	s.addAnn("%2F", ".*")
	open := func(origin string) *client {
		conn, _, err := brokertest.DialWebSocket(t, "ws://"+s.ws+"/ws", http.Header{"Origin": {origin}}, "mqtt")
		must(t, err)
		return newClient(t, conn)
	}
	equal(t, open("https://example.com").logIn(login{}), 0x86)
	equal(t, open("http://localhost:8080").logIn(login{}), 0)
	c := open("https://example.com")
	for _, b := range []byte(c.connectPacket(login{user: "ann"})) { // a packet may span frames
		c.write(string([]byte{b}))
	}
	c.expect(connack, "\x00\x00")
	c.subscribe("t", 1)
	large := strings.Repeat("\x00\xff", 1<<19)
	s.connect(login{}).publish(qos1, "t", large)
	equal(t, c.next().payload == large, true)
}

func TestATopicPermissionCanNameTheClientIdentifier(t *testing.T) {
	s := start(t)
	s.addAnn("%2F", ".*")
	s.API("PUT", "/api/topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^{client_id}$","read":"^to\\.{client_id}$"}`)
	watcher := s.connect(login{}).subscribe("will", 0)
	c := s.connect(login{id: "a|b", user: "ann"}).subscribe("to/a|b", 0)
	equal(t, c.trySubscribe("to/a", 0), notAuthorized)
	c.publish(qos1, "a|b", "x")
	c.write(c.publishPacket(qos1, 1, "b", "x"))
	c.expect(puback, u16(1), "\x87")
	s.connect(login{id: "will", user: "ann", will: "x", willProperties: willDelay(1), properties: sessionExpiry(9)}).leave("\x04")
	watcher.receive("will=x")
}

func TestALoginCanBeRequired(t *testing.T) {
	s := start(t, "--mqtt-require-login")
	s.addAnn("%2F", ".*")
	equal(t, s.dial().logIn(login{}), 0x86)
	equal(t, s.dial().logIn(login{old: true}), 4)
	s.connect(login{user: "ann"})
}

func TestLimitsApplyAndRefusalsAreAuditEvents(t *testing.T) {
	s := start(t, "--max-message-size", "1000")
	s.addAnn("%2F", "^mqtt-")
	const quotaExceeded = 0x97
	recorded := func(key, reason string) {
		t.Helper()
		brokertest.Eventually(t, key+" for "+reason, func() bool {
			events := strings.Split(s.API("GET", "/api/events", ""), "},{")
			return slices.ContainsFunc(events, func(e string) bool { return strings.Contains(e, key) && strings.Contains(e, reason) })
		})
	}
	ann := s.connect(login{user: "ann"})
	equal(t, ann.trySubscribe("t", 0), notAuthorized)
	recorded("access.refused", "read access to exchange")
	ann.write(ann.publishPacket(0, 0, "t", ""))
	ann.expectEnd("\x87")
	recorded("access.refused", "write access to exchange")

	large := s.connect(login{})
	large.write(large.publishPacket(0, 0, "t", strings.Repeat("x", 1001)))
	large.expectEnd("\x95")
	recorded("limit.reached", "message size 1001")

	for _, limit := range [][2]string{
		{"user-limits/ann/max-connections", "user connection limit"},
		{"user-limits/ann/max-channels", "number of channels"},
		{"vhost-limits/%2F/max-connections", "connection limit (0)"},
		{"vhost-limits/%2F/max-queues", "queue limit"},
	} {
		s.API("PUT", "/api/"+limit[0], `{"value":0}`)
		me := kept("ann")
		me.user = "ann"
		equal(t, s.dial().logIn(me), quotaExceeded)
		recorded("limit.reached", limit[1])
		s.API("DELETE", "/api/"+limit[0], "")
	}
}

func TestATokenLogsInUntilItExpiresAndItsWillIsStillPublished(t *testing.T) {
	p := provider.Start(t)
	s := start(t, p.Flags()...)
	watcher := s.connect(login{}).subscribe("will", 0)
	// On a busy machine a token can expire before it is used, so each try gets a longer one.
	for life := 2 * time.Second; life < brokertest.Patience; life *= 2 {
		c, token := s.dial(), p.Token(map[string]any{"exp": time.Now().Add(life).Unix()})
		if c.logIn(login{user: "ann", password: token, will: "expired"}) == 0 {
			c.expectEnd("\x98")
			break
		}
	}
	watcher.receive("will=expired")
}
