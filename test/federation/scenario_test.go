package federation

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// These hold whichever of the nodes are RabbitMQs.
var pairScenarios = map[string]func(t *testing.T, up, down *node){
	"exchange":            checkExchange,
	"queue":               checkQueue,
	"exchange with kills": checkExchangeSurvivesKills,
	"queue with kills":    checkQueueSurvivesKills,
}

func TestBetweenLeverets(t *testing.T) {
	for name, check := range pairScenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, startLeveret(t, "up"), startLeveret(t, "down"))
		})
	}
}

func TestRingOfLeverets(t *testing.T) {
	t.Parallel()
	checkRing(t, startLeveret(t, "a"), startLeveret(t, "b"), startLeveret(t, "c"))
}

func TestClientsMoveBetweenLeverets(t *testing.T) {
	t.Parallel()
	checkMove(t, startLeveret(t, "old"), startLeveret(t, "new"))
}

func checkExchange(t *testing.T, up, down *node) {
	down.subscribe("q", "eu.*")
	down.federate("exchanges", up, nil) // it declares the upstream's exchange
	up.awaitCopies("eu.*")
	up.send("x", "us.1", numbered(100, 1)...)
	up.send("x", "eu.1", amqp.Publishing{MessageId: "0", UserId: "guest", Headers: amqp.Table{"own": "kept"}, Body: []byte("body")})
	deliveries := down.consume(0)
	d := expectInOrder(t, deliveries, 0, 1)
	brokertest.Equal(t, []any{d.Exchange, d.RoutingKey, d.UserId, d.Headers["own"], string(d.Body)}, []any{"x", "eu.1", "", "kept", "body"})
	var cluster struct{ Name string }
	decode(t, up.must("GET", "cluster-name", nil), &cluster)
	brokertest.Equal(t, pathOf(d), []amqp.Table{{
		"uri": strings.Replace(up.url, "guest:guest@", "", 1), "exchange": "x", "redelivered": false, "cluster-name": cluster.Name, "vhost": up.vhost,
	}})

	// Two queues share the copy of a binding, which goes with the last of them.
	down.subscribe("other", "eu.*")
	down.subscribe("q", "us.*")
	up.awaitCopies("eu.*", "us.*")
	brokertest.Must(t, down.ch().QueueUnbind("q", "eu.*", "x", nil))
	down.subscribe("q", "za.*")
	up.awaitCopies("eu.*", "us.*", "za.*")
	_, err := down.ch().QueueDelete("other", false, false, false)
	brokertest.Must(t, err)
	up.awaitCopies("us.*", "za.*")

	// With the default max-hops, a message that has made a hop makes no more.
	up.send("x", "us.1", amqp.Publishing{MessageId: "far", Headers: amqp.Table{"x-received-from": []any{amqp.Table{"cluster-name": "third"}}}})
	up.send("x", "us.1", numbered(1, 50)...)
	expectInOrder(t, deliveries, 1, 50)

	down.must("DELETE", "policies/VHOST/exchanges", nil)
	down.awaitLinks()
	up.awaitCopies()
	brokertest.Eventually(t, "the link's queue is deleted", func() bool { return len(up.linkQueues()) == 0 })
}

func checkQueue(t *testing.T, up, down *node) {
	up.subscribe("q", "#")
	up.send("x", "key", amqp.Publishing{MessageId: "0", Headers: amqp.Table{"CC": []any{"bystander"}}})
	up.send("x", "key", numbered(1, 999)...)
	down.declareQueue("q", nil)
	down.declareQueue("bystander", nil)
	down.federate("queues", up, keys{"prefetch-count": 5})
	brokertest.Equal(t, up.ready("q"), 1000) // nobody wants them yet

	deliveries := down.consume(1)
	d := brokertest.Receive(t, deliveries)
	brokertest.Equal(t, []any{d.MessageId, d.Exchange, d.RoutingKey}, []any{"0", "", "q"})
	brokertest.Equal(t, d.Headers, amqp.Table{
		"x-original-exchange": "x", "x-original-routing-key": "key", "x-original-cc": []any{"bystander"},
		"x-received-from": []any{amqp.Table{"uri": strings.Replace(up.url, "guest:guest@", "", 1), "queue": "q", "redelivered": false, "visit-count": int64(1)}},
	})
	brokertest.Eventually(t, "the link stops while the consumer is busy", func() bool {
		q, err := up.ch().QueueDeclarePassive("q", true, false, false, false, nil)
		return err == nil && q.Consumers == 0 && q.Messages > 500
	})
	brokertest.Must(t, d.Ack(false))
	expectInOrder(t, deliveries, 1, 999)
	brokertest.Equal(t, down.ready("bystander"), 0)

	// The upstream's own consumers come first.
	own := up.consume(0)
	up.send("x", "key", numbered(0, 20)...)
	expectInOrder(t, own, 0, 20)
}

