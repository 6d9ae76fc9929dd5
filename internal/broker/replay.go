package broker

import (
	"context"
	"unique"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
)

// ReplaySpec says which messages of a queue are to be moved, and where.
type ReplaySpec struct {
	Filter
	// Limit is the most to move. 0 means all.
	Limit int
	// Destination is a queue. If it is "", each goes to the queue that it last died in.
	Destination string
	// DryRun only counts the messages that match.
	DryRun bool
}

// ReplayProgress counts a replay's messages so far.
type ReplayProgress struct {
	Matched, Moved, Stayed int
	// Reasons counts those that stayed by why they did.
	Reasons        map[string]int
	Scanned, Total int
}

// Why a message that matched was not moved.
const (
	StayedNeverDied = "never_died"
	StayedNoQueue   = "no_such_queue"
	StayedSameQueue = "died_here"
	StayedForbidden = "not_permitted"
	StayedFull      = "queue_full"
	StayedUnwritten = "not_written"
)

type replay struct {
	*Inspector
	source   *Queue
	spec     ReplaySpec
	chosen   []store.Ref
	progress ReplayProgress
	barrier  Position

	// These are of the present step.
	held  *outbox // the source's, if it has stuck dead letters
	taken []takenMessage
}

type takenMessage struct {
	message.Message
	ref    store.Ref
	stuck  bool   // it is a dead letter that had not left the source yet
	stayed string // why, if it does
}

// Replay moves a queue's ready messages and stuck dead letters, in order, each in one atomic step. None pushes
// another out of a full queue. It goes a little at a time, so that the queues keep flowing, and calls report
// after each. If ctx ends it stops early. What it has moved is on disk when it returns.
func (in *Inspector) Replay(ctx context.Context, queue string, spec ReplaySpec, report func(ReplayProgress)) (_ ReplayProgress, err error) {
	r := replay{Inspector: in, spec: spec, progress: ReplayProgress{Reasons: map[string]int{}}}
	if r.source, err = in.open(queue); err != nil {
		return r.progress, err
	}
	if err := r.checkSpec(); err != nil {
		return r.progress, err
	}
	if !spec.DryRun {
		defer func() {
			in.note(audit.MessagesReplayed, queue, r.progress.Moved, "destination", spec.Destination, "stayed", r.progress.Stayed)
		}()
	}
	r.progress.Total = r.source.Backlog().Live
	c := r.source.newCursor()
	moveSome := func(b *batch, room int) error {
		if reason := in.broker.Blocked(); reason != "" && !spec.DryRun {
			return refusal.New(refusal.Exhausted, "the broker is %s; %d messages were moved", reason, r.progress.Moved)
		}
		c.load(b)
		return r.source.holdStuck(func(held *outbox) error {
			r.held = held
			defer r.settle(b) // also after a panic
			r.progress.Scanned += c.stepLoaded(b, room, func(ref store.Ref) bool { return r.take(b, ref) })
			return r.move(b)
		})
	}
	for err == nil && !c.done() && r.wantsMore() && ctx.Err() == nil {
		err = in.walk(ctx, c, moveSome, func() { report(r.progress) })
	}
	if err != nil {
		return r.progress, err
	}
	return r.progress, in.broker.await(r.barrier)
}

func (r *replay) checkSpec() (err error) {
	if err := r.source.checkRemoves("replay"); err != nil {
		return err
	}
	switch name := r.spec.Destination; {
	case name == "":
	case !r.mayWrite(name):
		return r.checkQueue(auth.Write, name)
	case name == r.source.name:
		return refusal.New(refusal.Precondition, "%s cannot be replayed into itself", r.source.label)
	case r.vhost.Queue(name) == nil:
		return notFound(r.vhost.queueResource(name))
	}
	r.chosen, err = r.spec.refs()
	return err
}

// mayWrite is true also for a user who could publish to the queue through the default exchange.
func (r *replay) mayWrite(queue string) bool {
	return r.access().Allows(auth.Write, queue) || r.access().Allows(auth.Write, "amq.default")
}

