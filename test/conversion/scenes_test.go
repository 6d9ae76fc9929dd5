package conversion

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
)

var scenes = map[string]func(*stage){
	"from-amqp10": fromAMQP10, "from-amqp091": fromAMQP091, "from-mqtt": fromMQTT, "from-stomp": fromSTOMP,
	"deaths": deaths, "redeliveries": redeliveries, "routing": routing, "filters": filters,
}

const urn = "urn:uuid:00112233-4455-6677-8899-aabbccddeeff"

var (
	uuid     = []byte("\x98\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff")
	longText = strings.Repeat("é", 150)
	accepted = amqp10.OutcomeAccepted
)

// inOrder yields the cases of a scene by name, and records each name.
func inOrder[T any](s *stage, cases map[string]T, play func(T)) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		s.note("%s", name)
		play(cases[name])
	}
}

var amqp10Messages = map[string][][]byte{
	"a body alone": {data("body")},
	"a header":     {(&amqp10.Header{Durable: true, Priority: 7, HasPriority: true, TTL: 600_000, HasTTL: true, DeliveryCount: 3}).Append(nil), data("")},
	"every property": {durable, fields{
		amqp10.MessageID: str("id"), amqp10.UserID: bin("guest"), amqp10.To: str("to"), amqp10.Subject: str("subject"), amqp10.ReplyTo: str("/queues/a%20b%2Fc"),
		amqp10.CorrelationID: str("correlation"), amqp10.ContentType: sym("text/plain"), amqp10.ContentEncoding: sym("identity"),
		amqp10.AbsoluteExpiryTime: stamp(1999), amqp10.CreationTime: stamp(1_500_000_000_999), amqp10.GroupID: str("group"),
		amqp10.GroupSequence: amqp10.AppendUint(nil, 5), amqp10.ReplyToGroupID: str("replies"),
	}.section(), data("body")},
	"ids that are numbers": {durable, fields{amqp10.MessageID: amqp10.AppendUlong(nil, 1<<63), amqp10.CorrelationID: amqp10.AppendUlong(nil, 0)}.section(), data("body")},
	"ids that are UUIDs":   {durable, fields{amqp10.MessageID: uuid, amqp10.CorrelationID: uuid, amqp10.ReplyTo: str("elsewhere")}.section(), data("body")},
	"ids that are binary":  {durable, fields{amqp10.MessageID: bin("\x00\xff"), amqp10.CorrelationID: bin("\x01\xfe")}.section(), data("body")},
	"long properties": {durable, fields{
		amqp10.MessageID: str(longText), amqp10.CorrelationID: str(longText), amqp10.GroupID: str(longText), amqp10.ReplyTo: str(longText),
	}.section(), data("body")},
	"a reply to a topic": {durable, fields{amqp10.ReplyTo: str("/exchanges/amq.topic/replies.a%20b")}.section(), data("body")},
	"application properties": {durable, application(
		str("string"), str("grün"), str("symbol"), sym("s"), str("binary"), bin("b"), str("true"), amqp10.AppendBool(nil, true), str("null"), amqp10.AppendNull(nil),
		str("byte"), []byte{0x51, 0xff}, str("short"), []byte{0x61, 0xff, 0xfe}, str("int"), amqp10.AppendInt(nil, -3), str("long"), long(-1<<40),
		str("ubyte"), amqp10.AppendUbyte(nil, 200), str("ushort"), amqp10.AppendUshort(nil, 60000), str("uint"), amqp10.AppendUint(nil, 200), str("ulong"), amqp10.AppendUlong(nil, 0),
		str("float"), []byte{0x72, 0x3f, 0xc0, 0, 0}, str("double"), amqp10.AppendDouble(nil, -2.25), str("timestamp"), stamp(1_500_000_000_999), str("x-mine"), str("x"),
	), data("body")},
	"annotations": {durable, annotations(
		sym("x-text"), str("t"), sym("x-list"), list(long(1), str("two"), list()), sym("x-map"), pairs(sym("k"), amqp10.AppendSymbols(nil, "a", "b"), str("l"), amqp10.AppendNull(nil)),
		sym("x-exchange"), str("forged"), sym("x-death"), list(),
	), data("body")},
	"annotations of a bridge": {annotations(
		sym("x-basic-type"), str("type"), sym("x-basic-delivery-mode"), amqp10.AppendUbyte(nil, 2), sym("x-basic-priority"), amqp10.AppendUbyte(nil, 3), sym("x-basic-expiration"), str("600000"),
	), data("body")},
	"several data sections and a footer": {durable, described(amqp10.SectionDeliveryAnnotations, pairs(sym("x-hop"), long(1))),
		data("one, "), data("two"), described(amqp10.SectionFooter, pairs(sym("x-sum"), str("s")))},
	"a value":    {durable, fields{amqp10.ContentType: sym("text/plain")}.section(), described(amqp10.SectionValue, str("value"))},
	"a sequence": {durable, described(amqp10.SectionSequence, list(long(1))), described(amqp10.SectionSequence, list()), described(amqp10.SectionFooter, pairs(sym("x-sum"), str("s")))},
}

