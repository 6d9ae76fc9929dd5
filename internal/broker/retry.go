package broker

import (
	"math"

	"github.com/leveretmq/leveret/internal/store"
)

// retryPolicy is how long a requeued message waits.
type retryPolicy struct {
	minMillis, maxMillis int64
	multiplier           float64 // 0 means that the wait grows by minMillis each time
	failed, returned     bool    // which kinds of requeue wait
}

func newRetryPolicy(from sources) *retryPolicy {
	kind, _ := from.text("x-delayed-retry-type")
	least, on := from.first("x-delayed-retry-min").Int()
	if !on || kind == "disabled" {
		return nil
	}
	p := &retryPolicy{minMillis: least, maxMillis: from.least("x-delayed-retry-max", maxExpiryMillis), failed: kind != "returned", returned: kind != "failed"}
	p.multiplier, _ = number(from.first("x-delayed-retry-multiplier"))
	return p
}

// due returns when a message that has come back earlier times before may go out again, or 0 for at once.
func (p *retryPolicy) due(now int64, earlier int, verdict Verdict) int64 {
	if p == nil || verdict == RequeueFailed && !p.failed || verdict == Requeue && !p.returned {
		return 0
	}
	factor := float64(earlier + 1)
	if p.multiplier > 0 {
		factor = math.Pow(p.multiplier, float64(earlier))
	}
	// The clock drops fractions of a millisecond, and the wait must never be short.
	return now + 1 + int64(min(float64(p.minMillis)*factor, float64(p.maxMillis)))
}

// giveAnotherTry puts a requeued message back, now or later, unless it has had all its tries.
func (q *Queue) giveAnotherTry(b *batch, a *answer) {
	t := q.newTurn(b)
	s := t.settings
	if !s.countsDeliveries {
		q.requeue(b, a.ref)
		return
	}
	earlier := q.stored.DeliveryCount(a.ref)
	if int64(earlier) >= s.deliveryLimit {
		q.discard(b, a.ref, reasonDeliveryLimit)
		return
	}
	due := s.retry.due(b.now, earlier, a.verdict)
	// A wait does not keep a message from expiring on time.
	if e, _ := q.stored.Entry(a.ref); due != 0 && t.timed(e) {
		due = min(due, t.deadline(a.ref))
	}
	if b.writer.CountDelivery(q.stored, a.ref, due) > 0 && due != 0 {
		q.backOff(a.ref, due)
	} else {
		q.requeue(b, a.ref)
	}
}

// backOff keeps a taken message waiting until due.
func (q *Queue) backOff(ref store.Ref, due int64) {
	q.timing().retries.add(due, ref)
	q.timed.waiting++
}

func (t *turn) endBackoffs() {
	q, b, state := t.queue, t.batch, t.queue.timed
	for ended := 0; state.retries.count > 0; ended++ {
		a := state.retries.first()
		if a.due() > b.now || ended == maxDeathsPerTurn {
			q.wakeAt(b, a.due())
			return
		}
		if state.retries.removeFirst(); q.stored.Due(a.ref()) != 0 {
			state.waiting--
			q.stored.ClearDue(a.ref())
			q.requeue(b, a.ref())
		}
	}
}

// resumeBackoffs holds back the recovered messages whose wait is not over.
func (q *Queue) resumeBackoffs(now int64) {
	for ref, due := range q.stored.Retries() {
		if due > now && q.stored.Hold(ref) {
			q.backOff(ref, due)
		} else {
			q.stored.ClearDue(ref)
		}
	}
}

// purgeWaiting drops the messages in backoff and returns how many there were.
func (q *Queue) purgeWaiting(b *batch) int {
	if q.timed == nil {
		return 0
	}
	for retries := &q.timed.retries; retries.count > 0; {
		b.writer.Settle(q.stored, retries.removeLast().ref())
	}
	waiting := q.timed.waiting
	q.timed = nil
	return waiting
}
