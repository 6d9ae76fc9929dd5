package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
)

// Verdict is what a consumer says of a delivery.
type Verdict uint8

const (
	Ack Verdict = iota
	// Requeue hands a message back, as basic.nack does. RequeueFailed does so because it could not be
	// handled, as basic.reject and a closing channel do. Only x-delayed-retry-type tells them apart.
	Requeue
	RequeueFailed
	// Release hands back a message that was only looked at: it counts as no attempt, and does not wait.
	Release
	Reject // nack or reject, without requeue
)

type answer struct {
	outstanding
	verdict Verdict
}

// answers is the verdicts that a step has gathered.
type answers struct {
	list    []answer
	applied int  // how many of them have been, or were being when the step panicked
	move    bool // some of them requeue or dead-letter
	mayWait bool // the step may leave its acks for the next to log
}

// maxAnswers is how many are applied together. Up to that, a queue has all its messages back before it hands out the first.
const maxAnswers = 16 << 10

// Answer settles a delivery or, if multiple, all up to it. Tag 0 then stands for the last.
func (ch *Channel) Answer(tag uint64, multiple bool, verdict Verdict) error {
	b, err := ch.owner().admit()
	switch {
	case err != nil:
		return err
	case verdict > Reject:
		return errMisuse
	case multiple && tag == 0:
		tag = ch.lastTag
	case multiple && !ch.unacked.has(tag):
		return errUnknownTag(tag)
	}
	// Acks commute with publishes. The other answers put messages in queues, and keep their order.
	if verdict != Ack && len(b.stage.messages) > 0 {
		b.flush()
	}
	switch {
	case ch.tx != nil:
		return ch.tx.answer(tag, multiple, verdict)
	case !multiple:
		var found bool
		if b.answers.list, found = ch.unacked.take(b.answers.list, tag, verdict); !found {
			return errUnknownTag(tag)
		}
		b.answers.move = b.answers.move || verdict != Ack
	case !ch.answerUpTo(b, tag, verdict):
		ch.finishAnswering(b, tag, verdict)
	}
	return nil
}

// AnswerRange settles those of the deliveries from first to last that are outstanding.
func (ch *Channel) AnswerRange(first, last uint64, verdict Verdict) error {
	b, err := ch.owner().admit()
	switch {
	case err != nil:
		return err
	case verdict > Reject || ch.tx != nil:
		return errMisuse
	case verdict != Ack && len(b.stage.messages) > 0:
		b.flush()
	}
	if span := (tagSpan{first: first, last: last}); !ch.answerSome(b, &span, verdict) {
		b.flush()
		ch.client.carryOut(ch.answerSpan(span, verdict))
	}
	return nil
}

// answerSome gathers answers from the start of a span, and reports whether there was room for all.
func (ch *Channel) answerSome(b *batch, span *tagSpan, verdict Verdict) (done bool) {
	b.answers.list, done = ch.unacked.takeSpan(b.answers.list, maxAnswers, span, verdict)
	b.answers.move = b.answers.move || verdict != Ack && len(b.answers.list) > 0
	return done
}

func (ch *Channel) answerSpan(span tagSpan, verdict Verdict) task {
	return func(b *batch) bool { return ch.answerSome(b, &span, verdict) }
}

func errUnknownTag(tag uint64) error {
	return refusal.New(refusal.Precondition, "unknown delivery tag %d", tag)
}

// answerUpTo gathers the answers to the deliveries up to a tag, and reports whether there was room for all.
func (ch *Channel) answerUpTo(b *batch, tag uint64, verdict Verdict) (done bool) {
	b.answers.list, done = ch.unacked.takeUpTo(b.answers.list, maxAnswers, tag, verdict)
	b.answers.move = b.answers.move || verdict != Ack && len(b.answers.list) > 0
	return done
}

func (ch *Channel) finishAnswering(b *batch, tag uint64, verdict Verdict) {
	b.flush()
	ch.client.carryOut(func(b *batch) bool { return ch.answerUpTo(b, tag, verdict) })
}

