package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/store"
)

// Outcome says what became of a published message. With no bit set, it reached no queue.
type Outcome uint8

const (
	Stored    Outcome = 1 << iota // some queue took it
	Delayed                       // and that is the one of a delayed exchange
	Duplicate                     // some queue had its deduplication key
	Refused                       // some queue was full, or the log could not be written
)

// commitScratch is the buffers of a commit.
type commitScratch struct {
	lockOrder  []int32
	accepted   []store.Target
	acceptedBy []*touch
	arrivals   []arrival
	windows    []*dedupState // those that the commit has locked
	durable    bool          // it holds something that a confirm must wait for
}

// commit writes the stage as one atomic batch, and returns the position that makes it safe, or 0.
func (b *batch) commit() (end Position, err error) {
	st := &b.stage
	b.lockQueues()
	st.durable, st.arrivals = false, st.arrivals[:0]
	bounced, start := len(b.followUp.bounced), int32(0)
	for i := range st.messages {
		s := &st.messages[i]
		b.add(s, st.targets[start:s.targetsEnd])
		if st.allOrNone && s.channel != nil && s.outcome&Refused != 0 {
			err = errRefused
			break
		}
		start = s.targetsEnd
	}
	if err == nil {
		end, err = b.write()
	} else {
		b.writer.Abort()
	}
	end = max(end, b.closeWindows(err == nil))
	if err != nil {
		b.followUp.bounced = b.followUp.bounced[:bounced]
		return 0, err
	}
	for rest := st.arrivals; len(rest) > 0; {
		rest = rest[0].queue.enrolAll(rest)
	}
	clear(st.arrivals)
	if c := b.client; c != nil && c.tracer != nil {
		c.tracer.tracePublishes(st)
	}
	for i := range st.touched {
		st.touched[i].announce(b, end)
	}
	if !st.durable && len(st.removals)+len(st.rejections) == 0 {
		return 0, nil
	}
	return end, nil
}

// lockQueues keeps other writers out of the touched queues. If one has been deleted since the
// messages were routed, they go where they would have gone had that come first.
func (b *batch) lockQueues() {
	const maxReroutes = 2
	st := &b.stage
	for reroutes := 0; (b.lockTouched() || st.mayMissSubscriber()) && reroutes < maxReroutes && len(st.messages) > 0 && st.messages[0].channel != nil; reroutes++ {
		_, _ = b.writer.Commit() // it unlocks them, and logs nothing but acks
		b.reroute()
	}
	// The windows' ids are in the same order as their queues', and above them all.
	for _, i := range st.lockOrder {
		if t := &st.touched[i]; t.settings.dedup != nil {
			b.openWindow(t)
		}
	}
}

func (b *batch) lockTouched() (someDropped bool) {
	st := &b.stage
	st.lockOrder = st.lockOrder[:0]
	for i := range st.touched {
		st.lockOrder = append(st.lockOrder, int32(i))
	}
	slices.SortFunc(st.lockOrder, func(i, j int32) int {
		return cmp.Compare(st.touched[i].queue.stored.ID(), st.touched[j].queue.stored.ID())
	})
	for _, i := range st.lockOrder {
		t := &st.touched[i]
		b.writer.Lock(t.queue.stored)
		t.settings, t.dropped = t.queue.settings.Load(), t.queue.stored.Dropped()
		t.room = t.queue.admission(t.settings, st.evictsNothing)
		someDropped = someDropped || t.dropped
	}
	return someDropped
}

// reroute stages the published messages again, and routes those anew that had a deleted target or may miss a subscriber.
func (b *batch) reroute() {
	st := &b.stage
	messages, targets, touched := slices.Clone(st.messages), slices.Clone(st.targets), slices.Clone(st.touched)
	st.forgetTargets()
	stale := st.mayMissSubscriber()
	if stale {
		st.routedAt = st.retaining.version.Load()
	}
	start := int32(0)
	for _, old := range messages {
		var queues []*Queue
		for _, i := range targets[start:old.targetsEnd] {
			if !touched[i].dropped {
				queues = append(queues, touched[i].queue)
			}
		}
		misses := stale && slices.ContainsFunc(queues, func(q *Queue) bool { return q.traits.keyed })
		if (misses || len(queues) < int(old.targetsEnd-start)) && old.channel != nil && !old.addressed {
			queues = slices.DeleteFunc(queues, func(q *Queue) bool { return !q.traits.keyed }) // routing does not find those
			queues = append(queues, b.routing.routeStored(old.channel.client.vhost.Exchange(string(old.Exchange)), &old.Message, false)...)
		}
		start = old.targetsEnd
		s := b.stageMessage(&old.Message, old.priority, queues)
		old.targetsEnd = s.targetsEnd
		*s = old
	}
	for _, r := range slices.Concat(st.removals, st.rejections) {
		st.touch(r.queue)
	}
}

