package broker

import (
	"bytes"
	"slices"
	"unique"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// forward stages a dead letter, and its removal from its queue.
func (workQueue) forward(b *batch, q *Queue, d departure, m *message.Message) {
	origin := removal{q, d.ref}
	route := q.settings.Load().DeadLetter
	if route == nil { // it has been taken away since the message died
		b.stageRemoval(origin)
		return
	}
	s, onlyCycles := b.stageDeadLetter(q, route, d.reason, m)
	if route.AtLeastOnce && !onlyCycles {
		s.needsAll = true
		b.stageOrigin(s, origin)
	} else {
		b.stageRemoval(origin)
	}
}

// stageDeadLetter stages a message for the queues behind a dead-letter exchange, but for those in
// which it would close a cycle. It reports whether those were all that it reached.
func (b *batch) stageDeadLetter(q *Queue, route *policy.DeadLetter, reason message.Reason, m *message.Message) (s *staged, onlyCycles bool) {
	editor := &b.stage.editor
	history := editor.RecordDeath(m, message.Death{Queue: q.name, Reason: reason, At: b.broker.clock.shown(b.now)})
	editor.Readdress(m, route)
	queues := b.routing.routeStored(q.vhost.Exchange(route.Exchange), m, false)
	routed := len(queues)
	queues = slices.DeleteFunc(queues, func(to *Queue) bool { return !to.traits.delays && history.ClosesCycle(to.name) })
	m.Persistent = b.routing.properties.DeliveryMode() == message.PersistentMode
	s = b.stageMessage(m, b.routing.properties.Priority(), queues)
	s.moved = true
	return s, routed > 0 && len(queues) == 0
}

func (q *Queue) countDeadLetters(b *batch, n uint64) {
	b.counters[DeadLettered] += n
	q.Lock()
	defer q.Unlock()
	q.counters.add(DeadLettered, n)
}

// bounce is a message that a full queue has refused, and is to dead-letter. It was never stored there.
type bounce struct {
	queue   *Queue
	message *message.Message
	cascade cascade
}

// cascade counts how often each queue has bounced the copies of one message. Full queues that
// dead-letter to each other would otherwise send it down every order of them.
type cascade map[*Queue]int

const maxBouncesPerQueue = 8

// bounce lines up a refused message to be dead-lettered, if that is what the queue is set to do.
func (b *batch) bounce(s *staged, q *Queue, inForce *settings) {
	if inForce.Overflow != policy.RejectPublishDLX || inForce.DeadLetter == nil || s.cascade[q] == maxBouncesPerQueue {
		return
	}
	if s.bounced == nil {
		kept := s.Message
		kept.Body = nil
		kept = message.Copy(&kept, bytes.Clone)
		kept.Body, s.bounced = s.Body, &kept
	}
	if s.cascade == nil { // all the copies share one body
		s.bounced.Body, s.cascade = bytes.Clone(s.Body), cascade{}
	}
	s.cascade[q]++
	b.followUp.bounced = append(b.followUp.bounced, bounce{q, s.bounced, s.cascade})
}

// forwardBounced dead-letters as many of the bounced messages as one commit has room for.
func (b *batch) forwardBounced() {
	f, st := &b.followUp, &b.stage
	st.source = unique.Make(Source{From: f.bounced[0].queue.label})
	for len(f.bounced) > 0 && !st.full() {
		next := f.bounced[0]
		f.bounced[0], f.bounced = bounce{}, f.bounced[1:]
		b.spend(costOfDeath)
		if route := next.queue.settings.Load().DeadLetter; route != nil {
			m := *next.message
			s, _ := b.stageDeadLetter(next.queue, route, message.MaxLength, &m)
			s.cascade = next.cascade
			b.counters[DeadLettered]++
		}
	}
	_, _ = b.commit() // its publisher has been told that it was refused
	st.reset()
}
