package amqp10

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
)

func TestCreditDrainAndEcho(t *testing.T) {
	for _, kind := range []string{"classic", "quorum", "stream"} {
		t.Run(kind, func(t *testing.T) {
			s := start(t)
			s.fill("q", amqp.Table{"x-queue-type": kind}, "a", "b", "c", "d")
			p := s.connect()
			p.Attach(peer.Receiver(0, wire.Terminus{Address: "/queues/q", Filter: filters(offset(wire.AppendString(nil, "first")))}))
			p.ExpectNothing()
			credit(p, 0, 1)
			p.Expect("transfer 0 #0 a")
			p.Settle(0, 0, wire.OutcomeAccepted) // which is no credit
			p.Flow(wire.FlowFrame{HasHandle: true, Echo: true})
			p.Expect("flow 0 count=1 credit=0 available=3")
			drain(p, 0, 2)
			p.Expect("transfer 0 #1 b", "transfer 0 #2 c", "flow 0 count=3 credit=0 available=1 drain")
			drain(p, 0, 10)
			p.Expect("transfer 0 #3 d", "flow 0 count=13 credit=0 available=0 drain")
			s.fill("q", amqp.Table{"x-queue-type": kind}, "e")
			p.ExpectNothing()
			credit(p, 0, 1<<32-1)
			p.Expect("transfer 0 #4 e")
		})
	}
}

func TestCreditThatIsTakenBackFreesTheMessages(t *testing.T) {
	for kind, next := range map[string]string{"classic": "transfer 0 #1 c", "stream": "transfer 0 #1 b"} {
		t.Run(kind, func(t *testing.T) {
			s := start(t)
			s.fill("q", amqp.Table{"x-queue-type": kind}, "a", "b", "c")
			p := s.dial()
			p.Window = 1
			p.Start("guest", "guest")
			p.Attach(peer.Receiver(0, wire.Terminus{Address: "/queues/q", Filter: filters(offset(wire.AppendString(nil, "first")))}))
			credit(p, 0, 10)
			p.Expect("transfer 0 #0 a")
			credit(p, 0, 0)
			p.ExpectNothing()
			if other := s.connect(); kind == "classic" {
				other.From(0, "q", 1)
				other.Expect("transfer 0 #0 b")
			}
			credit(p, 0, 1)
			p.Expect(next)
		})
	}
}

func TestTheWindowCanCloseInsideAMessage(t *testing.T) {
	s := start(t)
	body := strings.Repeat("0123456789", 200)
	s.fill("q", nil, body, "next")
	p := s.dial()
	p.Window = 2
	p.LogIn("ANONYMOUS", "")
	p.Open(wire.OpenFrame{MaxFrameSize: 512})
	p.Begin()
	p.From(0, "q", 0)
	drain(p, 0, 5)
	equal(t, p.Expect("transfer 0 #0 more", "transfer 0 #0 more").Size, 512)
	p.Window = 0
	p.ExpectNothing()
	p.Window = 3
	p.Flow(wire.FlowFrame{})
	last := p.Expect("transfer 0 #0 more", "transfer 0 #0 more", "transfer 0 #0 0123")
	equal(t, last.Body(), body)
	p.Flow(wire.FlowFrame{})
	p.Expect("transfer 0 #1 next", "flow 0 count=5 credit=0 available=0 drain")
}

func TestTheFourOutcomes(t *testing.T) {
	s := start(t)
	s.fill("dead", nil)
	s.fill("q", amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}, "a", "b", "c")
	modified := func(failed, undeliverable bool, name, value string) wire.Value {
		annotations := peer.Map(wire.AppendSymbol, name, wire.AppendString(nil, value))
		return (&wire.Modification{Failed: failed, Undeliverable: undeliverable, Annotations: annotations}).Value()
	}
	shown := func(f peer.Frame) string {
		return fmt.Sprintf("%s first=%t count=%d %s %s", f.Body(), f.Header.FirstAcquirer, f.Header.DeliveryCount, f.Annotation("x-one").Data, f.Annotation("x-two").Data)
	}
	p := s.connect()
	p.From(0, "q", 100)
	equal(t, shown(p.Expect("transfer", "transfer", "transfer")), "c first=true count=0  ")
	p.Settle(0, 0, wire.OutcomeAccepted)
	p.Settle(0, 1, wire.OutcomeRejected(nil)) // the first of these is settled already
	for id, step := range []struct {
		outcome wire.Value
		want    string
	}{
		{wire.OutcomeReleased, "c first=false count=0  "},
		{modified(false, false, "x-one", "1"), "c first=false count=0 1 "},
		{modified(true, false, "x-two", "2"), "c first=false count=1 1 2"},
		{modified(true, false, "x-one", "3"), "c first=false count=2 3 2"},
	} {
		p.Settle(uint32(2+id), uint32(2+id), step.outcome)
		equal(t, shown(p.Expect("transfer")), step.want)
	}
	p.Write((&wire.DispositionFrame{Receiver: true, First: 6, Last: 6, State: modified(true, true, "x-two", "4")}).Append(nil, 0))
	p.Expect("modified 6-6")
	p.From(1, "dead", 5)
	p.Expect("transfer 1 #7 b")
	equal(t, shown(p.Expect("transfer 1")), "c first=false count=0 3 4")
	s.awaitAPI("/api/queues/%2F/q", `"messages":0`)
}

