//go:build rabbitmq

package shovel

import (
	"os"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func rabbitMQ(t *testing.T) string {
	url := os.Getenv("RABBITMQ_URL")
	if url == "" {
		t.Fatal("set RABBITMQ_URL to the vhost / of a RabbitMQ, as guest")
	}
	return url
}

func TestRoundTripThroughRabbitMQ(t *testing.T) {
	url := rabbitMQ(t)
	h, rabbit := startHost(t), dial(t, url)
	defer rabbit.QueueDelete("stopover", false, false, false) //nolint:errcheck // tidying
	fill(t, h.ch, 2000, 100)
	publish(t, h.ch, "", "from", 2000, 1, 1<<20)
	h.put("", keys{"dest-uri": url, "dest-queue": "stopover", "dest-queue-args": keys{"x-queue-type": "quorum"}})
	brokertest.Eventually(t, "the messages have left", func() bool { return h.count("from") == 0 })
	declare(h.ch, "to", nil)
	h.put("", keys{"src-uri": url, "src-queue": "stopover"})
	expectInOrder(t, consume(h.ch, "to"), 0, 2001)
}

func TestRabbitMQsStreamIsResumed(t *testing.T) {
	url := rabbitMQ(t)
	checkStreamReconnects(t, url)
}

func TestRabbitMQsQueueIsNotTakenForAStream(t *testing.T) {
	url := rabbitMQ(t)
	h, rabbit, network := startHost(t), dial(t, url), startProxy(t, url)
	defer rabbit.QueueDelete("from", false, false, false) //nolint:errcheck // tidying
	h.put("", keys{"src-uri": network.url})
	h.awaitState("running", "")
	network.during(h, func() { publish(t, rabbit, "", "from", 0, 3, 1) })
	expectInOrder(t, consume(h.ch, "to"), 0, 3)
}

func TestRabbitMQsExchangeIsReadThroughADurableQueue(t *testing.T) {
	url := rabbitMQ(t)
	h, rabbit, network := startHost(t), dial(t, url), startProxy(t, url)
	h.put("", keys{"src-uri": network.url, "src-queue": nil, "src-exchange": "amq.fanout"})
	h.awaitState("running", "")
	network.during(h, func() { publish(t, rabbit, "amq.fanout", "", 0, 3, 1) })
	expectInOrder(t, consume(h.ch, "to"), 0, 3)
	h.awaitForwarded(3)
	queue := h.status().SrcExchangeQueue
	h.deleteShovel()
	if _, err := rabbit.QueueDeclarePassive(queue, true, false, false, false, nil); err == nil {
		t.Errorf("%s is left behind", queue)
	}
}

func TestMessageThatRabbitMQCannotRouteIsHeld(t *testing.T) {
	url := rabbitMQ(t)
	rabbit := dial(t, url)
	defer rabbit.QueueDelete("to", false, false, false) //nolint:errcheck // tidying
	checkUnroutableIsHeld(t, startHost(t), rabbit, keys{"dest-uri": url})
}

func TestLoopWithinRabbitMQIsRefused(t *testing.T) {
	url := rabbitMQ(t)
	defer dial(t, url).QueueDelete("from", false, false, false) //nolint:errcheck // tidying
	h := startHost(t)
	h.put("", keys{"src-uri": url, "dest-uri": startProxy(t, url).url, "dest-queue": "from"})
	h.awaitState("terminated", "leads back")
}
