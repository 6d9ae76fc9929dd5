package shovel

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/test/brokertest"
)

var asStream = amqp.Table{"x-queue-type": "stream"}

func (h *host) awaitForwarded(count uint64) {
	h.t.Helper()
	brokertest.Eventually(h.t, "the acks are in", func() bool { return h.status().Forwarded == count })
}

func (h *host) deleteShovel() {
	h.administer(func(c *broker.Change) error { c.DeleteParameter(c.VHost("/"), shovel.Component, "mover"); return nil })
	brokertest.Eventually(h.t, "its state is gone", func() bool { return len(h.shovels.Statuses())+len(h.broker.GlobalParameters()) == 0 })
}

// checkStreamReconnects reads the stream "from" of the broker at url.
func checkStreamReconnects(t *testing.T, url string) {
	for _, start := range []string{"", "next", "last", "first"} {
		t.Run("from "+start, func(t *testing.T) {
			h, source, network := startHost(t), dial(t, url), startProxy(t, url)
			declare(source, "from", asStream)
			defer source.QueueDelete("from", false, false, false) //nolint:errcheck // tidying
			changes := keys{"src-uri": network.url}
			if start != "" {
				changes["src-consumer-args"] = keys{"x-stream-offset": start}
			}
			h.put("", changes)
			h.awaitState("running", "")
			moved := consume(h.ch, "to")
			// The first outage comes before the shovel has seen an offset.
			for i := range 3 {
				network.during(h, func() { publish(t, source, "", "from", 10*i, 10, 1) })
				expectInOrder(t, moved, 10*i, 10)
				h.awaitForwarded(uint64(10*i + 10))
			}
		})
	}
}

func TestStreamIsResumedAfterAReconnect(t *testing.T) {
	t.Parallel()
	checkStreamReconnects(t, startHost(t).url)
}

func TestStreamIsResumedAfterAPauseOrANewDestination(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		declare(h.ch, "from", asStream)
		h.put("app", uris)
		h.awaitState("running", "")
		publish(t, h.ch, "", "from", 0, 5, 1)
		h.awaitForwarded(5)
		h.put("app", with(uris, "paused", true))
		h.awaitState("paused", "")
		publish(t, h.ch, "", "from", 5, 5, 1)
		declare(h.ch, "other", nil)
		h.put("app", with(uris, "paused", nil, "dest-queue", "other"))
		expectInOrder(t, consume(h.ch, "other"), 5, 5)
		h.awaitForwarded(5)

		// A new starting point is obeyed.
		h.put("app", with(uris, "dest-queue", "to", "src-consumer-args", keys{"x-stream-offset": 8}))
		moved := consume(h.ch, "to")
		expectInOrder(t, moved, 0, 5)
		expectInOrder(t, moved, 8, 2)
		h.deleteShovel()
	})
}

func TestStreamThatWasMadeAnewIsReadFromItsStart(t *testing.T) {
	for name, count := range map[string]int{"longer": 20, "shorter": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := startHost(t)
			network := startProxy(t, h.url)
			declare(h.ch, "from", asStream)
			h.put("app", keys{"src-uri": network.url + "?connection_timeout=2000"})
			h.awaitState("running", "")
			moved := consume(h.ch, "to")
			publish(t, h.ch, "", "from", 0, 10, 1)
			expectInOrder(t, moved, 0, 10)
			h.awaitForwarded(10)
			network.during(h, func() {
				must(h.ch.QueueDelete("from", false, false, false))
				declare(h.ch, "from", asStream)
				publish(t, h.ch, "", "from", 100, count, 1)
			})
			expectInOrder(t, moved, 100, count)
		})
	}
}