func TestDetachingGivesBackOnlyThatLinksMessages(t *testing.T) {
	s := start(t)
	s.fill("q", nil, "a", "b", "c", "d")
	p := s.connect()
	p.From(0, "q", 1)
	p.Expect("transfer 0 #0 a")
	p.From(1, "q", 1)
	p.Expect("transfer 1 #1 b")
	credit(p, 0, 1)
	p.Expect("transfer 0 #2 c")
	p.Detach(0)
	p.Expect("detach 0")
	p.Settle(0, 1<<20, wire.OutcomeAccepted)
	p.From(0, "q", 10)
	p.Expect("transfer 0 #3 a", "transfer 0 #4 c", "transfer 0 #5 d")
	p.Write(wire.AppendEnd(nil, 0, nil))
	p.Expect("end")
	s.awaitAPI("/api/queues/%2F/q", `"messages_ready":3`)
}

func TestAMessageTooLargeForItsReceiverStaysInTheQueue(t *testing.T) {
	s := start(t)
	s.fill("q", nil, "small", strings.Repeat("-", 1000))
	p := s.connect()
	attach := peer.Receiver(0, wire.Terminus{Address: "q"})
	attach.SendMode, attach.MaxMessageSize = wire.SendSettled, 500
	p.Attach(attach)
	credit(p, 0, 5)
	p.Expect("transfer 0 #0 small", "detach 0: amqp:link:message-size-exceeded")
	p.From(1, "q", 5)
	p.Expect("transfer 1 #1 ---")
}

func TestAReceiverLearnsThatItsQueueOrItsRightIsGone(t *testing.T) {
	s := start(t)
	s.addAnn(".*")
	p := s.dial().Start("ann", "secret")
	p.From(0, "deleted", 1)
	p.From(1, "forbidden", 1)
	s.API("DELETE", "/api/queues/%2F/deleted", "")
	p.Expect("detach 0: amqp:resource-deleted")
	s.addAnn("^deleted")
	p.Expect("detach 1: amqp:unauthorized-access")
}

func TestAnUnansweredDeliveryTimesOut(t *testing.T) {
	s := start(t)
	s.fill("q", amqp.Table{"x-consumer-timeout": 1000}, "a")
	p := s.connect()
	p.From(0, "q", 1)
	p.Expect("transfer 0", "end: amqp:precondition-failed: delivery acknowledgement")
	s.awaitAPI("/api/queues/%2F/q", `"messages_ready":1`)
}

func TestHigherPriorityReceivesFirst(t *testing.T) {
	p := start(t).connect()
	p.From(0, "q", 5)
	attach := peer.Receiver(1, wire.Terminus{Address: "q"})
	attach.Properties = peer.Map(wire.AppendSymbol, "rabbitmq:priority", wire.AppendInt(nil, 5))
	p.Attach(attach)
	credit(p, 1, 2)
	p.To(2, "q")
	for _, want := range []string{"transfer 1", "transfer 1", "transfer 0"} {
		p.Write(p.Transfers(2, true, peer.Message(wire.Properties{}, "m")))
		p.Expect(want)
	}
}

func TestQueuesThatAreMadeForALinkGoWithIt(t *testing.T) {
	s := start(t)
	p := s.connect()
	p.From(0, "/topic/news.*", 1)
	dynamic := p.Attach(peer.Receiver(1, wire.Terminus{Dynamic: true, Capabilities: []string{"temporary-queue"}})).Terminus.Address
	contains(t, dynamic, "/queues/amq.dyn-")
	target := peer.Sender(2, "")
	target.Target = (&wire.Terminus{Dynamic: true}).As(wire.Target)
	p.From(3, p.Attach(target).Terminus.Address, 1)
	credit(p, 1, 1)
	p.Write(p.Transfers(2, true, peer.Message(wire.Properties{}, "own")))
	p.Expect("transfer 3 #0 own")

	other := s.connect()
	other.To(0, "/topic/news.today")
	other.To(1, dynamic)
	other.Send(0, "news")
	p.Expect("transfer 0 #1 news")
	other.Send(1, "reply")
	p.Expect("transfer 1 #2 reply")
	other.ExpectAccepted()
	contains(t, other.Attach(peer.Receiver(2, wire.Terminus{Address: dynamic})).Text, "amqp:resource-locked")

	p.Detach(0)
	p.Expect("detach 0")
	equal(t, strings.Count(s.API("GET", "/api/queues?columns=name", ""), "name"), 2)
	p.Write(wire.AppendEnd(nil, 0, nil))
	p.Expect("end")
	equal(t, s.API("GET", "/api/queues", ""), "[]")
}

