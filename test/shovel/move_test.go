package shovel

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMessagesArriveIntactAndInOrder(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		const count = 3000
		fill(t, h.ch, count, 0)
		declare(h.ch, "control", nil)
		declare(h.ch, "to", amqp.Table{"x-max-length": 2 * count})
		rich := amqp.Publishing{
			ContentType: "a/b", ContentEncoding: "c", DeliveryMode: 2, Priority: 3, CorrelationId: "d", ReplyTo: "e", Expiration: "600000",
			MessageId: "f", Timestamp: time.Unix(1e9, 0), Type: "g", UserId: "app", AppId: "h", Body: bytes.Repeat([]byte("0123456"), 300_000),
			Headers: amqp.Table{"small": int8(1), "wide": int64(1), "real": float32(1.5), "raw": []byte{0}, "deep": amqp.Table{"list": []any{nil, "x"}}},
		}
		brokertest.Must(t, h.ch.Publish("", "from", false, false, rich))
		brokertest.Must(t, h.ch.Publish("", "control", false, false, rich))
		h.put("app", uris)

		moved := consume(h.ch, "to")
		expectInOrder(t, moved, 0, count)
		got, want := brokertest.Receive(t, moved), brokertest.Receive(t, consume(h.ch, "control"))
		want.Acknowledger, got.Acknowledger = nil, nil
		want.ConsumerTag, want.DeliveryTag, want.RoutingKey = got.ConsumerTag, got.DeliveryTag, "to"
		if !bytes.Equal(got.Body, want.Body) {
			t.Error("the body changed")
		}
		got.Body, want.Body = nil, nil
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		brokertest.Eventually(t, "every ack is in", func() bool { return h.count("from") == 0 && h.status().Forwarded == count+1 })
	})
}

func TestQueuesAreDeclaredWithTheirArguments(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		h.put("app", with(uris, "src-queue-args", keys{"x-max-length": 7}, "dest-queue-args", keys{"x-queue-type": "quorum"},
			"src-consumer-args", keys{"x-priority": 5}, "prefetch-count", 12))
		h.awaitState("running", "")
		declare(h.ch, "from", amqp.Table{"x-max-length": 7})
		declare(h.ch, "to", amqp.Table{"x-queue-type": "quorum"})
		consumer := h.broker.VHost("/").Queue("from").Consumers()[0]
		priority, _ := consumer.Arguments.Get("x-priority")
		if n, _ := priority.Int(); n != 5 || consumer.Prefetch != 12 {
			t.Errorf("the consumer has priority %d and prefetch %d", n, consumer.Prefetch)
		}
	})
}

func TestPredeclaredQueueIsAwaited(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		h.put("app", with(uris, "src-predeclared", true))
		h.awaitState("terminated", "NOT_FOUND - no queue 'from'")
		fill(t, h.ch, 3, 1)
		expectInOrder(t, consume(h.ch, "to"), 0, 3)
	})
}

func TestExchangeToExchangeWithEditedProperties(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		declare(h.ch, "to", nil)
		brokertest.Must(t, h.ch.QueueBind("to", "eu.order", "amq.direct", false, nil))
		h.put("app", with(uris, "src-queue", nil, "src-exchange", "amq.topic", "src-exchange-key", "eu.*", "dest-queue", nil, "dest-exchange", "amq.direct", "dest-drop-unroutable", true,
			"dest-add-forward-headers", true, "add-timestamp-header", true, "dest-publish-properties", keys{"app_id": "mover", "priority": 0}))
		h.awaitState("running", "")
		for _, key := range []string{"us.order", "eu.unwanted", "eu.order"} {
			brokertest.Must(t, h.ch.Publish("amq.topic", key, false, false, amqp.Publishing{
				Type: key, Priority: 4, Headers: amqp.Table{"x-shovelled": []any{amqp.Table{"shovel-name": "earlier"}}},
			}))
		}
		d := brokertest.Receive(t, consume(h.ch, "to"))
		trail := d.Headers["x-shovelled"].([]any)
		hop := trail[0].(amqp.Table)
		if d.Type != "eu.order" || d.AppId != "mover" || d.Priority != 0 || d.Headers["x-shovelled-timestamp"].(int64) < 1e9 || len(trail) != 2 ||
			hop["shovel-name"] != "mover" || hop["src-exchange-key"] != "eu.*" || hop["dest-uri"] != strings.Replace(uris["dest-uri"].(string), "app:"+password+"@", "", 1) {
			t.Errorf("got %+v", d)
		}
	})
}

func TestShovelDeletesItselfAfterItsShare(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		fill(t, h.ch, 100, 1)
		for _, step := range []struct {
			share any
			moved int
		}{{0, 0}, {30, 30}, {30, 60}, {"queue-length", 100}, {"queue-length", 100}} {
			h.put("app", with(uris, "src-delete-after", step.share))
			brokertest.Eventually(t, "the shovel is gone", func() bool { return len(h.broker.VHost("/").Parameters())+len(h.shovels.Statuses()) == 0 })
			if moved := h.count("to"); moved != step.moved {
				t.Fatalf("after %v, %d are moved", step, moved)
			}
			brokertest.Eventually(t, "the rest are ready again", func() bool { return h.count("from") == 100-step.moved && length(h.ch, "from") == 100-step.moved })
		}
		expectInOrder(t, consume(h.ch, "to"), 0, 100)
	})
}

func TestRestartsRepeatNothing(t *testing.T) {
	h := startHost(t)
	fill(t, h.ch, 5000, 1)
	h.put("app", keys{"src-prefetch-count": 20})
	h.awaitState("running", "")
	moved := consume(h.ch, "to")
	for i := range 5000 {
		if i%500 == 0 && !h.shovels.Restart("/", "mover") {
			t.Fatal("the shovel was not found")
		}
		if id := brokertest.Receive(t, moved).MessageId; id != strconv.Itoa(i) {
			t.Fatalf("got message %s, want %d", id, i)
		}
	}
	if h.shovels.Restart("/", "other") {
		t.Error("restarted a shovel that does not exist")
	}
	h.administer(func(c *broker.Change) error { c.DeleteParameter(c.VHost("/"), shovel.Component, "mover"); return nil })
	brokertest.Eventually(t, "the consumer is gone", func() bool { return h.broker.VHost("/").Queue("from").Info().Consumers == 0 })
}

func TestCloseLeavesNothingRunning(t *testing.T) {
	h := startHost(t)
	fill(t, h.ch, 2000, 1000)
	h.put("app", keys{"src-uri": h.url, "dest-uri": h.url, "src-prefetch-count": 5})
	h.awaitState("running", "")
	h.shovels.Close()
	brokertest.Eventually(t, "its goroutines and connections have ended", func() bool {
		stacks := make([]byte, 1<<20)
		return !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("internal/relay.")) && len(h.broker.Clients()) == 1
	})
	if total := h.count("from") + h.count("to"); total < 2000 {
		t.Errorf("%d messages are left of 2000", total)
	}
}