// PostponeAcks lets this turn leave its acks to be logged in the client's next, which it then asks
// for. The deliveries that they make room for go first, and other clients' acks share the write.
func (c *Client) PostponeAcks() {
	if b, err := c.turnBatch(); err == nil {
		b.answers.mayWait = true
	}
}

// Recover requeues everything that the channel has not answered.
func (ch *Channel) Recover() error {
	b, err := ch.owner().begin()
	if err == nil {
		ch.finishAnswering(b, ch.lastTag, Requeue)
	}
	return err
}

// applyAnswers locks each queue once for a run of answers.
func (b *batch) applyAnswers() {
	a := &b.answers
	if a.move {
		slices.SortStableFunc(a.list, func(x, y answer) int { return cmp.Compare(x.consumer.queue.stored.ID(), y.consumer.queue.stored.ID()) })
	}
	b.spend(len(a.list) * costOfAnswer)
	if c := b.client; c != nil && c.answersAhead && !c.removedAhead {
		c.removedAhead = slices.ContainsFunc(a.list, func(one answer) bool { return one.verdict == Ack || one.verdict == Reject })
	}
	for a.applied < len(a.list) {
		a.list[a.applied].consumer.queue.applyAnswers(b)
	}
	var last *Channel
	for i := range a.list {
		if ch := a.list[i].consumer.channel; ch != last {
			last = ch
			if ch.shared.limit.Load() > 0 {
				ch.resumeConsumers(b)
			}
		}
	}
	a.list, a.applied, a.move = emptied(a.list), 0, false
}

// applyAnswers applies the next answers, as far as they are for this queue.
func (q *Queue) applyAnswers(b *batch) {
	q.Lock()
	defer q.Unlock()
	all := &b.answers
	for all.applied < len(all.list) && all.list[all.applied].consumer.queue == q {
		a := &all.list[all.applied]
		all.applied++
		c := a.consumer
		c.returnCredit()
		if c.shared { // that credit is the channel's, which offers it to each consumer in turn
			c.channel.shared.starved.CompareAndSwap(false, c.rotation == nil)
		} else {
			c.resume()
		}
		if a.verdict == Ack {
			c.acked++
			c.count(b, Acked, 1)
		}
		q.kind.answer(b, q, a)
	}
	if s := q.settings.Load(); all.move && q.traits.trimsOnRequeue && !q.deleted && s.Overflow == policy.DropHead {
		q.dropOverflow(b, s) // what has come back counts towards the limit before anyone can take it
	}
	q.advance(b)
}

// ackTimeout returns how many milliseconds a delivery from the queue may stay unanswered.
func (q *Queue) ackTimeout() int64 {
	if timeout := q.settings.Load().AckTimeout; timeout != policy.Unlimited {
		return timeout
	}
	return q.vhost.broker.options.AckTimeout.Milliseconds()
}

// Overdue returns an error if one of the channel's deliveries has waited too long for its answer.
func (ch *Channel) Overdue() error {
	b, err := ch.owner().turnBatch()
	if err != nil || ch.unacked.count == 0 {
		return err
	}
	runs := ch.unacked.runs[ch.unacked.first:]
	shortest := min(ch.shortestTimeout, runs[0].consumer.queue.ackTimeout())
	for _, c := range ch.consumers { // a policy may have changed since the deliveries
		shortest = min(shortest, c.queue.ackTimeout())
	}
	for _, r := range runs {
		waited := b.now - r.sentAt
		if waited <= shortest {
			break
		}
		if r.open != 0 && waited > r.consumer.queue.ackTimeout() {
			return refusal.New(refusal.Precondition, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
				"This timeout value can be configured, see consumers doc guide to learn more", ch.number, r.consumer.queue.ackTimeout())
		}
	}
	return nil
}

// expectAnswers is called before deliveries from a queue.
func (ch *Channel) expectAnswers(q *Queue) {
	if timeout := q.ackTimeout(); ch.unacked.count == 0 || timeout < ch.shortestTimeout {
		ch.shortestTimeout = timeout
	}
}

// AwaitsAnswers reports whether any of the client's channels has deliveries outstanding.
func (c *Client) AwaitsAnswers() bool { return c.outstanding.count > 0 }
