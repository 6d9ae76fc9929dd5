package amqp10

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
)

func TestEveryFormOfTargetReachesItsQueue(t *testing.T) {
	s := start(t)
	ch := s.Channel()
	const queue = "a/b é"
	_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
	must(t, err, ch.QueueBind(queue, queue, "amq.direct", false, nil), ch.QueueBind(queue, "", "amq.fanout", false, nil), ch.QueueBind(queue, "k", "amq.topic", false, nil))
	p := s.connect()
	for i, address := range []string{
		"/queues/a%2Fb%20%C3%A9", "/exchanges/amq.direct/a%2fb%20é", "/exchanges/amq.fanout", "",
		"a%2Fb é", "/queue/a%2Fb é", "/amq/queue/a%2Fb é", "/queue", "/topic/k", "/exchange/amq.direct", "/exchange/amq.topic/k",
	} {
		p.To(uint32(i), address)
		p.Write(p.Transfers(uint32(i), false, peer.Message(wire.Properties{wire.Subject: text(queue), wire.To: text("/queues/a%2Fb%20é")}, address)))
		p.ExpectAccepted()
		m, _, err := ch.Get(queue, true)
		must(t, err)
		equal(t, string(m.Body), address)
	}
}

func TestALinkIsRefusedAndItsSessionStays(t *testing.T) {
	s := start(t)
	s.addAnn("^(ann|amq.gen|inner)")
	s.fill("other", nil)
	must(t, s.Channel().ExchangeDeclare("inner", "direct", false, false, true, false, nil))
	p := s.dial().Start("ann", "secret")
	second, coordinator := peer.Sender(0, ""), peer.Sender(0, "")
	second.ReceiveMode, coordinator.Target = wire.SettleSecond, wire.Encoded(append(wire.AppendDescriptor(nil, wire.Coordinator), byte(wire.CodeList0)))
	from := func(address string) wire.AttachFrame { return peer.Receiver(0, wire.Terminus{Address: address}) }
	for want, attaches := range map[string][]wire.AttachFrame{
		"amqp:not-found": {peer.Sender(0, "/queues/none"), peer.Sender(0, "/exchanges/ann"), peer.Sender(0, "/amq/queue/none"), from("/queues/none"), from("/exchange/none/k")},
		"amqp:unauthorized-access": {
			peer.Sender(0, "/queues/other"), peer.Sender(0, "/exchanges/amq.topic"), peer.Sender(0, "/exchanges/inner"), peer.Sender(0, "new"), from("other"), from("/topic/t"),
		},
		"amqp:invalid-field": {
			peer.Sender(0, "/queues/"), peer.Sender(0, "/queues/%zz"), peer.Sender(0, "/exchanges/a/b/c"), peer.Sender(0, "/exchanges/amq.default/k"), peer.Sender(0, "/what/ever"),
			peer.Sender(0, "/queues/"+strings.Repeat("n", 256)), peer.Sender(0, "/management"), from(""), from("/queue"), from("/exchanges/amq.topic/k"),
		},
		"amqp:not-implemented": {second, coordinator, peer.Receiver(0, wire.Terminus{Address: "ann", Outcomes: []string{"mine"}})},
	} {
		for _, attach := range attaches {
			contains(t, p.Attach(attach).Text, "detach 0: "+want)
		}
	}
	p.From(0, "ann", 1)
	equal(t, s.API("GET", "/api/queues?columns=name", ""), `[{"name":"ann"},{"name":"other"}]`)
	s.awaitAPI("/api/events", "access.refused")
}

func TestEachMessageGetsItsOutcomeInRanges(t *testing.T) {
	s := start(t)
	s.fill("q", amqp.Table{"x-max-length": 4, "x-overflow": "reject-publish"})
	p := s.connect()
	p.To(0, "/queues/q")
	p.To(1, "/queues/q")
	p.To(2, "/exchanges/amq.direct/nowhere")
	var frames []byte
	for _, handle := range []uint32{0, 1, 0, 2, 0, 1, 1} {
		frames = append(frames, p.Transfers(handle, false, peer.Message(wire.Properties{}, "m"))...)
	}
	p.Write(frames)
	p.Expect("accepted 0-2", "released 3-3", "accepted 4-4", "rejected 5-6: amqp:precondition-failed: the message was not stored")
}

func TestSettledMessagesGetNoOutcome(t *testing.T) {
	p := start(t).connect()
	p.To(0, "q")
	m := peer.Message(wire.Properties{}, "m")
	p.Write(slices.Concat(p.Transfers(0, false, m), p.Transfers(0, true, m), p.Transfers(0, false, m)))
	p.Expect("accepted 0-0", "accepted 2-2")
}

