package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
)

// giveAnotherTry puts a requeued message back, now or later, unless it has had all its tries.
func (q *Queue) giveAnotherTry(b *batch, a *answer) {
	s := q.settings.Load()
	if !s.CountsDeliveries {
		q.requeue(b, a.ref)
		return
	}
	earlier := q.stored.DeliveryCount(a.ref)
	if int64(earlier) >= s.DeliveryLimit {
		q.discard(b, a.ref, message.DeliveryLimit, true)
		return
	}
	due := min(s.Retry.Due(b.now, earlier, a.verdict == RequeueFailed), store.DueNever-1)
	// A wait does not keep a message from expiring on time.
	if e, live := q.stored.Entry(a.ref); live && due != 0 && q.expires(s, e) {
		due = min(due, q.expiryOf(b, s, a.ref))
	}
	if b.writer.CountDelivery(q.stored, a.ref, due) > 0 && due != 0 {
		q.backOff(a.ref, due)
	} else {
		q.requeue(b, a.ref)
	}
}

// backOff keeps a taken message waiting until due.
func (q *Queue) backOff(ref store.Ref, due int64) {
	q.timing().retries.Add(due, ref)
	q.timed.waiting++
}

// inBackoff reports whether a message waits for its next try.
func (q *Queue) inBackoff(ref store.Ref) bool {
	due := q.stored.Due(ref)
	return due != 0 && due != store.DueNever
}

func (q *Queue) endBackoffs(b *batch) {
	state := q.timed
	for state.retries.Len() > 0 {
		first := state.retries.First()
		if first.Due() > b.now || b.spent() {
			q.wakeAt(first.Due())
			return
		}
		b.spend(costOfReturn)
		state.retries.RemoveFirst()
		if q.inBackoff(first.Ref()) {
			q.endBackoff(b, first.Ref())
		}
	}
}

func (q *Queue) endBackoff(b *batch, ref store.Ref) {
	q.timed.waiting--
	q.stored.ClearDue(ref)
	q.requeue(b, ref)
}

// recheckBackoffs has the messages that are in backoff now expire on time under a new time to live.
func (q *Queue) recheckBackoffs() {
	if state := q.timed; state != nil && state.waiting > 0 {
		state.unchecked, state.checkAt = q.spans(), 0
	}
}

// expireBackoffs ends the backoff of the unchecked messages that have expired. The queue's time to
// live ends in the order of arrival, so in each lane it waits at the first that has not.
func (q *Queue) expireBackoffs(b *batch, s *settings) {
	state := q.timed
	if state.waiting == 0 || s.MessageTTL == policy.Unlimited {
		state.unchecked = nil
		return
	}
	if state.checkAt <= b.now {
		state.checkAt = store.DueNever
		for i := range state.unchecked {
			state.checkAt = min(state.checkAt, q.expireBackoffsIn(b, s, &state.unchecked[i]))
		}
	}
	if state.checkAt == store.DueNever {
		state.unchecked = nil
		return
	}
	q.wakeAt(state.checkAt)
}

// expireBackoffsIn moves on through a lane, and returns when to go on, which is never at its end.
func (q *Queue) expireBackoffsIn(b *batch, s *settings, lane *span) (next int64) {
	for ; !b.spent(); b.spend(costOfReturn) {
		ref, found := q.stored.Following(lane.next)
		if !found || ref >= lane.end {
			return store.DueNever
		}
		if q.inBackoff(ref) {
			if expiry := q.expiryOf(b, s, ref); expiry > b.now {
				return expiry
			}
			q.endBackoff(b, ref)
		}
		lane.next = ref + 1
	}
	return b.now
}

// resumeRetries holds back the recovered messages whose wait is not over, and puts those that
// are marked as rejected in the outbox.
func (q *Queue) resumeRetries(now int64) {
	for ref, due := range q.stored.Retries() {
		switch {
		case due <= now || !q.stored.Hold(ref):
			q.stored.ClearDue(ref)
		case due == store.DueNever:
			q.depart(ref, message.Rejected)
		default:
			q.backOff(ref, due)
		}
	}
	q.recheckBackoffs() // the log has the due times that they were given
	if q.outbox != nil {
		slices.SortFunc(q.outbox.fresh, func(a, b departure) int { return cmp.Compare(a.ref, b.ref) })
	}
}

// waiting returns how many messages are in retry backoff, or are dead letters that no queue takes.
func (q *Queue) waiting() (n int) {
	if q.timed != nil {
		n = q.timed.waiting
	}
	if q.outbox != nil {
		n += len(q.outbox.stuck)
	}
	return n
}
