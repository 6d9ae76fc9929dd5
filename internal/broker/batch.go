package broker

import (
	"runtime/debug"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
)

// batch gathers the work of one step, so that each lock is taken once for all of it and the log is
// written once. It belongs to one goroutine for the length of the step.
type batch struct {
	broker *Broker
	slot   *batchSlot // nil if the pool had none free
	client *Client    // whose turn this is, if anyone's
	now    int64
	budget

	writer *store.Writer
	reader *store.Reader

	routing  routing
	stage    stage
	answers  answers
	followUp followUp
	outgoing outgoing
	draft    Change

	barrier  store.Position // a reply must wait until the log is committed this far
	counters Counters
	sizes    MessageSizes
}

// budget is what a step may still do, in about the nanoseconds that it takes.
type budget struct {
	left int
	// evictions is how many messages a length limit may push out whatever is left: one for each that
	// the step has added, so that no queue is seen above its limit.
	evictions int
	// pauseMillis is how long what is left over waits for its next step.
	pauseMillis int64
}

const (
	stepBudget = 4_000_000

	costOfByte    = 1
	costOfMessage = 250
	costOfTarget  = 50   // one more queue for a message
	costOfQueue   = 2500 // one more queue in a commit
	costOfAnswer  = 50
	costOfReturn  = 300 // an answer that is not an ack
	costOfDeath   = 1000
	costOfChange  = 10_000
)

func (b *budget) spend(cost int) { b.left -= cost }
func (b *budget) spent() bool    { return b.left <= 0 }

// yieldsToSync ends the step if the log is behind. Moving messages is faster than any disk, and
// would put everyone's confirms behind all that it writes.
func (b *batch) yieldsToSync() bool {
	if b.broker.store.Behind() {
		b.left, b.pauseMillis = 0, 1
	}
	return b.pauseMillis > 0
}

// step runs work that is no client's.
func (b *Broker) step(work func(*batch) error) error { return b.run(nil, new(int), work) }

// run is one step. A panic in it is returned as an error, and what it had gathered is dropped.
func (b *Broker) run(client *Client, slotHint *int, work func(*batch) error) (err error) {
	w := b.batches.take(b, slotHint)
	w.client, w.now, w.budget = client, b.clock.now(), budget{left: stepBudget}
	// A failing disk shows as a fault on a mapping, which must not end the process.
	faultsPanicked := debug.SetPanicOnFault(true)
	finished := false
	defer func() {
		debug.SetPanicOnFault(faultsPanicked)
		if !finished {
			err = b.reportPanic(recover())
			w.abandon()
		}
		w.giveBack(finished)
	}()
	err = work(w)
	w.finish()
	finished = true
	return err
}

func (b *Broker) reportPanic(value any) *refusal.Error {
	if b.store.Faulted(value) {
		return refusal.New(refusal.Internal, "the broker's disk could not be read")
	}
	b.logger.Error("a step was abandoned after a panic", "panic", value, "stack", string(debug.Stack()))
	return refusal.New(refusal.Internal, "internal error; see the broker's log")
}

// flush carries out everything gathered so far, and as much of what follows from it as the budget allows.
func (b *batch) flush() {
	b.routing.forget()
	if len(b.answers.list) > 0 {
		b.applyAnswers()
	}
	if len(b.stage.messages) > 0 {
		b.commitPublishes()
	}
	if b.followUp.movesDue() {
		b.runMoves()
	}
	b.wakeClients()
	switch {
	case !b.writer.Pending():
	case !b.answers.mayWait:
		_, _ = b.writer.Commit() // if the log has no room for acks, the next checkpoint records them
	case b.writer.Postpone():
		b.client.waker.Wake() // its next turn writes them, unless another's does first
	}
}

func (b *batch) finish() {
	b.flush()
	if b.counters[Published] > 0 {
		b.broker.sizes.add(&b.sizes)
		b.sizes = MessageSizes{}
	}
	if b.counters != (Counters{}) {
		b.broker.totals.add(&b.counters)
		if b.client != nil {
			b.client.vhost.totals.add(&b.counters)
		}
		b.counters = Counters{}
	}
	b.stage.editor.Reset()
	b.client, b.barrier, b.answers.mayWait, b.stage.lost, b.stage.stepBytes = nil, 0, false, nil, 0
}

// abandon lets go of the locks after a panic. What was staged is neither written nor confirmed. The
// answers that were not applied, and the dead letters, are left to the workers.
func (b *batch) abandon() {
	b.writer.Abort()
	b.stage.unlockWindows()
	for _, c := range b.followUp.wakes {
		c.waker.Wake()
	}
	for _, m := range b.followUp.moves {
		b.broker.workers.schedule(&m.queue.job, b.now+retryMillis)
	}
	if unapplied := b.answers.list[b.answers.applied:]; len(unapplied) > 0 {
		b.broker.workers.finishTasks([]task{func(fresh *batch) bool {
			fresh.answers.list, fresh.answers.move, unapplied = append(fresh.answers.list, unapplied...), true, nil
			return true
		}})
	}
}

// outgoing is the message last read from a queue, and what is added to it on its way to a client.
type outgoing struct {
	message   message.Message
	converted message.Message
	editor    message.Editor
	delivery  Delivery
	// annotator edits a message as it is read, and editor then builds on that.
	annotator message.Editor
}
