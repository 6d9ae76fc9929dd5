package mqtt

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var long = strings.Repeat("long.é/", 60) + "end"

func TestTopicsMatchAsTheSpecificationSaysLiveAndRetained(t *testing.T) {
	s := start(t)
	topics := []string{"a/b", "a.b", "a/*", "*", "a", "a/", "/", "$x/b", "a/$x", "a/b/c", long}
	for filter, want := range map[string][]string{
		"a/b": {"a/b"}, "a.b": {"a.b"}, "a/*": {"a/*"}, "*": {"*"}, "$x/#": {"$x/b"}, "+/b": {"a/b"},
		"+": {"a.b", "*", "a"}, "+/+": {"a/b", "a/*", "a/", "/", "a/$x"}, "a/#": {"a/b", "a/*", "a", "a/", "a/$x", "a/b/c"},
		long: {long}, long[:len(long)-3] + "+": {long}, long + "x": nil,
	} {
		c, p := s.connect(login{}).subscribe(filter, 0x20), s.connect(login{old: true})
		for _, topic := range topics {
			p.write(p.publishPacket(retain, 0, topic, "x"))
		}
		p.leave()
		for _, topic := range want {
			equal(t, c.receive(topic+"=x").flags, 0)
		}
		c.subscribe(filter, 0)
		var retained []string
		for range want {
			retained = append(retained, c.next().topic)
		}
		equal(t, slices.Sorted(slices.Values(retained)), slices.Sorted(slices.Values(want)))
		c.expectNothing()
	}
}

func TestSubscriptionOptionsSurviveARestart(t *testing.T) {
	s := start(t)
	const noLocal, retainAsPublished = 0x04, 0x08
	s.connect(kept("me")).subscribe("a/b", 0, "\x0b\x05").subscribe("a/+", 1|retainAsPublished, "\x0b\x06").subscribe("mine", noLocal)
	s.Restart()
	c := s.resume(kept("me"))
	c.publish(qos1, "mine", "")
	s.connect(login{}).publish(qos2|retain, "a/b", "x")
	m := c.receive("a/b=x")
	equal(t, m.flags, qos1|retain)
	equal(t, m.properties, "\x0b\x05\x0b\x06")
	c.expectNothing()
}

func TestPropertiesCrossToAndFromAMQP(t *testing.T) {
	s := start(t)
	ch := s.Channel()
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err, ch.QueueBind("q", "out.#", "amq.topic", false, nil))
	get := func() amqp.Delivery {
		m, found, err := ch.Get("q", true)
		must(t, err)
		equal(t, found, true)
		return m
	}
	user := func(name, value string) string { return "\x26" + sized(name) + sized(value) }
	c := s.connect(login{}).subscribe("#", 2)
	p := s.connect(login{})
	list := "\x03" + sized("text/plain") + "\x09" + sized("42") + "\x08" + sized("re/ply") + user("k", "1") + user("k", "2") + user("CC", "x") +
		user("x-reply-to-topic", "forged")
	p.publish(qos1, "out/a", "x", list)
	equal(t, c.receive("out/a=x").properties, list)
	m := get()
	equal(t, []any{m.RoutingKey, m.ContentType, m.CorrelationId, m.DeliveryMode, m.Headers},
		[]any{"out.a", "text/plain", "42", amqp.Persistent, amqp.Table{"k": "1", "x-reply-to-topic": "re.ply"}})
	p.publish(qos1, "out/"+long, "x")
	equal(t, c.receive("out/"+long+"=x").properties, "")
	m = get()
	equal(t, []any{m.RoutingKey, m.Headers}, []any{"", amqp.Table{"x-mqtt-topic": "out/" + long}})

	for _, key := range []string{"", "a.#", "a+", "\xff"} {
		must(t, ch.Publish("amq.topic", key, false, false, amqp.Publishing{}))
	}
	must(t, ch.Publish("amq.topic", "in.a", false, false, amqp.Publishing{
		Body: []byte("y"), DeliveryMode: amqp.Persistent, ContentType: "text/plain", CorrelationId: "42", Headers: amqp.Table{"n": int32(7), "bad": "\xff"},
	}))
	in := c.receive("in/a=y")
	equal(t, in.flags, qos1)
	equal(t, in.properties, "\x03"+sized("text/plain")+user("n", "7")+"\x09"+sized("42"))
}

func TestAClientThatTakesAliasesGetsThemForItsFirstTopics(t *testing.T) {
	s := start(t)
	c := s.connect(login{properties: "\x22" + u16(1)}).subscribe("+", 0)
	p := s.connect(login{})
	for _, want := range [][3]string{{"a", "a", "\x23" + u16(1)}, {"b", "b", ""}, {"a", "", "\x23" + u16(1)}} {
		p.publish(qos1, want[0], "x")
		equal(t, c.receive(want[1]+"=x").properties, want[2])
	}
}

func TestLikeMessagesFollowEachSubscriptionAndItsChanges(t *testing.T) {
	s := start(t)
	p, a, b := s.connect(login{}), s.connect(login{}).subscribe("t", 0, "\x0b\x01"), s.connect(login{}).subscribe("t", 1, "\x0b\x02")
	expect := func(c *client, flags byte, properties string) {
		m := c.receive("t=x")
		equal(t, m.flags, flags)
		equal(t, m.properties, properties)
	}
	for range 3 {
		p.publish(qos1, "t", "x")
		expect(a, 0, "\x0b\x01")
		expect(b, qos1, "\x0b\x02")
	}
	b.leave()
	for _, qos := range []byte{0, 1} {
		a.subscribe("t", qos)
		p.publish(qos1, "t", "x")
		expect(a, qos<<1, "")
	}
	p.write(p.publishPacket(0, 0, "t", "x"))
	expect(a, 0, "")
}