func (r *replay) wantsMore() bool {
	return r.spec.Limit == 0 || r.progress.Matched-r.progress.Stayed < r.spec.Limit
}

// take holds a message that is to be moved. It runs under the source's lock.
func (r *replay) take(b *batch, ref store.Ref) bool {
	q := r.source
	if !r.wantsMore() {
		return false
	}
	reason, stuck := r.held.stuckFor(ref)
	if !stuck && !q.stored.IsReady(ref) {
		return true
	}
	m := r.spec.pick(b, q, r.chosen, ref)
	if m == nil {
		return true
	}
	r.progress.Matched++
	if r.spec.DryRun {
		return true
	}
	b.spend(len(m.Properties) * stepBudget / stepBytes) // the cursor counts only bodies
	taken := takenMessage{q.copyToMove(b, ref, m), ref, stuck, StayedUnwritten}
	if stuck {
		b.stage.editor.RecordDeath(&taken.Message, message.Death{Queue: q.name, Reason: reason, At: b.broker.clock.shown(b.now)})
	} else {
		q.stored.Hold(ref)
	}
	r.taken = append(r.taken, taken)
	return true
}

func (r *replay) move(b *batch) error {
	if len(r.taken) == 0 {
		return nil
	}
	st := &b.stage
	defer st.reset()
	var staged []*takenMessage
	for i := range r.taken {
		m := &r.taken[i]
		to, obstacle := r.destination(m)
		if to == nil {
			m.stayed = obstacle
			continue
		}
		st.editor.MarkReplayed(&m.Message)
		properties := message.Properties(&m.Message)
		m.Persistent = m.Persistent || properties.DeliveryMode() == message.PersistentMode
		s := b.stageMessage(&m.Message, properties.Priority(), []*Queue{to})
		s.moved, staged = true, append(staged, m)
		b.stageOrigin(s, removal{r.source, m.ref})
	}
	st.source, st.evictsNothing = unique.Make(Source{From: r.source.label, User: r.access().User().Name}), true
	end, err := b.commit()
	if err != nil {
		return storeError(err)
	}
	r.barrier = max(r.barrier, end)
	for i, m := range staged {
		switch s := &st.messages[i]; {
		case !s.stayed():
			m.stayed = ""
		case s.outcome&Refused != 0:
			m.stayed = StayedFull
		default:
			m.stayed = StayedNoQueue
		}
	}
	return nil
}

// destination returns the queue that a message goes to, or why there is none. One that goes back to
// where it died gets the exchange and routing key that it had there, which its consumers may look at.
func (r *replay) destination(m *takenMessage) (to *Queue, obstacle string) {
	diedIn, name := message.DiedIn(&m.Message), r.spec.Destination
	if name == "" {
		name = diedIn
	}
	switch to = r.vhost.Queue(name); {
	case name == "":
		return nil, StayedNeverDied
	case to == nil:
		return nil, StayedNoQueue
	case to == r.source && !m.stuck:
		return nil, StayedSameQueue
	case !r.mayWrite(name):
		return nil, StayedForbidden
	case name == diedIn:
		message.Revive(&m.Message)
	}
	return to, ""
}

// settle counts the moves and puts back what did not move.
func (r *replay) settle(b *batch) {
	q := r.source
	q.Lock()
	defer q.Unlock()
	for _, m := range r.taken {
		moved := m.stayed == ""
		if moved {
			r.progress.Moved++
		} else {
			r.progress.Stayed++
			r.progress.Reasons[m.stayed]++
		}
		switch {
		case m.stuck && moved:
			r.held.unstick(m.ref)
		case moved:
			q.watch(b, m.ref+1) // it may have been in the middle of a run
		case !m.stuck:
			q.requeue(b, m.ref)
		}
	}
	r.taken = emptied(r.taken)
	q.advance(b)
}
