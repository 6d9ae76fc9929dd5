package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
)

var (
	// ErrLater says that an operation was not carried out, and is to be tried again in a later turn.
	// The client is woken for that. [Client.Blocked] tells whether it waits for an alarm to end.
	ErrLater = errors.New("the broker cannot do this yet")

	errMisuse = refusal.New(refusal.Internal, "the broker was called outside the client's turn, from within its output, or after a close")
)

// Position is a place in the log. What was written before it is safe once it is committed.
type Position = store.Position

// Turn is the one way for a client to act. It runs work, which may be nil, writes what that has
// published and answered, and gives the [Output] whatever is due. Turns of one client must not overlap.
//
// It returns work's error, or else why the turn failed. After a panic it also kicks the client.
func (c *Client) Turn(work func() error) error {
	if c == nil || c.broker == nil || !c.inTurn.CompareAndSwap(false, true) {
		return errMisuse
	}
	next, syncTo, err := c.lockedTurn(work)
	// The delivery goes first: asking for the sync wakes a thread, which takes longer.
	if next != nil {
		next.WakeNow()
	}
	if syncTo != 0 {
		c.broker.store.Notify(syncTo, c.waker)
	}
	return err
}

func (c *Client) lockedTurn(work func() error) (next store.Runner, syncTo Position, err error) {
	defer c.inTurn.Store(false)
	if c.peer == nil {
		defer c.broker.takeWorkSlot()()
	}
	c.turnLock.Lock()
	defer c.turnLock.Unlock()

	var workErr error
	var pauseMillis int64
	failure := c.broker.run(c, &c.batchSlot, func(b *batch) error {
		c.batch = b
		c.now.Store(b.now)
		c.followTracing()
		b.runTasks(&c.tasks)
		c.tasksAt, b.barrier = max(c.tasksAt, b.barrier), 0
		if work != nil {
			workErr = work()
		}
		err := c.endTurn(b)
		pauseMillis = b.pauseMillis
		return err
	})
	c.batch, c.inOutput = nil, false
	if failure != nil {
		c.Kick(refusal.From(failure))
	}
	switch {
	case len(c.tasks) == 0:
	case c.closed:
		c.broker.workers.finishTasks(c.tasks)
		c.tasks = nil
	default:
		_ = c.later(pauseMillis)
	}
	next, syncTo, c.next, c.syncTo = c.next, c.syncTo, nil, 0
	return next, syncTo, cmp.Or(workErr, failure)
}

func (c *Client) endTurn(b *batch) error {
	err := c.flush(b)
	if !c.closed {
		c.send(b)
	}
	c.batch = nil // from here on its own consumers must wake it like any other
	if !c.closed && c.hasMail() && !c.output.Full() {
		c.waker.Wake()
	}
	return err
}

// takeWorkSlot bounds how many steps run outside the event loops and the workers, each with a batch of its own.
func (b *Broker) takeWorkSlot() (giveBack func()) {
	b.workSlots <- struct{}{}
	return func() { <-b.workSlots }
}

// turnBatch returns the batch of the turn that is under way.
func (c *Client) turnBatch() (*batch, error) {
	if c == nil || c.batch == nil || c.inOutput || c.closed {
		return nil, errMisuse
	}
	return c.batch, nil
}

// admit returns the turn's batch, if it has room for another operation.
func (c *Client) admit() (*batch, error) {
	b, err := c.turnBatch()
	if err == nil && c.Spent() {
		return nil, c.later(0)
	}
	return b, err
}

// begin is admit for an operation that must see the effect of the publishes and answers before it.
func (c *Client) begin() (*batch, error) {
	b, err := c.admit()
	if err != nil {
		return nil, err
	}
	if b.flush(); len(c.tasks) > 0 {
		return nil, ErrLater
	}
	b.spend(costOfMessage)
	return b, nil
}

// later has the client woken after a wait, and returns [ErrLater].
func (c *Client) later(waitMillis int64) error {
	wait := time.Duration(waitMillis) * time.Millisecond
	switch now := c.now.Load(); {
	case wait == 0:
		c.waker.Wake()
	case c.retryAt > now && c.retryAt <= now+waitMillis:
	case c.retry == nil:
		c.retry, c.retryAt = time.AfterFunc(wait, c.waker.Wake), now+waitMillis
	default:
		c.retry.Reset(wait)
		c.retryAt = now + waitMillis
	}
	return ErrLater
}

// Spent reports whether the turn has done its share, so that any further operation gets [ErrLater].
func (c *Client) Spent() bool { return c.batch == nil || c.batch.spent() || len(c.tasks) > 0 }

// Busy reports whether something that the client has caused is unfinished. It is woken until nothing is.
func (c *Client) Busy() bool { return len(c.tasks) > 0 }

// Now returns the time at which the last turn began, in milliseconds on the broker's clock.
func (c *Client) Now() int64 { return c.now.Load() }

// Flush writes what has been published and answered, and sends the confirms that are due. The bytes
// of the publications may then change. It fails if messages that no confirm covers could not be stored.
func (c *Client) Flush() error {
	b, err := c.turnBatch()
	if err != nil {
		return err
	}
	return c.flush(b)
}

func (c *Client) flush(b *batch) error {
	b.flush()
	for _, ch := range c.confirming {
		ch.sendConfirms(b)
	}
	if lost := b.stage.lost; lost != nil {
		b.stage.lost = nil
		return storeError(lost)
	}
	return nil
}

// Barrier returns how far the log must be committed before the operations since the last call are reported done, or 0.
func (c *Client) Barrier() (barrier Position) {
	if b := c.batch; b != nil {
		barrier, b.barrier = b.barrier, 0
	}
	return barrier
}

// Committed reports whether the log is committed up to a barrier, and what the client had left
// unfinished is done and committed too. If not, the client is woken when it is.
func (c *Client) Committed(position Position) (bool, error) {
	if c.broker == nil {
		return false, errMisuse
	}
	if c.Busy() {
		return false, nil
	}
	position = max(position, c.tasksAt)
	failure := c.broker.store.Err() // read first: no commit can follow a failure
	switch {
	case position <= c.broker.committed():
		return true, nil
	case failure != nil:
		return false, storeError(failure)
	case position != c.awaited:
		c.awaited = position
		c.broker.store.Notify(position, c.waker)
	}
	return false, nil
}