func TestAnAnonymousLinkOutlivesABadMessage(t *testing.T) {
	s := start(t)
	s.fill("q", nil)
	p := s.connect()
	p.To(0, "")
	for i, c := range []struct {
		properties wire.Properties
		want       string
	}{
		{wire.Properties{}, "rejected N: amqp:precondition-failed: anonymous terminus requires 'to'"},
		{wire.Properties{wire.To: text("q")}, "rejected N: amqp:precondition-failed: bad 'to' address string: q"},
		{wire.Properties{wire.To: text("/exchanges/none")}, "rejected N: amqp:not-found"},
		{wire.Properties{wire.To: text("/queues/q"), wire.UserID: wire.Binary([]byte("ann"))}, "rejected N: amqp:unauthorized-access"},
		{wire.Properties{wire.To: text("/queues/%6eone")}, "released N"},
		{wire.Properties{wire.To: text("/queues/%71")}, "accepted N"},
		{wire.Properties{wire.To: text("/queues/%71")}, "accepted N"},
	} {
		p.Write(p.Transfers(0, false, peer.Message(c.properties, "m")))
		p.Expect(strings.Replace(c.want, "N", fmt.Sprint(i, "-", i), 1))
	}
	p.Write(p.Transfers(0, true, peer.Message(wire.Properties{}, "nobody would hear of its loss")))
	p.Expect("detach 0: amqp:precondition-failed")
}

func TestASenderLearnsThatItsTargetIsGone(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/exchanges/%2F/x", `{"type":"fanout"}`)
	p := s.connect()
	p.To(0, "q")
	p.To(1, "/exchanges/x")
	s.API("DELETE", "/api/queues/%2F/q", "")
	s.API("DELETE", "/api/exchanges/%2F/x", "")
	p.Send(0, "m")
	p.Expect("detach 0: amqp:resource-deleted")
	p.Send(1, "m")
	p.Expect("released 1-1", "detach 1: amqp:not-found")
}

func TestCreditIsRenewed(t *testing.T) {
	p := start(t).connect()
	p.To(0, "q")
	m := peer.Message(wire.Properties{}, "m")
	for round := 1; round <= 3; round++ {
		var frames []byte
		for range 2048 {
			frames = append(frames, p.Transfers(0, true, m)...)
		}
		p.Write(frames)
		p.Expect(fmt.Sprintf("flow 0 count=%d credit=4096", 2048*round))
	}
}

func TestMessagesOfSeveralFrames(t *testing.T) {
	s := start(t, "--max-message-size=300000")
	p := s.connect()
	p.To(0, "q")
	p.To(1, "q")
	large := peer.Message(wire.Properties{}, strings.Repeat("0123456789", 25000))
	frames := p.Transfers(0, false, slices.Collect(slices.Chunk(large, 100000))...)
	const first = wire.TransferHeadBytes + 100000
	// Another link's message may come between them.
	p.Write(frames[:first])
	p.Send(1, "between")
	p.Expect("accepted 1-1")
	p.Write(frames[first:])
	p.Expect("accepted 0-0")

	const abort = "\x00\x00\x00\x18\x02\x00\x00\x00\x00\x53\x14\xc0\x0b\x0a\x43\x40\x40\x40\x40\x40\x40\x40\x40\x41"
	p.Write(append(p.Transfers(0, false, large[:10], nil)[:wire.TransferHeadBytes+10], abort...))
	p.Send(0, "after")
	p.Expect("accepted 3-3")
	p.From(2, "q", 5)
	p.Expect("transfer 2 #0 between")
	got := p.Expect("transfer 2 #1")
	equal(t, got.Body(), strings.Repeat("0123456789", 25000))
	p.Expect("transfer 2 #2 after")

	p.Write(p.Transfers(0, false, large[:110000], large[:110000], large[:110000], nil))
	p.Expect("detach 0: amqp:link:message-size-exceeded")
	s.awaitAPI("/api/events", "limit")
}

func TestAQuotaHoldsBackMessagesAndNothingElse(t *testing.T) {
	s := start(t)
	s.fill("old", nil, strings.Repeat("-", 100000))
	s.API("PUT", "/api/vhost-limits/%2F/max-bytes", `{"value":50000}`)
	p := s.connect()
	p.To(0, "new")
	p.Send(0, "a", "b")
	s.awaitAPI("/api/connections", `"state":"blocked"`)
	p.Manage()
	status, _ := p.Request("GET", "/queues/new", wire.Value{})
	equal(t, status, "200")
	p.From(1, "old", 1)
	p.Expect("transfer 1 #1")
	p.ExpectNothing()

	p.Settle(1, 1, wire.OutcomeAccepted)
	p.Expect("accepted 0-1")
	p.From(2, "new", 2)
	p.Expect("transfer 2 #2 a", "transfer 2 #3 b")
}

func TestAResultIsNotLostBehindItsInputsOutcome(t *testing.T) {
	s := start(t)
	s.fill("jobs", nil, "job", strings.Repeat("-", 100000))
	s.API("PUT", "/api/vhost-limits/%2F/max-bytes", `{"value":50000}`)
	p := s.connect()
	p.To(0, "results")
	p.From(1, "jobs", 1)
	p.Expect("transfer 1 #0 job")
	p.Send(0, "result")
	p.Settle(0, 0, wire.OutcomeAccepted)
	p.ExpectNothing()
	p.HangUp()
	s.awaitAPI("/api/queues/%2F/results", `"messages":1`)
}