// add writes a message for those of its targets that take it.
func (b *batch) add(s *staged, targets []int32) {
	st := &b.stage
	st.accepted, st.acceptedBy = st.accepted[:0], st.acceptedBy[:0]
	s.Time = b.now
	if s.needsAll && st.anyRefuses(s, targets) {
		s.outcome |= Refused
		return
	}
	for _, i := range targets {
		switch t := &st.touched[i]; {
		case t.dropped:
		case t.settings.dedup != nil && !s.moved && b.isDuplicate(t, s):
			s.outcome |= Duplicate
			b.counters[Deduplicated]++
		case t.room.settings != nil && !t.room.admit(len(s.Body)):
			s.outcome |= Refused
			if s.origin.queue == nil { // one that has an origin stays there
				b.bounce(s, t.queue, t.settings)
			}
		default:
			b.accept(s, t)
		}
	}
	if s.origin.queue != nil && !s.stayed() {
		st.removals = append(st.removals, s.origin)
	}
	if len(st.accepted) == 0 {
		return
	}
	st.durable = b.writer.Add(&s.Message, st.accepted) || st.durable
	if s.HasTTL || s.outcome&Delayed != 0 || len(st.windows) > 0 {
		b.track(s)
	}
}

func (st *stage) anyRefuses(s *staged, targets []int32) bool {
	return slices.ContainsFunc(targets, func(i int32) bool {
		t := &st.touched[i]
		return !t.dropped && t.room.refuses(len(s.Body))
	})
}

func (b *batch) accept(s *staged, t *touch) {
	st, q := &b.stage, t.queue
	t.added++
	s.outcome |= Stored
	if q.traits.delays {
		s.outcome |= Delayed
	}
	if s.channel != nil {
		b.evictions++
	}
	s.Persistent = s.Persistent || q.traits.persistent
	st.accepted = append(st.accepted, store.Target{Queue: q.stored, Priority: q.lane(s.priority)})
	st.acceptedBy = append(st.acceptedBy, t)
}

// track gives the message just added its deadlines, and puts its key in the deduplication windows.
func (b *batch) track(s *staged) {
	st := &b.stage
	for _, t := range st.acceptedBy {
		ref := b.writer.Added(t.queue.stored)
		if due, has := t.queue.kind.deadline(&s.Message); has {
			st.arrivals = append(st.arrivals, arrival{t.queue, ref, due})
		}
		if t.settings.dedup != nil && !s.moved {
			t.settings.dedup.remember(b, s, ref)
		}
	}
}

// write adds the removals and the marks of the rejections to the batch, and gives it to the log.
func (b *batch) write() (Position, error) {
	st := &b.stage
	for i := range st.touched {
		if t := &st.touched[i]; t.added > 0 {
			t.last = b.writer.Added(t.queue.stored)
		}
	}
	for _, r := range st.removals {
		b.writer.Remove(r.queue.stored, r.ref)
	}
	for _, r := range st.rejections {
		r.locked(func(stored *store.Queue) { b.writer.CountDelivery(stored, r.ref, store.DueNever) })
	}
	end, err := b.writer.Commit()
	if err != nil {
		for _, r := range st.rejections {
			r.locked(func(stored *store.Queue) { stored.ClearDue(r.ref) })
		}
	}
	return end, err
}

func (r removal) locked(edit func(*store.Queue)) {
	r.queue.Lock()
	defer r.queue.Unlock()
	edit(r.queue.stored)
}

// announce tells a queue of its new messages.
func (t *touch) announce(b *batch, end Position) {
	q := t.queue
	q.Lock()
	defer q.Unlock()
	if t.added > 0 {
		q.counters.add(Published, uint64(t.added))
		b.counters[Routed] += uint64(t.added)
		q.activity.notePublisher(b.stage.source, t.added, b.now)
		q.kind.arrived(q, t.last, end)
	}
	q.advance(b)
}