func fromAMQP10(s *stage) {
	const key = "conversion.out"
	queue, receiver := s.bind(s.declare("091", nil), "amq.topic", key, nil), s.receiver(s.bind(s.declare("10", nil), "amq.topic", key, nil))
	mqtt, stomp := s.dialMQTT().subscribe("conversion/out"), s.dialSTOMP()
	stomp.Do("SUBSCRIBE", "id:1", "destination:/topic/"+key)
	sender := s.senderTo("/exchanges/amq.topic/" + key)
	inOrder(s, amqp10Messages, func(sections [][]byte) {
		var sent amqp10.Sections
		payload := slices.Concat(sections...)
		brokertest.Must(s.t, sent.Split(payload))
		sender.send(payload)
		received := receiver.receive(accepted)
		if !bytes.Equal(received.Bare, sent.Bare) {
			s.t.Errorf("the bare message %q came as %q", sent.Bare, received.Bare)
		}
		s.noteAMQP10(received)
		s.noteAMQP091(s.get(queue))
		s.note("  MQTT        %s", mqtt.receive())
		s.noteSTOMP(stomp.Next())
	})
}

func fromAMQP091(s *stage) {
	queue := s.declare("in", nil)
	receiver := s.receiver(queue)
	inOrder(s, map[string]amqp.Publishing{
		"a body alone": {Body: []byte("body")},
		"every property": {
			ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: 2, Priority: 7, CorrelationId: "correlation", ReplyTo: "a b/c~é:", Expiration: "600000",
			MessageId: "id", Timestamp: time.Unix(1_500_000_000, 0), Type: "type", UserId: "guest", AppId: "app",
		},
		"ids that are UUIDs": {DeliveryMode: 1, MessageId: urn, CorrelationId: urn[:44]},
		"headers": {Headers: amqp.Table{
			"string": "grün", "not text": "\xff", "with a zero": "\x00", "long": strings.Repeat("x", 4097), "bytes": []byte("b"), "true": true, "void": nil,
			"int8": int8(-1), "uint8": uint8(200), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4), "float32": float32(1.5), "float64": -2.25,
			"time": time.Unix(1_500_000_000, 0), "table": amqp.Table{"k": "v"}, "array": []any{"a"},
		}},
		"headers with x-": {Headers: amqp.Table{
			"x-text": "t", "x-table": amqp.Table{"k": []any{int32(1), nil}}, "x-routing-key": "forged", "x-death": []any{amqp.Table{"queue": "q"}}, "CC": []any{"copy"}, "BCC": []any{"blind"},
		}},
		"encoded sections": {Type: "amqp-1.0", Body: described(amqp10.SectionValue, list(long(1), str("two")))},
	}, func(p amqp.Publishing) {
		s.publish(queue, p)
		s.noteAMQP10(receiver.receive(accepted))
	})
}

