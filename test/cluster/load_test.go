//go:build root

package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// A load is a publisher and a stream's reader on each node, which connect again whatever happens.
// Each message goes to a queue and to a stream, and larger ones that are dropped keep compaction busy.
type load struct {
	sent, confirms atomic.Int64
	stop           func()

	mu        sync.Mutex
	confirmed map[string]bool
	read      map[int64]string // by offset
	reused    []int64
}

const loadBatch = 10

func startLoad(t *trial) *load {
	leader, _ := t.start()
	c := connect(t, leader.Broker).declare("queue", nil).declare("stream", asStream).declare("dropped", amqp.Table{"x-max-length": 1})
	must(t, c.QueueBind("queue", "", "amq.fanout", false, nil), c.QueueBind("stream", "", "amq.fanout", false, nil))

	t.counts = true
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	l := &load{confirmed: make(map[string]bool), read: make(map[int64]string), stop: func() {
		cancel()
		clients.Wait()
	}}
	t.Cleanup(l.stop)
	for _, n := range t.Nodes {
		clients.Go(func() { persist(ctx, n.URL, l.publish) })
		clients.Go(func() { persist(ctx, n.URL, l.follow) })
	}
	return l
}

func (l *load) publish(ch *amqp.Channel) error {
	ballast := persistent(strings.Repeat("x", 16<<10))
	for {
		batch := make(map[string]*amqp.DeferredConfirmation)
		err := ch.Publish("", "dropped", false, false, ballast)
		for len(batch) < loadBatch && err == nil {
			body := fmt.Sprint(l.sent.Add(1))
			batch[body], err = ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, persistent(body))
		}
		for body, confirmation := range batch {
			if confirmation != nil && confirmation.Wait() {
				l.mu.Lock()
				l.confirmed[body] = true
				l.mu.Unlock()
				l.confirms.Add(1)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (l *load) follow(ch *amqp.Channel) error {
	if err := ch.Qos(1000, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume("stream", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		l.note(d)
	}
	return amqp.ErrClosed
}

// note records what a stream's offset holds, and acknowledges now and then.
func (l *load) note(d amqp.Delivery) {
	if d.DeliveryTag%100 == 0 {
		_ = d.Ack(true) // the deliveries end if it fails
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	offset := d.Headers["x-stream-offset"].(int64)
	if before, seen := l.read[offset]; seen && before != string(d.Body) {
		l.reused = append(l.reused, offset)
	}
	l.read[offset] = string(d.Body)
}

// awaitConfirms returns when more have come than can have been on their way.
func (l *load) awaitConfirms(t testing.TB, more int64) {
	target := l.confirms.Load() + 4*loadBatch + more
	eventually(t, "messages are confirmed", func() bool { return l.confirms.Load() >= target })
}

// check stops the load. The queue and the stream must hold the same, each message once, with all that were confirmed or read.
func (l *load) check(t *trial) {
	l.stop()
	read := maps.Clone(l.read)
	var queued, streamed []string
	eventually(t, "all can be read without an election", func() bool {
		leader, _ := t.settle()
		attempt := &trial{TB: t}
		defer attempt.cleanUp()
		attempt.run(func() { queued, streamed = readAll(attempt, leader) })
		if len(attempt.failures) > 0 && t.countElections() == t.elections {
			t.Fatal(attempt.failures)
		}
		return len(attempt.failures) == 0
	})

	missing, seen := maps.Clone(l.confirmed), make(map[string]bool)
	for _, body := range streamed {
		if delete(missing, body); seen[body] {
			t.Errorf("message %s is in the stream twice", body)
		}
		seen[body] = true
	}
	for offset, body := range read {
		if offset >= int64(len(streamed)) || streamed[offset] != body {
			l.reused = append(l.reused, offset)
		}
	}
	if len(missing)+len(l.reused) > 0 || len(read) == 0 {
		t.Errorf("%d confirmed messages are lost, and %d of %d offsets that were read have changed", len(missing), len(l.reused), len(read))
	}
	if !slices.Equal(slices.Sorted(slices.Values(queued)), slices.Sorted(slices.Values(streamed))) {
		t.Errorf("the queue's %d messages differ from the stream's %d", len(queued), len(streamed))
	}
	t.Logf("%d messages were confirmed and %d stored, through %d calls of an election", len(l.confirmed), len(streamed), t.countElections())
}

// readAll takes nothing away. It reads up to a message that it adds to the queue and the stream.
func readAll(t testing.TB, n *node) (queued, streamed []string) {
	conn, err := amqp.Dial(n.URL)
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	c, end := client{ch, t}, rand.Text()
	must(t, c.Confirm(false))
	c.publish("amq.fanout", "", nil, end)
	upToEnd := func(deliveries <-chan amqp.Delivery, acks bool) (bodies []string) {
		for d := brokertest.Receive(t, deliveries); string(d.Body) != end; d = brokertest.Receive(t, deliveries) {
			if bodies = append(bodies, string(d.Body)); acks && len(bodies)%100 == 0 {
				must(t, d.Ack(true))
			}
		}
		return bodies
	}
	streamed = upToEnd(c.consume("stream", fromFirst), true)
	must(t, c.Qos(0, 0, false))
	deliveries, err := c.Consume("queue", "", false, false, false, false, nil)
	must(t, err)
	return upToEnd(deliveries, false), streamed
}
