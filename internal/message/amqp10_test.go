package message

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

func text(s string) []byte { return amqp10.AppendString(nil, s) }

// mapSection takes keys and encoded values in turn.
func mapSection(section amqp10.Descriptor, pairs ...any) []byte {
	b, open := amqp10.OpenMap(amqp10.AppendDescriptor(nil, section))
	for pair := range slices.Chunk(pairs, 2) {
		if section == amqp10.SectionApplicationProperties {
			b = amqp10.AppendString(b, pair[0].(string))
		} else {
			b = amqp10.AppendSymbol(b, pair[0].(string))
		}
		b = append(b, pair[1].([]byte)...)
	}
	return open.Close(b, len(pairs))
}

func data(body string) []byte { return append(amqp10.AppendDataStart(nil, len(body)), body...) }

func sample() (payload, bare []byte) {
	properties := amqp10.Properties{amqp10.MessageID: amqp10.Section(amqp10.AppendUlong(nil, 7)), amqp10.ReplyTo: amqp10.String([]byte("/queues/a%20b"))}
	bare = slices.Concat(properties.Append(nil), mapSection(amqp10.SectionApplicationProperties, "n", amqp10.AppendLong(nil, -3), "x-a", text("property")),
		data("one"), data("two"), mapSection(amqp10.SectionFooter, "x-sum", text("s")))
	header := amqp10.Header{Durable: true, Priority: 6, HasPriority: true, TTL: 900, HasTTL: true}
	return slices.Concat(header.Append(nil), mapSection(amqp10.SectionMessageAnnotations, "x-a", text("annotation")), bare), bare
}

func adopt(t testing.TB, e *Editor, payload []byte) Message {
	t.Helper()
	var in AMQP10
	if err := in.Parse(payload); err != nil {
		t.Fatal(err)
	}
	m := Message{Exchange: []byte("x"), RoutingKey: []byte("k"), Body: in.Bare}
	e.Adopt(&m, &in)
	return m
}

func payloadOf(e *Editor, m *Message) []byte {
	head, rest := e.AppendAMQP10(nil, m, Attempts{})
	return append(head, rest...)
}

