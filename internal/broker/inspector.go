package broker

import (
	"context"
	"slices"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// Inspector looks into a vhost's queues, and mends them, with one user's permissions. It works in
// steps on the caller's goroutine, and may wait for memory and for the disk, so it is not for an event loop.
type Inspector struct{ actor }

// Inspector admits a principal to a vhost.
func (b *Broker) Inspector(who auth.Principal, vhost string) (*Inspector, error) {
	b.catalog.RLock()
	defer b.catalog.RUnlock()
	in := &Inspector{}
	if err := in.enter(b, who, vhost); err != nil {
		return nil, err
	}
	return in, nil
}

// step runs work if the user is still let in.
func (in *Inspector) step(work func(*batch) error) error {
	if in.broker == nil {
		return errMisuse
	}
	if _, dismissal := in.review(); dismissal != nil {
		return dismissal
	}
	if in.broker.stopping.Load() {
		return errShutdown
	}
	defer in.broker.takeWorkSlot()()
	return in.broker.step(work)
}

// open returns a queue that the user may read.
func (in *Inspector) open(name string) (q *Queue, err error) {
	err = in.step(func(*batch) error {
		q, err = in.readableQueue(name)
		return err
	})
	return q, err
}

// walk runs work for one step of a cursor, and then afterwards. The memory for what they copy is charged until both are done.
func (in *Inspector) walk(ctx context.Context, c *cursor, work func(b *batch, room int) error, afterwards func()) error {
	room := c.nextStepBytes()
	if err := in.broker.memory.Await(ctx, room); err != nil {
		return err
	}
	defer in.broker.memory.Charge(-room)
	err := in.step(func(b *batch) error {
		if err := in.checkQueue(auth.Read, c.queue.name); err != nil {
			return err
		}
		return work(b, room)
	})
	if err == nil {
		afterwards()
	}
	return err
}

// DeleteMessages removes the chosen messages, except those that a consumer holds, and returns how many it removed.
func (in *Inspector) DeleteMessages(queue string, ids []string) (deleted int, err error) {
	q, err := in.open(queue)
	if err != nil {
		return 0, err
	}
	if err := q.checkRemoves("deleting messages"); err != nil {
		return 0, err
	}
	refs, err := (&Filter{IDs: ids}).refs()
	if err != nil {
		return 0, err
	}
	defer func() { in.note(audit.MessagesDeleted, q.name, deleted) }()
	var barrier Position
	for some := range slices.Chunk(refs, stepMessages) {
		err := in.step(func(b *batch) error {
			return q.holdStuck(func(held *outbox) error {
				deleted += q.deleteMessages(b, held, some)
				err := b.logRemovals()
				barrier = max(barrier, b.barrier)
				return err
			})
		})
		if err != nil {
			return deleted, err
		}
	}
	return deleted, in.broker.await(barrier)
}

// TestRoute returns the names of the queues that a message would reach, in order, without publishing it.
func (in *Inspector) TestRoute(exchange, routingKey string, headers proto.Table) ([]string, error) {
	names := []string{}
	err := in.step(func(b *batch) error {
		x := in.vhost.Exchange(exchange)
		if x == nil {
			return notFound(in.vhost.exchangeResource(exchange))
		}
		fields := proto.PropertyFields{Flags: proto.FlagHeaders, Headers: headers}
		m := message.Message{RoutingKey: []byte(routingKey), Properties: fields.Append(nil)}
		if _, err := b.stage.editor.ReadHeaders(&m, headers); err != nil {
			return err
		}
		for _, q := range b.routing.routeStored(x, &m, true) {
			names = append(names, q.name)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// UpdateEffect is what a change of a queue's arguments would do to it.
type UpdateEffect struct {
	// Dropped is how many of its present messages would go at once, and DeadLettered whether to a dead-letter exchange.
	Dropped      int
	DeadLettered bool
	// ExpiresMillis is how long the queue could then stay unused, or [policy.Unlimited].
	ExpiresMillis int64
}

// PreviewUpdate says what [Client.UpdateQueue] would do, and changes nothing.
func (in *Inspector) PreviewUpdate(ctx context.Context, name string, changes proto.Table) (effect UpdateEffect, err error) {
	var q *Queue
	var arguments proto.Table
	err = in.step(func(*batch) error {
		q, arguments, err = in.checkUpdate(name, changes)
		return err
	})
	if err != nil {
		return effect, err
	}
	s := &settings{Settings: in.vhost.rules.Load().policies.Queue(name, arguments)}
	effect.DeadLettered, effect.ExpiresMillis = s.DeadLetter != nil, s.Expires

	// The oldest go first for either reason, so the count is done at the first message of each lane that stays.
	left := q.Backlog().Counts
	for c := q.newCursor(); !c.done() && err == nil && ctx.Err() == nil; {
		err = in.step(func(b *batch) error {
			stays := false
			c.step(b, stepBytes, func(ref store.Ref) bool {
				e, _ := q.stored.Entry(ref)
				if !q.stored.IsReady(ref) {
					return true
				}
				over := s.Overflow == policy.DropHead && (int64(left.Ready) > s.MaxLength || left.ReadyBytes > s.MaxBytes)
				if stays = !over && !q.hasExpired(b, s, ref, e); !stays {
					effect.Dropped++
					left.Ready, left.ReadyBytes = left.Ready-1, left.ReadyBytes-int64(e.BodyBytes())
				}
				return !stays
			})
			if stays {
				c.spans = c.spans[1:]
			}
			return nil
		})
	}
	return effect, err
}