func TestSourceMissesNothingWhileTheShovelsBrokerIsDown(t *testing.T) {
	for _, kind := range []string{"stream", "exchange"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b, other := brokertest.Start(t), startHost(t)
			changes, exchange := keys{"src-uri": other.url, "dest-uri": other.url}, ""
			if kind == "exchange" {
				exchange = "amq.fanout"
				with(changes, "src-queue", nil, "src-exchange", exchange)
			}
			declare(other.ch, "from", asStream)
			request(t, http.MethodPut, b.HTTPURL+moverPath, envelope(changes), http.StatusCreated)
			get := func(path string) string { return request(t, http.MethodGet, b.HTTPURL+path, nil, http.StatusOK) }
			brokertest.Eventually(t, "it runs", func() bool { return strings.Contains(get("/api/shovels"), `"state":"running"`) })
			moved := consume(other.ch, "to")
			publish(t, other.ch, exchange, "from", 0, 5, 1)
			expectInOrder(t, moved, 0, 5)
			brokertest.Eventually(t, "the acks are in", func() bool { return strings.Contains(get("/api/shovels"), `"forwarded":5`) })
			if shown := get("/api/global-parameters") + get("/api/definitions"); strings.Contains(shown, `"stream":`) {
				t.Errorf("the shovel's state shows in %s", shown)
			}

			b.Stop()
			publish(t, other.ch, exchange, "from", 5, 5, 1)
			b.Restart()
			expectInOrder(t, moved, 5, 5)

			b.Kill()
			publish(t, other.ch, exchange, "from", 10, 1, 1)
			b.Restart()
			// A crash may repeat messages.
			brokertest.Eventually(t, "the new message is there", func() bool { return brokertest.Receive(t, moved).MessageId == "10" })
		})
	}
}

func TestExchangesQueueGoesWithItsShovelUnlessItHasMessages(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		vhost := h.broker.VHost("/")
		start := func(changes ...any) (queue string) {
			h.put("app", with(uris, changes...))
			brokertest.Eventually(t, "it runs", func() bool { return h.status().State == "running" && h.status().SrcExchange == uris["src-exchange"] })
			return h.status().SrcExchangeQueue
		}
		first := start("src-queue", nil, "src-exchange", "amq.fanout", "src-queue-args", keys{"x-max-length": 9})
		declare(h.ch, first, amqp.Table{"x-max-length": 9})
		second := start("src-exchange", "amq.topic", "src-exchange-key", "#")
		if vhost.Queue(first) != nil || vhost.Queue(second) == nil {
			t.Fatalf("want %q gone and %q in its place", first, second)
		}

		h.put("app", with(uris, "paused", true))
		h.awaitState("paused", "")
		publish(t, h.ch, "amq.topic", "k", 0, 3, 1)
		h.deleteShovel()
		publish(t, h.ch, "amq.topic", "k", 3, 3, 1)
		if left := h.count(second); left != 3 || !strings.Contains(h.logs(), "unbound but kept") {
			t.Errorf("%d messages are kept, want 3 and a warning", left)
		}

		third := start("paused", nil, "src-exchange", "amq.direct", "src-delete-after", 1)
		publish(t, h.ch, "amq.direct", "#", 0, 3, 1)
		brokertest.Eventually(t, "a finished shovel's queue is gone", func() bool { return vhost.Queue(third) == nil })
	})
}

func TestStatusSaysWhichQueuesWereCreated(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		declare(h.ch, "to", nil)
		h.put("app", with(uris, "src-queue", "form"))
		h.awaitState("running", "")
		if s := h.status(); !s.SrcQueueCreated || s.DestQueueCreated || !strings.Contains(h.logs(), "created its source queue") {
			t.Errorf("got %+v", s)
		}
		h.put("app", with(uris, "dest-queue", "ot"))
		brokertest.Eventually(t, "the new shovel is there", func() bool { return h.status().DestQueue == "ot" && h.status().State == "running" })
		if s := h.status(); s.SrcQueueCreated || !s.DestQueueCreated {
			t.Errorf("got %+v", s)
		}
	})
}

func TestHeldMessageDoesNotUseUpItsDeliveries(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	network := startProxy(t, h.url)
	declare(h.ch, "from", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
	publish(t, h.ch, "", "from", 0, 3, 1)
	declare(h.ch, "to", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	h.put("app", keys{"src-uri": network.url})
	h.awaitState("flow", "refused")
	// This is what a source's acknowledgement timeout does.
	network.setDown(false)
	brokertest.Eventually(t, "it has failed", func() bool { return strings.Contains(h.logs(), "connection was lost") })
	h.awaitState("flow", "refused")
	if made := network.connections(); made != 1 {
		t.Fatalf("the shovel has made %d connections to its source, though it has nowhere to put a message", made)
	}
	must(h.ch.QueueDelete("to", false, false, false))
	brokertest.Eventually(t, "the messages have left", func() bool { return h.count("from") == 0 })
	expectAll(t, consume(h.ch, "to"), 3)
}
