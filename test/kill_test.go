package test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

var (
	killSeed   = flag.Uint64("kill.seed", 1, "seed for the kill test's messages and moments")
	killRounds = flag.Int("kill.rounds", 6, "how many times the kill test kills the broker")
)

const (
	killPublishers = 3
	killWindow     = 64 // unconfirmed messages a publisher
)

// TestKillLosesNoConfirmedMessage declares its durable definitions once, so each round's
// traffic also proves that they survived the kills before it.
func TestKillLosesNoConfirmedMessage(t *testing.T) {
	t.Parallel()
	t.Logf("-kill.seed=%d", *killSeed)
	moments := rand.New(rand.NewPCG(*killSeed, 0))
	run := newKillRun(t)

	for range *killRounds {
		run.declareQueue("transient", false, "events", "")
		run.killInMidStream(200 + moments.IntN(800))
		run.broker.Restart()
		run.checkDefinitions()
		for _, q := range run.queues {
			run.checkMessages(q)
		}
	}

	// A kill may lose the latest acks, so until now acked messages were allowed back.
	// A clean stop may lose none.
	run.broker.Restart()
	for _, q := range run.queues {
		if left := run.checkMessages(q); !q.neverAcked && left > 0 {
			t.Errorf("%d acked messages came back to %s after a clean stop", left, q.name)
		}
	}
}

// A killMessage is a publisher's nth message. All else about it follows from the seed.
type killMessage struct{ publisher, n int }

const killMessageFormat = "%d/%d"

func (m killMessage) String() string { return fmt.Sprintf(killMessageFormat, m.publisher, m.n) }

// persistent is false for a sprinkling of messages, which share queues with the rest.
func (m killMessage) persistent() bool { return m.n%10 != 9 }

func (m killMessage) route() (exchange, key string) {
	switch m.n % 4 {
	case 0:
		return "orders", "eu.order.placed"
	case 1:
		return "orders", "us.order.placed"
	default:
		return "events", ""
	}
}

func (m killMessage) body() []byte {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(m, *killSeed))
	source := rand.NewChaCha8(seed)
	random := rand.New(source)
	var size int
	switch percentile := random.IntN(100); {
	case percentile < 2: // empty
	case percentile < 88:
		size = random.IntN(512)
	case percentile < 98:
		size = random.IntN(16 << 10)
	default:
		size = random.IntN(400 << 10) // often several frames
	}
	body := make([]byte, size)
	_, _ = source.Read(body) // never fails
	return body
}

// A killQueue is a durable queue and what the test has taken from it.
type killQueue struct {
	name, exchange, binding string
	key                     string // the only routing key in use that its binding matches
	neverAcked              bool   // its messages must outlive every later kill too
	acked                   map[killMessage]bool
}

func (q *killQueue) wants(m killMessage) bool {
	exchange, key := m.route()
	return m.persistent() && exchange == q.exchange && key == q.key
}

type killRun struct {
	t      *testing.T
	broker *brokertest.Broker
	queues []*killQueue
	worked *killQueue // has a consumer at work when the broker dies

	// For each publisher and each message it tried to send, whether that was confirmed.
	confirmed [killPublishers][]bool
}

var killExchanges = map[string]string{"events": amqp.ExchangeFanout, "orders": amqp.ExchangeTopic}

func newKillRun(t *testing.T) *killRun {
	r := &killRun{t: t, broker: brokertest.Start(t), worked: &killQueue{name: "worked", exchange: "events"}}
	r.queues = []*killQueue{
		r.worked,
		{name: "backlog", exchange: "events", neverAcked: true},
		{name: "europe", exchange: "orders", binding: "eu.*.#", key: "eu.order.placed"},
	}
	ch := r.broker.Channel()
	for name, kind := range killExchanges {
		must(t, ch.ExchangeDeclare(name, kind, true, false, false, false, nil))
	}
	for _, q := range r.queues {
		q.acked = map[killMessage]bool{}
		r.declareQueue(q.name, true, q.exchange, q.binding)
	}
	return r
}

func (r *killRun) declareQueue(name string, durable bool, exchange, binding string) {
	ch := r.broker.Channel()
	_, err := ch.QueueDeclare(name, durable, false, false, false, nil)
	must(r.t, err)
	must(r.t, ch.QueueBind(name, binding, exchange, false, nil))
}

// killInMidStream kills the broker under load, once it has confirmed so many messages.
func (r *killRun) killInMidStream(confirms int) {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	defer r.broker.Kill() // which is also what ends the clients

	deliveries, err := r.broker.Channel().Consume(r.worked.name, "", false, false, false, false, nil)
	must(r.t, err)
	clients.Go(func() { r.work(deliveries) })

	progress := make(chan struct{}, confirms)
	for publisher := range killPublishers {
		ch := r.broker.Channel()
		must(r.t, ch.Confirm(false))
		clients.Go(func() { r.publish(ctx, ch, publisher, progress) })
	}
	for range confirms {
		brokertest.Receive(r.t, progress)
	}
}