// receive returns the sections that an AMQP 1.0 receiver gets, which must be well formed.
func receive(t testing.TB, e *Editor, m *Message) (s amqp10.Sections) {
	t.Helper()
	if err := s.Split(payloadOf(e, m)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBareMessageOutlivesEveryEdit(t *testing.T) {
	var e Editor
	payload, bare := sample()
	m := adopt(t, &e, payload)
	e.RecordDeath(&m, Death{Queue: "q", Reason: Expired, At: 1001})
	e.RecordDeath(&m, Death{Queue: "r", Reason: Rejected, At: 2002})
	e.RecordDeath(&m, Death{Queue: "q", Reason: Expired, At: 3003})
	e.Annotate(&m, amqp10.Section(mapSection(amqp10.SectionMessageAnnotations, "x-a", text("modified"))))
	e.SetNumber(&m, "x-delivery-count", 2)

	s := receive(t, &e, &m)
	var header amqp10.Header
	if _ = header.Read(s.Header); !bytes.Equal(s.Bare, bare) || header != (amqp10.Header{Durable: true, Priority: 6, HasPriority: true}) {
		t.Errorf("got %+v and %x", header, s.Bare)
	}
	annotations := amqp10.Section(s.MessageAnnotations)
	if count, _ := annotations.Get("x-delivery-count").Int(); count != 2 || !annotations.Get("x-a").Is("modified") || !annotations.Get("x-death").IsNull() {
		t.Errorf("got the annotations %q", s.MessageAnnotations)
	}
	var times []int64
	for death := range annotations.Get("x-opt-deaths").All() {
		first, _ := death.Get("first-time").Timestamp()
		last, _ := death.Get("last-time").Timestamp()
		ttl, _ := death.Get("ttl").Int()
		times = append(times, first, last, ttl)
	}
	if !slices.Equal(times, []int64{1001, 3003, 900, 2002, 2002, 0}) {
		t.Errorf("the deaths have the times %v", times)
	}
}

func TestConversionTo091(t *testing.T) {
	var e Editor
	payload, _ := sample()
	m := adopt(t, &e, payload)
	e.To091(&m)
	want := proto.PropertyFields{
		Flags:   proto.FlagHeaders | proto.FlagDeliveryMode | proto.FlagPriority | proto.FlagReplyTo | proto.FlagExpiration | proto.FlagMessageID,
		Headers: proto.Table{}.Append("x-a", proto.String("annotation")).Append("n", proto.Int64(-3)), DeliveryMode: 2, Priority: 6,
		ReplyTo: []byte("a b"), Expiration: []byte("900"), MessageID: []byte("7"),
	}
	if !bytes.Equal(m.Properties, want.Append(nil)) || string(m.Body) != "onetwo" {
		t.Errorf("got %q and %q", m.Properties, m.Body)
	}
}

func TestAnnotationsReplaceHeadersOfA091Message(t *testing.T) {
	var e Editor
	fields := proto.PropertyFields{Flags: proto.FlagHeaders, Headers: proto.Table{}.Append("x-a", proto.String("old")).Append("b", proto.String("kept"))}
	m := Message{Properties: fields.Append(nil), Body: []byte("body")}
	e.Annotate(&m, amqp10.Section(mapSection(amqp10.SectionMessageAnnotations, "x-a", text("new"))))
	if s := receive(t, &e, &m); !amqp10.Section(s.MessageAnnotations).Get("x-a").Is("new") || !bytes.Equal(s.Body, data("body")) {
		t.Errorf("got %q", s)
	}
	e.To091(&m)
	if headers := Headers(&m); field.Text(headers, "x-a") != "new" || field.Text(headers, "b") != "kept" || string(m.Body) != "body" {
		t.Errorf("got %q", headers)
	}
}

func TestHeadersThatOutgrowAFrameAreLeftOut(t *testing.T) {
	var e Editor
	zeros, list := amqp10.OpenList(nil)
	zeros = list.Close(append(zeros, bytes.Repeat([]byte{byte(amqp10.CodeArray8), 2, 255, byte(amqp10.CodeUlong0)}, 30000)...), 30000)
	m := adopt(t, &e, append(mapSection(amqp10.SectionMessageAnnotations, "x-small", text("s"), "x-zeros", zeros), data("")...))
	e.To091(&m)
	if want := (proto.Table{}).Append("x-small", proto.String("s")); !bytes.Equal(Headers(&m), want) || cap(e.headers) > 4*MaxFrameBytes {
		t.Errorf("got %.100q, in a buffer of %d bytes", Headers(&m), cap(e.headers))
	}
}

func TestALongHistoryLeavesRoomForTheProperties(t *testing.T) {
	var e Editor
	long := amqp10.String(bytes.Repeat([]byte("x"), 255))
	properties := amqp10.Properties{amqp10.MessageID: long, amqp10.CorrelationID: long, amqp10.GroupID: long}
	keys, list := amqp10.OpenList(nil)
	const count = (MaxPropertiesBytes - 500) / 6
	keys = list.Close(append(keys, bytes.Repeat(text("k"), count)...), count)
	m := adopt(t, &e, slices.Concat(mapSection(amqp10.SectionMessageAnnotations, "x-cc", keys), properties.Append(nil), data("")))
	e.RecordDeath(&m, Death{Queue: "q"})
	if len(m.Properties) < maxConvertedHeadersBytes {
		t.Fatal("the history is not in the headers")
	}
	if e.To091(&m); len(m.Properties) > MaxPropertiesBytes {
		t.Errorf("the properties take %d bytes", len(m.Properties))
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	for want, payload := range map[string][]byte{
		"has no body":     (&amqp10.Header{}).Append(nil),
		"cut short":       data("body")[:6],
		"list of strings": append(mapSection(amqp10.SectionMessageAnnotations, "x-cc", text("k")), data("")...),
		"the limit is":    append(mapSection(amqp10.SectionApplicationProperties, "k", text(strings.Repeat("x", MaxFrameBytes))), data("")...),
		"format code":     append(mapSection(amqp10.SectionApplicationProperties, "k", []byte{0x46}), data("")...),
	} {
		if err := new(AMQP10).Parse(payload); err == nil || !strings.Contains(refusal.Explain(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAMQP10DoesNotAllocate(t *testing.T) {
	var e Editor
	var in AMQP10
	var head []byte
	var m Message
	payload, _ := sample()
	allocations := testing.AllocsPerRun(20, func() {
		e.Reset()
		_ = in.Parse(payload)
		m = Message{Body: in.Bare}
		e.Adopt(&m, &in)
		head, _ = e.AppendAMQP10(head[:0], &m, Attempts{})
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzConversion holds that whatever is accepted can be read in both protocols, also after a trip through the other.
func FuzzConversion(f *testing.F) {
	payload, _ := sample()
	f.Add(payload)
	var e Editor
	dead := adopt(f, &e, payload)
	e.RecordDeath(&dead, Death{Queue: "q"})
	f.Add(payloadOf(&e, &dead))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var in AMQP10
		if in.Parse(payload) != nil {
			return
		}
		var e Editor
		m := adopt(t, &e, payload)
		if s := receive(t, &e, &m); !bytes.Equal(s.Bare, in.Bare) || amqp10.Section(s.MessageAnnotations).Check() != nil {
			t.Fatalf("it is delivered as %x", s)
		}
		e.To091(&m)
		if err := new(proto.Properties).Parse(m.Properties); err != nil || len(m.Properties) > MaxPropertiesBytes {
			t.Fatalf("%v in %x", err, m.Properties)
		}
		receive(t, &e, &m)
	})
}
