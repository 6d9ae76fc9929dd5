package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// Recovery says what Open found.
type Recovery struct {
	// Clean is true if the store had been closed, and not used since.
	Clean bool
	// Rebuilt is true if the index could not be trusted and the whole log was read.
	Rebuilt bool
	// Damaged is true if synced data was lost. Each case has been logged.
	Damaged bool
	// ReplayedRecords is how many records were read.
	ReplayedRecords int
}

// Recovery returns what Open found.
func (s *Store) Recovery() Recovery { return s.recovery }

// recover loads the last checkpoint, which for a replica is its own, and replays the log from where that began.
func (s *Store) recover(rebuild bool, own []byte) (err error) {
	var c checkpoint
	if !rebuild {
		if c, err = s.lastCheckpoint(own); err != nil {
			return err
		}
		err = s.restoreFromIndex(c)
		if rebuild = errors.Is(err, index.ErrStale); rebuild {
			s.logger.Warn("the index is missing or damaged; rebuilding it from the log", "file", s.dir.Path(indexFileName))
		}
	}
	replayFrom := c.from
	if rebuild {
		replayFrom = 0
		c, err = s.restoreWithoutIndex()
	}
	if err != nil {
		return fmt.Errorf("loading the checkpoint: %w", err)
	}
	s.nextQueueID = max(s.nextQueueID, c.nextQueueID)
	s.recovery = Recovery{Clean: c.clean, Rebuilt: rebuild}

	f := &follower{replay: replay{store: s, from: c.from}, saveWanted: rebuild}
	if s.options.Replica != nil {
		s.follower = f
	}
	if segments := s.log.Segments(); c.from == 0 && len(segments) > 0 {
		f.incomplete = segments[0].Number > 1
	}
	if err := s.log.Recover(replayFrom, c.from, segment.Visitor{Record: f.record, Damage: f.damage}); err != nil {
		return err
	}
	if f.applied = s.log.Synced(); s.follower == nil {
		s.finishRecovery(f.bytes)
	}
	return nil
}

func (s *Store) finishRecovery(replayedBytes int64) {
	for _, q := range s.queues {
		s.finishQueue(q)
	}
	s.definitions = s.Claim(definitionsQueueID)
	l := s.definitions.grow(0)
	l.issued = max(l.issued, 1)
	s.maintenance.checkpointedAt = s.log.Written() - replayedBytes
}

// followReplay has recovery tell progress of each segment that it comes to, and stop there if ctx is done.
func (s *Store) followReplay(ctx context.Context, progress func(done, total int64)) {
	var current uint64
	s.onReplay = func(at Position) error {
		if at.Segment() == current {
			return nil
		}
		current = at.Segment()
		var done, total int64
		for _, info := range s.log.Segments() {
			if total += int64(info.Bytes); info.Number < current {
				done = total
			}
		}
		progress(done, total)
		return context.Cause(ctx)
	}
}

func (s *Store) lastCheckpoint(own []byte) (checkpoint, error) {
	if own != nil {
		return parseCheckpoint(own)
	}
	for record := range s.log.Marked() {
		if record[0] != kindKept {
			return parseCheckpoint(record)
		}
	}
	return checkpoint{}, nil
}

func (s *Store) resetQueues() error {
	s.queues = make(map[uint64]*Queue)
	return s.pages.Reset()
}

func (s *Store) restoreFromIndex(c checkpoint) error {
	if err := s.resetQueues(); err != nil {
		return err
	}
	log := s.log.NewReader()
	valid := func(e index.Entry) bool { return log.Holds(Position(e.Position())) }
	return s.restore(c, func(l *lane, snapshot []byte) ([]byte, error) { return l.Restore(snapshot, valid) })
}

func (s *Store) restoreWithoutIndex() (checkpoint, error) {
	c, err := s.lastCheckpoint(nil)
	if err == nil && s.savesOwn {
		err = s.saveOwnCheckpoint(nil) // half-rebuilt pages might pass its checks, and name segments that are to go
	}
	if err == nil {
		err = s.resetQueues()
	}
	if err != nil {
		return c, err
	}
	return c, s.restore(c, func(l *lane, snapshot []byte) ([]byte, error) { return l.Rebuild(snapshot) })
}