func fromMQTT(s *stage) {
	receiver, mqtt := s.receiver(s.bind(s.declare("in", nil), "amq.topic", "conversion.in", nil)), s.dialMQTT()
	s.note("QoS 0")
	mqtt.write("\x30", sized("conversion/in")+counted("")+"body")
	s.noteAMQP10(receiver.receive(accepted))
	inOrder(s, map[string]string{
		"QoS 1":               "",
		"every property":      "\x01\x01" + "\x02\x00\x00\x02\x58" + "\x03" + sized("text/plain") + "\x08" + sized("replies/a b") + "\x09" + sized("correlation"),
		"binary data":         "\x09" + sized("\x00\xff"),
		"a UUID":              "\x09" + sized(urn),
		"user properties":     userProperty("b", "1") + userProperty("a", "2") + userProperty("b", "3") + userProperty("x-c", "4") + userProperty("long", strings.Repeat("x", 4097)),
		"a type beyond ASCII": "\x03" + sized("grün") + userProperty("x-grün", "1"),
	}, func(properties string) {
		mqtt.write("\x32", sized("conversion/in")+"\x00\x01"+counted(properties)+"body")
		mqtt.read()
		s.noteAMQP10(receiver.receive(accepted))
	})
}

func fromSTOMP(s *stage) {
	queue := s.declare("in", nil)
	receiver, stomp := s.receiver(queue), s.dialSTOMP()
	inOrder(s, map[string][]string{
		"a body alone": nil,
		"headers": {
			"content-type:text/plain", "persistent:true", "priority:7", "correlation-id:correlation", "reply-to:replies", "expiration:600000",
			"amqp-message-id:id", "timestamp:1500000000", "type:type", "app-id:app", "mine:1", "x-mine:2",
		},
	}, func(headers []string) {
		stomp.Send("SEND", append(headers, "destination:/amq/queue/"+queue, "", "body")...)
		s.noteAMQP10(receiver.receive(accepted))
	})
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "conversion-" + queue}
}

// deaths has a message expire, be rejected, and expire again.
func deaths(s *stage) {
	wait := deadLettersTo("work")
	wait["x-message-ttl"] = 1
	waiting, work := s.declare("wait", wait), s.declare("work", deadLettersTo("wait"))
	header := amqp10.Header{Durable: true, TTL: 1, HasTTL: true}
	var last amqp10.Sections
	inOrder(s, map[string]func(){
		"from AMQP 1.0": func() {
			s.sender(waiting).send(header.Append(nil), annotations(sym("x-cc"), list(str("copy"))), application(str("k"), long(1)), data("body"))
		},
		"from AMQP 0-9-1": func() { s.publish(waiting, amqp.Publishing{Body: []byte("body")}) },
	}, func(publish func()) {
		publish()
		receiver := s.receiver(work)
		s.noteAMQP10(receiver.receive(amqp10.OutcomeRejected(nil)))
		last = receiver.receive(amqp10.OutcomeRejected(nil))
		s.noteAMQP10(last)
		receiver.leave()
		s.noteAMQP091(s.get(work))
	})
	s.note("sent on by a receiver")
	s.sender(work).send(last.Header, last.MessageAnnotations, last.Bare)
	s.noteAMQP091(s.get(work))
}

func redeliveries(s *stage) {
	arguments := deadLettersTo("dead")
	arguments["x-queue-type"] = "quorum"
	work, dead := s.declare("work", arguments), s.declare("dead", nil)
	inOrder(s, map[string]func(){
		"from AMQP 1.0": func() {
			s.sender(work).send(durable, annotations(sym("x-step"), str("first")), data("body"))
		},
		"from AMQP 0-9-1": func() {
			s.publish(work, amqp.Publishing{DeliveryMode: 2, Headers: amqp.Table{"x-step": "first"}, Body: []byte("body")})
		},
	}, func(publish func()) {
		publish()
		receiver := s.receiver(work)
		for _, outcome := range []amqp10.Value{
			amqp10.OutcomeReleased, modified(true, false, sym("x-step"), str("second"), sym("x-tries"), long(1)), modified(false, true, sym("x-why"), str("bad")),
		} {
			s.noteAMQP10(receiver.receive(outcome))
		}
		receiver.leave()
		s.noteAMQP091(s.get(dead))
	})
}

