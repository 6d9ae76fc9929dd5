package shovel

import (
	"math"
	"net"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestRefusedMessagesAreSentAgain(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		// A message that went back to this queue even once would be dropped.
		declare(h.ch, "from", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
		publish(t, h.ch, "", "from", 0, 40, 1)
		h.put("app", with(uris, "ack-mode", "no-ack", "dest-queue-args", keys{"x-max-length": 10, "x-overflow": "reject-publish"}))
		h.awaitState("flow", "refused")
		brokertest.Eventually(t, "only what fits is acknowledged", func() bool { return h.count("from") == 30 })
		expectAll(t, consume(h.ch, "to"), 40)
		brokertest.Eventually(t, "the other acks are in", func() bool { return h.count("from") == 0 })
	})
}

func TestDeletedDestinationQueueLosesNothing(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		declare(h.ch, "to", nil)
		h.put("app", with(uris, "src-queue", nil, "src-exchange", "amq.fanout", "dest-predeclared", true))
		h.awaitState("running", "")
		must(h.ch.QueueDelete("to", false, false, false))
		publish(t, h.ch, "amq.fanout", "", 0, 20, 1)
		h.awaitState("terminated", "no queue 'to'")
		publish(t, h.ch, "amq.fanout", "", 20, 20, 1)
		declare(h.ch, "to", nil)
		expectInOrder(t, consume(h.ch, "to"), 0, 40)
	})
}

func TestDeletedSourceQueueIsDeclaredAgain(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		h.put("app", uris)
		h.awaitState("running", "")
		must(h.ch.QueueDelete("from", false, false, false))
		brokertest.Eventually(t, "the queue is there", func() bool { return h.broker.VHost("/").Queue("from") != nil })
		publish(t, h.ch, "", "from", 0, 3, 1)
		expectInOrder(t, consume(h.ch, "to"), 0, 3)
	})
}

func TestOversizedMessageStopsTheShovelAndRepeatsNoOthers(t *testing.T) {
	t.Parallel()
	big, small := startHost(t), startHost(t, func(o *broker.Options) { o.MaxMessageBytes = 1000 })
	fill(t, big.ch, 5, 1)
	publish(t, big.ch, "", "from", 5, 1, 2000)
	small.put("app", keys{"src-uri": big.url})
	small.awaitState("terminated", "message size 2000")
	brokertest.Eventually(t, "the shovel has let go", func() bool { return length(big.ch, "from") == 1 })
	// Another attempt would count towards the message's delivery limit.
	if reason := small.status().Reason; !strings.Contains(reason, "restart the shovel") {
		t.Errorf("the reason is %q", reason)
	}
	small.shovels.Restart("/", "mover")
	brokertest.Eventually(t, "it has tried again", func() bool { return strings.Count(small.logs(), "message size 2000") >= 2 })
	if from, to := big.count("from"), small.count("to"); from != 1 || to != 5 {
		t.Errorf("%d are moved and %d are left", to, from)
	}
}

func TestStalledShovelHoldsBoundedBytes(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		fill(t, h.ch, 24, 1<<20)
		h.put("app", with(uris, "src-prefetch-count", 0, "dest-queue-args", keys{"x-max-length": 1, "x-overflow": "reject-publish"}))
		brokertest.Eventually(t, "the window is full", func() bool { return h.status().State == "flow" && h.status().Pending >= 8 })
		for forwarded := range uint64(3) {
			// One purge may not do: its room can go to a later message, which is not acknowledged before the refused one.
			brokertest.Eventually(t, "one more fits", func() bool {
				must(h.ch.QueuePurge("to", false))
				return h.status().Forwarded > forwarded
			})
			if pending := h.status().Pending; pending > 10 {
				t.Fatalf("the shovel holds %d MiB", pending)
			}
		}
	})
}

func TestLowDiskBlocksTheShovel(t *testing.T) {
	t.Parallel()
	source, full := startHost(t), startHost(t, func(o *broker.Options) { o.Store.DiskReserveBytes = math.MaxInt64 })
	brokertest.Eventually(t, "the alarm is set", func() bool { return full.broker.Blocked() != "" })
	fill(t, source.ch, 10, 1)
	full.put("app", keys{"src-uri": source.url})
	full.awaitState("blocked", "low on disk")
	publish(t, source.ch, "", "from", 10, 10, 1)
	full.shovels.Close()
	source.put("app", keys{"dest-uri": full.url})
	source.awaitState("blocked", "low on disk")
	if from, to := source.count("from"), full.count("to"); from != 20 || to != 0 {
		t.Errorf("%d are moved and %d are left", to, from)
	}
}

// impostor serves something that is not AMQP, and returns a URI for it.
func impostor(t *testing.T, greeting string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Write([]byte(greeting))
			defer conn.Close()
		}
	}()
	return "amqp://app:" + password + "@" + listener.Addr().String()
}

func TestNextURIIsTriedWhenOneFails(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	fill(t, h.ch, 3, 1)
	silent, chatty := impostor(t, "")+"?connection_timeout=50", impostor(t, "220 private banner\r\n")
	h.put("app", keys{"dest-uri": []string{silent, chatty}, "reconnect-delay": 0})
	h.awaitState("terminated", "does not speak valid AMQP")
	timedOut := regexp.MustCompile("not for AMQP.*deadline exceeded|dial tcp") // the second, if even the dial took too long
	if reason := h.status().Reason; !timedOut.MatchString(reason) || strings.Contains(reason, "banner") {
		t.Errorf("the reason is %q", reason)
	}
	declare(h.ch, "to", nil)
	h.put("app", keys{"dest-uri": []string{silent, chatty, h.url + "?frame_max=4096&heartbeat=5"}})
	publish(t, h.ch, "", "from", 3, 1, 10_000)
	expectInOrder(t, consume(h.ch, "to"), 0, 4)
}

func TestNothingIsLostWhenTheOtherBrokerIsKilled(t *testing.T) {
	for _, killed := range []string{"src-uri", "dest-uri"} {
		t.Run(killed, func(t *testing.T) {
			t.Parallel()
			const count = 10_000
			h, other := startHost(t), brokertest.Start(t)
			source, destination := other.URL, h.url
			if killed == "dest-uri" {
				source, destination = destination, source
			}
			fill(t, dial(t, source), count, 100)
			h.put("", keys{killed: other.URL, "src-prefetch-count": 10, "dest-queue-args": holdsHalf(count)})
			for _, forwarded := range []uint64{500, 2500} {
				brokertest.Eventually(t, "it has made progress", func() bool { return h.status().Forwarded >= forwarded })
				other.Kill()
				h.awaitState("terminated", "")
				other.Restart()
			}
			expectAll(t, consume(dial(t, destination), "to"), count)
		})
	}
}
