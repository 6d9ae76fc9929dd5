package broker

import (
	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/timetable"
)

// Purge removes a queue's ready and waiting messages, and returns how many there were. Many waiting
// ones take more than the turn: the purge is complete when the client is no longer [Client.Busy].
func (c *Client) Purge(name string) (int, error) {
	b, err := c.begin()
	if err != nil {
		return 0, err
	}
	q, err := c.readableQueue(name)
	if err == nil {
		err = q.checkRemoves("queue.purge")
	}
	if err != nil {
		return 0, err
	}
	messages, rest := q.purge(b)
	c.note(audit.QueuePurged, q.name, messages)
	err = b.logRemovals()
	c.carryOut(rest.settleSome)
	return messages, err
}

// purged is the waiting messages that a purge has taken from their queue, and has yet to settle.
type purged struct {
	queue   *Queue
	retries timetable.Table
	stuck   []departure
}

func (q *Queue) purge(b *batch) (messages int, rest *purged) {
	q.Lock()
	defer q.Unlock()
	messages, rest = q.stored.Counts().Ready+q.waiting(), &purged{queue: q}
	b.writer.Purge(q.stored)
	if q.timed != nil {
		rest.retries, q.timed = q.timed.retries, nil
	}
	if o := q.outbox; o != nil {
		rest.stuck, o.stuck, o.line = o.line, nil, nil
	}
	q.advance(b)
	return messages, rest
}

func (p *purged) settleSome(b *batch) (done bool) {
	defer func() { _ = b.logRemovals() }() // what the log has no room for, the next checkpoint records
	q := p.queue
	q.Lock()
	defer q.Unlock()
	defer q.charge()
	for ; !b.spent(); b.spend(costOfReturn) {
		switch {
		case p.retries.Len() > 0:
			b.writer.Settle(q.stored, p.retries.RemoveLast().Ref())
		case len(p.stuck) > 0:
			b.writer.Settle(q.stored, p.stuck[0].ref)
			p.stuck = p.stuck[1:]
		default:
			return true
		}
	}
	return false
}

// deleteMessages removes those of the messages that are ready, in backoff or stuck in held, and returns how many that is.
func (q *Queue) deleteMessages(b *batch, held *outbox, refs []store.Ref) (deleted int) {
	q.Lock()
	defer q.Unlock()
	for _, ref := range refs {
		switch {
		case q.stored.IsReady(ref):
		case held.isStuck(ref):
			held.unstick(ref)
		case q.inBackoff(ref) && q.timed != nil && q.timed.waiting > 0: // a purge or a deletion may have it
			q.timed.waiting--
		default:
			continue
		}
		b.writer.Settle(q.stored, ref)
		q.watch(b, ref+1) // it may have been in the middle of a run
		deleted++
	}
	q.advance(b)
	return deleted
}

// logRemovals logs the messages that an operation has settled, and makes its answer wait for that.
func (b *batch) logRemovals() error {
	end, err := b.writer.Commit()
	if err != nil {
		return storeError(err)
	}
	b.barrier = max(b.barrier, end)
	return nil
}