func TestDirectReplyToWorksAcrossProtocols(t *testing.T) {
	s := start(t)
	s.fill("requests", nil)
	p := s.connect()
	var addresses [2]string
	for i := range addresses {
		attach := peer.Receiver(uint32(i), wire.Terminus{Dynamic: true, ExpiryPolicy: wire.Symbol([]byte("link-detach")), Capabilities: []string{"rabbitmq:volatile-queue"}})
		attach.SendMode = wire.SendSettled
		addresses[i] = p.Attach(attach).Terminus.Address
		credit(p, uint32(i), 1)
	}
	p.To(2, "requests")
	p.Write(p.Transfers(2, false, peer.Message(wire.Properties{wire.ReplyTo: text(addresses[0])}, "question")))
	p.ExpectAccepted()
	ch := s.Channel()
	request, _, err := ch.Get("requests", true)
	must(t, err, ch.Publish("", request.ReplyTo, false, false, amqp.Publishing{Body: []byte("from 0-9-1")}))
	p.Expect("transfer 0 #0 from 0-9-1")

	responder := s.connect()
	responder.To(0, addresses[1])
	responder.Send(0, "from 1.0")
	responder.ExpectAccepted()
	p.Expect("transfer 1 #1 from 1.0")
	p.Detach(1)
	p.Expect("detach 1")
	responder.Send(0, "too late")
	responder.Expect("released")
}

func described(name string, value []byte) []byte {
	return append(wire.AppendSymbol([]byte{byte(wire.CodeDescribed)}, name), value...)
}

func offset(value []byte) []byte { return described("rabbitmq:stream-offset-spec", value) }

func filters(values ...[]byte) wire.Value {
	var pairs []any
	for i, value := range values {
		pairs = append(pairs, fmt.Sprint("filter", i), value)
	}
	return peer.Map(wire.AppendSymbol, pairs...)
}

func TestBrowsingIsRefusedWhereItWouldConsume(t *testing.T) {
	s := start(t)
	s.fill("q", nil)
	s.fill("s", amqp.Table{"x-queue-type": "stream"})
	p := s.connect()
	browse := func(handle uint32, address string) string {
		return p.Attach(peer.Receiver(handle, wire.Terminus{Address: address, DistributionMode: wire.Symbol([]byte("copy"))})).Text
	}
	contains(t, browse(0, "/queues/s"), "attach 0")
	contains(t, browse(1, "/topic/news"), "attach 1")
	contains(t, browse(2, "/queues/q"), "detach 2: amqp:not-implemented")
}

func TestStreamOffsetsAndFilters(t *testing.T) {
	s := start(t)
	s.fill("s", amqp.Table{"x-queue-type": "stream"})
	p := s.connect()
	p.To(0, "/queues/s")
	for i, colour := range []string{"red", "blue", "red", ""} {
		annotations := peer.Map(wire.AppendSymbol, "x-stream-filter-value", wire.AppendString(nil, colour))
		m := wire.AppendValue(wire.AppendDescriptor(nil, wire.SectionMessageAnnotations), annotations)
		m = (&wire.Properties{wire.Subject: text(colour)}).Append(m)
		p.Write(p.Transfers(0, false, append(wire.AppendDataStart(m, 1), byte('0'+i))))
	}
	p.ExpectAccepted()
	first := offset(wire.AppendString(nil, "first"))
	sql := func(expression string) []byte {
		return described("amqp:sql-filter", wire.AppendString(nil, expression))
	}
	subject := described("amqp:properties-filter", wire.AppendValue(nil, peer.Map(wire.AppendSymbol, "subject", wire.AppendString(nil, "blue"))))
	for _, c := range []struct {
		filters wire.Value
		applied int
		want    string
	}{
		{wire.Value{}, 0, ""},
		{filters(offset(wire.AppendUlong(nil, 2))), 1, "23"},
		{filters(offset(wire.AppendTimestamp(nil, 1000))), 1, "0123"},
		{peer.Map(wire.AppendSymbol, "rabbitmq:stream-offset-spec", wire.AppendString(nil, "last")), 1, "3"},
		{filters(first, described("rabbitmq:stream-filter", wire.AppendString(nil, "red"))), 2, "02"},
		{filters(first, subject), 2, "1"},
		{filters(first, sql("p.subject LIKE '%re%'")), 2, "02"},
		{filters(first, described("rabbitmq:stream-filter", wire.AppendString(nil, "blue")), described("rabbitmq:stream-match-unfiltered", wire.AppendBool(nil, true))), 3, "13"},
		{filters(first, sql("p.subject LIKE"), described("unknown", wire.AppendNull(nil))), 1, "0123"},
	} {
		attach := peer.Receiver(1, wire.Terminus{Address: "/queues/s", Filter: c.filters})
		attach.SendMode = wire.SendSettled
		applied := p.Attach(attach).Terminus.Filter.Items()
		drain(p, 1, 4)
		got := ""
		for f := p.Next(); !strings.HasSuffix(f.Text, "drain"); f = p.Next() {
			at, _ := f.Annotation("x-stream-offset").Int()
			equal(t, fmt.Sprint(at), f.Body())
			got += f.Body()
		}
		equal(t, fmt.Sprint(applied.Len()/2, " ", got), fmt.Sprint(c.applied, " ", c.want))
		p.Detach(1)
		p.Expect("detach 1")
	}
}