// publish sends until its connection breaks, and records what was confirmed.
func (r *killRun) publish(ctx context.Context, ch *amqp.Channel, publisher int, progress chan<- struct{}) {
	var sent []*amqp.DeferredConfirmation
	first := len(r.confirmed[publisher])
	for {
		if oldest := len(sent) - killWindow; oldest >= 0 {
			if acked, _ := sent[oldest].WaitContext(ctx); !acked {
				break
			}
			select {
			case progress <- struct{}{}:
			default:
			}
		}
		m := killMessage{publisher, first + len(sent)}
		message := amqp.Publishing{MessageId: m.String(), Body: m.body()}
		if m.persistent() {
			message.DeliveryMode = amqp.Persistent
		}
		r.confirmed[publisher] = append(r.confirmed[publisher], false)
		exchange, key := m.route()
		confirmation, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
		if err != nil {
			break
		}
		sent = append(sent, confirmation)
	}
	for i, confirmation := range sent {
		r.confirmed[publisher][first+i] = confirmation.Wait()
	}
}

// work acks most deliveries and sits on the rest, which leaves holes in the queue.
func (r *killRun) work(deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		m, err := identifyKillMessage(d)
		if err != nil {
			r.t.Error(err)
		} else if m.n%7 != 0 && d.Ack(false) == nil {
			r.worked.acked[m] = true
		}
	}
}

func identifyKillMessage(d amqp.Delivery) (m killMessage, err error) {
	if _, err := fmt.Sscanf(d.MessageId, killMessageFormat, &m.publisher, &m.n); err != nil {
		return m, fmt.Errorf("message id %q is damaged: %w", d.MessageId, err)
	}
	if exchange, key := m.route(); d.Exchange != exchange || d.RoutingKey != key {
		return m, fmt.Errorf("message %v came by %q with key %q, want %q and %q", m, d.Exchange, d.RoutingKey, exchange, key)
	}
	if want := m.body(); !bytes.Equal(d.Body, want) {
		return m, fmt.Errorf("message %v is damaged: its %d bytes are not the %d sent", m, len(d.Body), len(want))
	}
	return m, nil
}

func (r *killRun) checkDefinitions() {
	ch := r.broker.Channel()
	for name, kind := range killExchanges {
		must(r.t, ch.ExchangeDeclarePassive(name, kind, true, false, false, false, nil))
	}
	_, err := ch.QueueDeclarePassive("transient", false, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.NotFound {
		r.t.Fatalf("looking for the transient queue after a restart: %v, want 404", err)
	}
}

// checkMessages compares a queue with what was sent and returns how many messages it held.
func (r *killRun) checkMessages(q *killQueue) int {
	present := map[killMessage]bool{}
	var next [killPublishers]int
	for _, d := range r.readAll(q) {
		m, err := identifyKillMessage(d)
		must(r.t, err)
		switch {
		case m.n >= len(r.confirmed[m.publisher]):
			r.t.Fatalf("%s holds %v, which was never sent", q.name, m)
		case !q.wants(m):
			r.t.Fatalf("%s holds %v, which is transient or was routed elsewhere", q.name, m)
		case m.n < next[m.publisher]:
			r.t.Fatalf("%s holds %v twice or out of order: it follows number %d", q.name, m, next[m.publisher]-1)
		}
		next[m.publisher] = m.n + 1
		present[m] = true
		q.acked[m] = !q.neverAcked
	}
	for publisher, outcomes := range r.confirmed {
		for n, confirmed := range outcomes {
			if m := (killMessage{publisher, n}); confirmed && q.wants(m) && !q.acked[m] && !present[m] {
				r.t.Fatalf("%s lost %v, which was confirmed and never acked", q.name, m)
			}
		}
	}
	r.t.Logf("%s held %d messages", q.name, len(present))
	return len(present)
}

// readAll returns a queue's messages, and acks them unless the queue is never acked.
func (r *killRun) readAll(q *killQueue) []amqp.Delivery {
	ch := r.broker.Channel()
	state, err := ch.QueueDeclarePassive(q.name, true, false, false, false, nil)
	must(r.t, err)
	deliveries, err := ch.Consume(q.name, "reader", false, false, false, false, nil)
	must(r.t, err)
	all := make([]amqp.Delivery, state.Messages)
	for i := range all {
		all[i] = brokertest.Receive(r.t, deliveries)
	}
	must(r.t, ch.Cancel("reader", false))
	for d := range deliveries {
		r.t.Fatalf("%s delivered %s beyond the %d messages it counted", q.name, d.MessageId, len(all))
	}
	if !q.neverAcked && len(all) > 0 {
		must(r.t, all[len(all)-1].Ack(true))
	}
	must(r.t, ch.Close())
	return all
}
