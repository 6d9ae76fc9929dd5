package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	delayedType         = "x-delayed-message"
	delayedTypeArgument = "x-delayed-type"
)

// delayLine is the kind of the hidden queue in which a delayed exchange keeps its messages. It has no consumers.
type delayLine struct {
	workQueue
	exchange *Exchange
}

func checkDelayedType(spec ExchangeSpec) error {
	if spec.Type == delayedType && exchangeTypes[spec.routesBy()] == nil {
		return refusal.New(refusal.Precondition, "Invalid argument, '%s' must be an existing exchange type", delayedTypeArgument)
	}
	return nil
}

func (x *Exchange) holdIn(stored *store.Queue) {
	x.held = newQueue(x.vhost, QueueSpec{Name: x.name, Durable: x.durable}, stored)
	x.held.traits, x.held.kind, x.held.label = delayTraits, delayLine{exchange: x}, x.resource().String()
}

// deadline adds a millisecond for the fraction that the clock drops: a message is never early.
func (delayLine) deadline(m *message.Message) (int64, bool) {
	return m.Time + message.DelayOf(m) + 1, true
}

// advance leaves what is due to the workers: there may be millions, and a client did not cause them.
func (delayLine) advance(b *batch, q *Queue, _ *settings) {
	switch {
	case q.timed == nil || q.timed.deadlines.Len() == 0:
	case b.client != nil:
		q.wakeAt(q.timed.deadlines.First().Due())
	default:
		q.meetDeadlines(b)
	}
}

// forward routes a message that is due. One that any full queue refuses stays, and is tried again.
// So does a mandatory one that reaches no queue.
func (line delayLine) forward(b *batch, q *Queue, d departure, m *message.Message) {
	b.stage.editor.NegateDelay(m)
	queues := b.routing.routeStored(line.exchange, m, true)
	if len(queues) == 0 {
		if !message.Mandatory(m) {
			b.counters[Dropped]++
			b.stageRemoval(removal{q, d.ref})
		}
		return
	}
	m.Persistent = b.routing.properties.DeliveryMode() == message.PersistentMode
	s := b.stageMessage(m, b.routing.properties.Priority(), queues)
	s.needsAll = true // its publisher cannot be told of a refusal any more
	b.stageOrigin(s, removal{q, d.ref})
}

// Delays reports whether it is a delayed exchange.
func (x *Exchange) Delays() bool { return x.held != nil }