func routing(s *stage) {
	queues := []string{
		s.bind(s.declare("by-property", nil), "amq.headers", "", amqp.Table{"n": int32(7), "colour": "red"}),
		s.bind(s.declare("by-annotation", nil), "amq.headers", "", amqp.Table{"x-match": "any-with-x", "x-region": "eu", "flag": nil}),
		s.bind(s.declare("by-key", nil), "amq.direct", "conversion-key", nil),
		s.bind(s.declare("by-copy", nil), "amq.direct", "conversion-copy", nil),
	}
	type route struct {
		exchange string
		sections []byte
	}
	inOrder(s, map[string]route{
		"application properties":   {"amq.headers", application(str("n"), amqp10.AppendUlong(nil, 7), str("colour"), sym("red"))},
		"a property that is there": {"amq.headers", application(str("n"), long(8), str("colour"), str("red"), str("flag"), long(0))},
		"an annotation":            {"amq.headers", annotations(sym("x-region"), str("eu"))},
		"no key":                   {"amq.direct", fields{amqp10.Subject: str("conversion-key")}.section()},
		"a key, and x-cc too":      {"amq.direct/conversion-key", annotations(sym("x-cc"), list(str("conversion-copy")))},
	}, func(r route) {
		s.note("  %s", s.senderTo("/exchanges/"+r.exchange).try(durable, r.sections, data("body")))
		for _, queue := range queues {
			d, found, err := s.channel.Get(queue, true)
			if brokertest.Must(s.t, err); found {
				s.note("  reaches %s", queue)
				s.noteAMQP091(d)
			}
		}
	})
}

// filters reads a stream up to its last message, which every filter lets pass.
func filters(s *stage) {
	stream := s.declare("stream", amqp.Table{"x-queue-type": "stream"})
	sender := s.sender(stream)
	sender.send(annotations(sym("x-stream-filter-value"), str("b")), fields{amqp10.Subject: str("order.new")}.section(), application(str("n"), long(1)), data("0"))
	sender.send((&amqp10.Header{Priority: 9, HasPriority: true}).Append(nil), application(str("n"), amqp10.AppendDouble(nil, 7), str("colour"), str("grün")), data("1"))
	brokertest.Must(s.t, s.channel.Confirm(false))
	confirm, err := s.channel.PublishWithDeferredConfirm("", stream, false, false, amqp.Publishing{AppId: "app", Headers: amqp.Table{"n": int32(7)}, Body: []byte("2")})
	brokertest.Must(s.t, err)
	confirm.Wait()
	sender.send(fields{amqp10.Subject: str("order.end"), amqp10.GroupID: str("app")}.section(), application(str("n"), long(7), str("last"), long(1)), data("3"))

	cases := map[string][]byte{
		"a prefix":                described(amqp10.PropertiesFilter, pairs(sym("subject"), str("&p:order"))),
		"a converted property":    described(amqp10.PropertiesFilter, pairs(sym("group-id"), str("app"))),
		"an application property": described(amqp10.ApplicationPropertiesFilter, pairs(str("n"), amqp10.AppendInt(nil, 7))),
		"a filter that is wrong":  described(amqp10.PropertiesFilter, pairs(sym("subject"), long(1))),
	}
	for _, sql := range []string{
		"h.priority > 4", "h.priority = 4", "n / 2 = 3.5", "n % 2 = 1", "NOT (colour = 'rot')", "colour IS NULL", "colour LIKE 'gr_n'", "n NOT IN (1, missing)",
		"n <> 'x'", "NOT n > 'x'", "NOT n = 1 AND p.group_id IS NOT NULL", "p.subject > 'order.m'", "-n < - 2", "n and TRUE",
	} {
		cases[sql] = described(amqp10.SQLFilter, str("("+sql+") OR last = 1"))
	}
	first := slices.Concat([]byte{byte(amqp10.CodeDescribed)}, sym("rabbitmq:stream-offset-spec"), str("first"))
	inOrder(s, cases, func(filter []byte) {
		name := "properties"
		if amqp10.Encoded(filter).Descriptor() == amqp10.SQLFilter {
			name = "sql-filter"
		}
		receiver := s.receiver(stream, sym("offset"), first, sym(name), filter)
		var passed []byte
		for !bytes.HasSuffix(passed, []byte("3")) {
			passed = append(passed, amqp10.Section(receiver.receive(accepted).Body).Data...)
		}
		s.note("  passes %s", passed)
	})
	s.note("as it is read")
	s.noteAMQP10(s.receiver(stream, sym("offset"), first).receive(accepted))
}