func (s *Store) finishQueue(q *Queue) {
	if s.recovery.Rebuilt {
		if lost := q.settleIf(func(e index.Entry) bool { return e.Position() == 0 }); lost > 0 {
			s.recovery.Damaged = true
			s.damage.count.Add(1)
			s.logger.Error("messages that the checkpoint lists are not in the log", "queue_id", q.id, "messages", lost)
		}
	}
	for i := range q.lanes {
		l := &q.lanes[i]
		l.issued = l.Next()
		if !s.recovery.Clean {
			l.taken, l.crashed = l.Next(), l.Next() // deliveries are not logged, so any message may have had one
		}
	}
	q.forgetSettledRetries()
}

// replay applies records to the queues.
type replay struct {
	store *Store
	// from is where the checkpoint began. Earlier records only say where its messages are.
	from Position
	// incomplete is true when records after from are missing. A message that is not live may then
	// be one whose first record is lost, and it is safer to deliver it twice than never.
	incomplete bool

	walker messageWalker
	last   *Queue
	at     Position
	bytes  int64
}

func (r *replay) queue(id uint64) *Queue {
	if r.last == nil || r.last.id != id {
		r.last = r.store.queue(id)
		r.last.seenAt = cmp.Or(r.last.seenAt, r.at)
	}
	return r.last
}

func (r *replay) record(at Position, record []byte) error {
	r.store.recovery.ReplayedRecords++
	r.at, r.bytes = at, r.bytes+int64(len(record))
	if r.store.onReplay != nil {
		if err := r.store.onReplay(at); err != nil {
			return err
		}
	}
	current := at >= r.from
	if current && record[0] != kindCheckpoint {
		r.store.recovery.Clean = false
	}
	var err error
	switch record[0] {
	case kindMessage, kindPacked:
		err = r.walker.walk(record, func(m *Message, places []place, shareBytes int) error {
			return r.place(places, newEntry(at, m, packedFlag(record), shareBytes), current)
		})
	case kindSettled, kindDelivered:
		if current {
			err = r.notes(record)
		}
	case kindCheckpoint:
		if f := r.store.follower; f != nil && current {
			err = f.align(record)
		}
	case kindKept:
		if f := r.store.follower; f != nil && current {
			err = f.noteKept(record)
		}
	case kindStarted:
	default:
		err = fmt.Errorf("unknown record kind %d", record[0])
	}
	if err != nil {
		return fmt.Errorf("replaying %s at offset %d: %w", r.store.log.Path(at), at.Offset(), err)
	}
	return nil
}

// place adds a message to its queues or, where it is already there, says where it now is.
func (r *replay) place(places []place, e index.Entry, current bool) error {
	for _, p := range places {
		l, seq := r.queue(p.queueID).grow(p.ref.priority()), p.ref.seq()
		known := seq < l.Next() && (l.Replace(seq, e) || !r.incomplete)
		if known || !current {
			continue
		}
		if err := r.store.pages.Reserve(1); err != nil {
			return err
		}
		l.Put(seq, e)
		r.store.pages.Unreserve(1)
	}
	return nil
}

// notes applies a kindSettled or kindDelivered record.
func (r *replay) notes(record []byte) error {
	d := decoder{data: record, at: 1}
	for d.more() {
		p, n, due := d.place(), d.number(), uint64(0)
		if record[0] == kindDelivered {
			due = d.number()
		}
		if d.failed {
			break
		}
		if q := r.queue(p.queueID); record[0] == kindSettled {
			q.grow(p.ref.priority()).SettleRange(p.ref.seq(), n)
		} else if _, live := q.Entry(p.ref); live && n >= q.retries.get(p.ref).count() {
			q.retries.set(p.ref, newRetry(n, int64(due)))
		}
	}
	return d.err()
}

func (r *replay) damage(d segment.Damage) {
	r.incomplete = r.incomplete || len(d.Bytes) == 0
	r.store.recovery.Damaged = true
	r.store.reportDamage(r.store.log, d, describeDamage(d.Bytes))
}
