package shovel

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/test/brokertest"
)

// checkUnroutableIsHeld shovels from h into the exchange amq.direct and the queue "to" of destination's broker.
func checkUnroutableIsHeld(t *testing.T, h *host, destination *amqp.Channel, uris keys) {
	declare(h.ch, "from", nil)
	declare(destination, "to", nil)
	brokertest.Must(t, h.ch.QueueBind("from", "#", "amq.topic", false, nil))
	brokertest.Must(t, destination.QueueBind("to", "bound", "amq.direct", false, nil))
	publish(t, h.ch, "amq.topic", "bound", 0, 20, 1)
	publish(t, h.ch, "amq.topic", "unbound", 20, 2, 1)
	publish(t, h.ch, "amq.topic", "bound", 22, 20, 1)
	h.put("", with(uris, "dest-queue", nil, "dest-exchange", "amq.direct"))
	h.awaitState("blocked", `exchange "amq.direct" has no route for a message with key "unbound"`)
	h.awaitForwarded(20)
	brokertest.Eventually(t, "only what was routed is acknowledged", func() bool { return h.count("from") == 22 })

	brokertest.Must(t, destination.QueueBind("to", "unbound", "amq.direct", false, nil))
	h.awaitForwarded(42)
	h.awaitState("running", "")
	brokertest.Eventually(t, "there is one copy of each", func() bool { return length(destination, "to") == 42 })
	expectAll(t, consume(destination, "to"), 42)
}

func TestUnroutableMessageIsHeld(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) { checkUnroutableIsHeld(t, h, h.ch, uris) })
}

func TestPlainLoopsAreRefusedWhenTheyAreSet(t *testing.T) {
	const remote = "amqp://app:" + password + "@broker.invalid"
	fromExchange := func(pairs ...any) keys {
		return with(keys{"src-queue": nil, "src-exchange": "x", "src-exchange-key": "k", "dest-queue": nil}, pairs...)
	}
	for _, loop := range []keys{
		{"dest-queue": "from"},
		{"dest-queue": "from", "dest-uri": "amqp:///%2f"},
		{"dest-queue": "from", "src-uri": remote, "dest-uri": []string{local, "amqp://other:word@BROKER.invalid:5672/%2F"}},
		{"dest-queue": nil, "dest-exchange": "", "dest-exchange-key": "from"},
		fromExchange(),
		fromExchange("dest-exchange", "x"),
		fromExchange("dest-exchange", "x", "dest-exchange-key", "k"),
	} {
		if err := shovel.Validate(parameter("app", loop)); err == nil || !strings.Contains(err.Error(), "leads back") {
			t.Errorf("%v: got %v", loop, err)
		}
	}
	for _, sound := range []keys{
		{"dest-queue": "from", "dest-uri": "amqp:///other"},
		{"dest-queue": "from", "dest-uri": remote},
		fromExchange("dest-exchange", "y"),
		fromExchange("dest-exchange", "x", "dest-exchange-key", "other"),
	} {
		brokertest.Must(t, shovel.Validate(parameter("app", sound)))
	}
}

func TestOneQueueUnderTwoAddressesIsRefused(t *testing.T) {
	t.Parallel()
	h, other := startHost(t), startHost(t)
	fill(t, h.ch, 3, 1)
	fill(t, other.ch, 3, 1)
	for _, ends := range [][2]string{
		{local, h.url}, {h.url, local}, {h.url, startProxy(t, h.url).url}, {other.url, startProxy(t, other.url).url},
	} {
		h.put("app", keys{"src-uri": ends[0], "dest-uri": ends[1], "dest-queue": "from"})
		h.awaitState("terminated", "leads back")
		if moved := h.status().Forwarded; moved > 0 {
			t.Errorf("%v: %d messages went round", ends, moved)
		}
		h.deleteShovel()
	}
	// The same name in another broker is no loop.
	h.put("app", keys{"dest-uri": other.url, "dest-queue": "from"})
	brokertest.Eventually(t, "the messages have arrived", func() bool { return other.count("from") == 6 })
}

func TestExchangeThatLeadsBackIsRefused(t *testing.T) {
	eachDirection(t, func(t *testing.T, h *host, uris keys) {
		declare(h.ch, "from", nil)
		declare(h.ch, "to", nil)
		brokertest.Must(t, h.ch.ExchangeBind("amq.topic", "", "amq.fanout", false, nil))
		brokertest.Must(t, h.ch.QueueBind("from", "#", "amq.topic", false, nil))
		h.put("app", with(uris, "dest-queue", nil, "dest-exchange", "amq.fanout"))
		h.awaitState("terminated", "leads back")

		// Here it depends on the message, and on a binding that is made while the shovel runs.
		brokertest.Must(t, h.ch.QueueBind("to", "k", "amq.direct", false, nil))
		h.put("app", with(uris, "dest-exchange", "amq.direct"))
		publish(t, h.ch, "amq.topic", "k", 0, 1, 1)
		h.awaitForwarded(1)
		brokertest.Must(t, h.ch.QueueBind("from", "k", "amq.direct", false, nil))
		publish(t, h.ch, "amq.topic", "k", 1, 1, 1)
		h.awaitState("blocked", "would come back")
		if moved := h.count("to"); moved != 1 {
			t.Errorf("the destination has %d messages", moved)
		}
		brokertest.Must(t, h.ch.QueueUnbind("from", "k", "amq.direct", nil))
		expectInOrder(t, consume(h.ch, "to"), 0, 2)
	})
}

func TestCopyForTheSourceQueueIsHeld(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	declare(h.ch, "from", nil)
	brokertest.Must(t, h.ch.Publish("", "elsewhere", false, false, amqp.Publishing{Headers: amqp.Table{"CC": []any{"from"}}}))
	h.put("app", nil)
	h.awaitState("blocked", "would come back")
}

func TestDelayedMessageIsNotTakenForUnroutable(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	declare(h.ch, "from", nil)
	declare(h.ch, "to", nil)
	brokertest.Must(t, h.ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	brokertest.Must(t, h.ch.QueueBind("to", "", "later", false, nil))
	brokertest.Must(t, h.ch.Publish("", "from", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}}))
	h.put("app", keys{"dest-queue": nil, "dest-exchange": "later"})
	h.awaitForwarded(1)
	if delayed := h.broker.VHost("/").Exchange("later").Info().Delayed; delayed != 1 {
		t.Errorf("%d messages are waiting", delayed)
	}
}