// tally notes which of some numbered messages have come. Repeats are allowed.
type tally map[string]bool

func (seen tally) await(t *testing.T, deliveries <-chan amqp.Delivery, count int, check func(amqp.Delivery)) {
	t.Helper()
	for len(seen) < count {
		d := brokertest.Receive(t, deliveries)
		check(d)
		seen[d.MessageId] = true
		brokertest.Must(t, d.Ack(false))
	}
}

func anyDelivery(amqp.Delivery) {}

// Each kill follows a burst that a prefetch of 1 has not got through, and more is published while the link is down.
func checkExchangeSurvivesKills(t *testing.T, up, down *node) {
	const burst = 300
	down.subscribe("q", "#")
	down.federate("exchanges", up, keys{"prefetch-count": 1})
	up.awaitCopies("#")
	sent := 0
	for _, victim := range []*node{down, up} {
		up.send("x", "key", numbered(sent, burst)...)
		victim.kill()
		up.send("x", "key", numbered(sent+burst, burst)...)
		sent += 2 * burst
		brokertest.Eventually(t, "the link is back", func() bool { return down.ready("q") > sent-burst })
	}
	tally{}.await(t, down.consume(0), sent, anyDelivery)
	brokertest.Equal(t, len(up.linkQueues()), 1)
}

func checkQueueSurvivesKills(t *testing.T, up, down *node) {
	const count = 600
	up.declareQueue("q", nil)
	down.declareQueue("q", nil)
	up.send("", "q", numbered(0, count)...)
	down.federate("queues", up, keys{"prefetch-count": 20})
	seen := tally{}
	seen.await(t, down.consume(10), count/4, anyDelivery)
	down.kill()
	deliveries := down.consume(10)
	seen.await(t, deliveries, count/2, anyDelivery)
	up.kill()
	seen.await(t, deliveries, count, anyDelivery)
}

// checkRing allows more hops than the ring has links, so that only the brokers' names stop a message.
func checkRing(t *testing.T, ring ...*node) {
	const burst = 100
	for _, n := range ring {
		n.subscribe("q", "#")
	}
	for i, n := range ring {
		ring[(i+1)%len(ring)].federate("exchanges", n, keys{"max-hops": 10, "prefetch-count": 2})
		n.awaitCopies("#")
	}
	ring[0].subscribe("q", "far") // it is copied against the flow, as far as a message could come from
	ring[1].awaitCopies("#", "far")
	ring[0].awaitCopies("#")

	sent := 0
	sendFromAll := func() {
		for _, n := range ring {
			n.send("x", "key", numbered(sent, burst)...)
			sent += burst
		}
	}
	for _, victim := range ring {
		sendFromAll()
		victim.kill()
	}
	sendFromAll()
	var deliveries []<-chan amqp.Delivery
	for _, n := range ring {
		deliveries = append(deliveries, n.consume(0))
	}
	// Links keep order, so a message that went round would come before the end of the second round.
	seen := make([]tally, len(ring))
	for round := range 2 {
		for i := range ring {
			if round == 0 {
				seen[i] = tally{}
			}
			seen[i].await(t, deliveries[i], sent, func(d amqp.Delivery) {
				id, _ := strconv.Atoi(d.MessageId)
				origin := id / burst % len(ring)
				brokertest.Equal(t, len(pathOf(d)), (i-origin+len(ring))%len(ring))
			})
		}
		sendFromAll()
	}
}

// checkMove follows docs/migrating.md: with each queue federated both ways, a client may be at either broker.
func checkMove(t *testing.T, old, fresh *node) {
	old.subscribe("q", "#")
	fresh.subscribe("q", "#")
	old.federate("queues", fresh, nil)
	fresh.federate("queues", old, nil)
	sent := 0
	for _, at := range []struct{ publisher, consumer *node }{{old, fresh}, {fresh, fresh}, {fresh, old}, {old, old}, {old, fresh}} {
		at.publisher.send("x", "key", numbered(sent, 50)...) // while the consumer is on its way
		deliveries := at.consumer.consume(10)
		at.publisher.send("x", "key", numbered(sent+50, 50)...)
		seen := tally{}
		seen.await(t, deliveries, 100, func(d amqp.Delivery) {
			if id, _ := strconv.Atoi(d.MessageId); id < sent || seen[d.MessageId] {
				t.Fatalf("message %d came twice", id)
			}
		})
		brokertest.Must(t, at.consumer.ch().Cancel("q", false))
		sent += 100
	}
}
