//go:build rabbitmq

package federation

import (
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

const bodyBytes = 256 // as in the benchmark's workload "confirm"

// TestBacklogSpeed has a broker move a backlog between two of its vhosts. The time runs from setting the
// shovel or the policy until the last message has arrived.
func TestBacklogSpeed(t *testing.T) {
	t.Run("leveret", func(t *testing.T) { measureBacklogs(t, startLeveret(t, "one").sibling("down"), 500_000) })
	if os.Getenv("RABBITMQ_URL") != "" {
		t.Run("rabbitmq", func(t *testing.T) { measureBacklogs(t, rabbitMQ(t), 10_000) })
	}
}

func measureBacklogs(t *testing.T, down *node, count int) {
	up := down.sibling(down.vhost + "-up")
	up.subscribe("q", "unused")
	down.subscribe("q", "#")
	measure := func(name string, start, await func()) {
		began := time.Now()
		start()
		await()
		took := time.Since(began)
		t.Logf("%-36s %7d messages in %6v: %8.0f a second", name, count, took.Round(time.Millisecond), float64(count)/took.Seconds())
	}
	arrivalAt := func(n *node) func() {
		return func() { brokertest.Eventually(t, "all have arrived", func() bool { return n.ready("q") == count }) }
	}
	shovel := func(name, fromURI, toURI string, from, to *node) {
		const path = "parameters/shovel/VHOST/mover"
		value := keys{"src-uri": fromURI, "src-queue": "q", "dest-uri": toURI, "dest-queue": "q"}
		measure(name, func() { down.must("PUT", path, keys{"value": value}) }, arrivalAt(to))
		down.must("DELETE", path, nil)
		brokertest.Eventually(t, "the shovel has let go", func() bool {
			q, err := from.ch().QueueDeclarePassive("q", true, false, false, false, nil)
			return err == nil && q.Consumers == 0
		})
		_, err := from.ch().QueuePurge("q", false) // RabbitMQ's may stop before its last acks
		brokertest.Must(t, err)
	}
	up.fill("", count)
	shovel("shovel, amqp://", "amqp:///"+up.vhost, "amqp:///"+down.vhost, up, down)
	shovel("shovel, both ends over TCP", down.url, up.url, down, up)

	down.setUpstream("up", up, keys{"resource-cleanup-mode": "never"})
	definition := keys{"federation-upstream": "up"}
	deliveries, err := down.ch().Consume("q", "q", true, false, false, false, nil)
	brokertest.Must(t, err)
	measure("federated queue, to a consumer", func() { down.setPolicy("queues", "^q$", definition) }, func() {
		for range count {
			<-deliveries
		}
	})
	down.must("DELETE", "policies/VHOST/queues", nil)
	brokertest.Must(t, down.ch().Cancel("q", false))

	down.setPolicy("exchanges", "^x$", definition)
	up.awaitCopies("#")
	down.awaitLinks("running")
	down.must("DELETE", "policies/VHOST/exchanges", nil)
	down.awaitLinks()
	up.fill("x", count)
	measure("federated exchange", func() { down.setPolicy("exchanges", "^x$", definition) }, arrivalAt(down))
}

func (n *node) fill(exchange string, count int) {
	batch := make([]amqp.Publishing, 10_000)
	for i := range batch {
		batch[i].Body = make([]byte, bodyBytes)
	}
	for range count / len(batch) {
		n.send(exchange, "q", batch...)
	}
}
