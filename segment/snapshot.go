package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// maxSnapshots bounds the memory and the processor time that snapshots take.
const maxSnapshots = 4

var errSnapshotClosed = errors.New("the snapshot is closed")

// Snapshot is a log as far as it was synced at one moment: what a power cut would have left.
// A segment that is retired meanwhile leaves the log as usual, but keeps its file until the
// snapshot has been read past it, or has ended.
type Snapshot struct {
	log      *Log
	end      Position
	taken    time.Time
	segments []*segment

	ctx      context.Context
	cancel   context.CancelCauseFunc
	patience time.Duration
	stalled  *time.Timer
	released chan struct{} // closed once nothing is held

	mu         sync.RWMutex // read-locked while a mapping is read, and never while the reader is waited for
	passed     int          // how many of segments are no longer held; changed under Log.listMu too
	recycleErr error
}

// Snapshot holds the log as it is now. The snapshot ends early, and gives up its segments, when ctx
// is done, when the log is closed, or when its reader takes nothing for as long as patience.
// A log that has failed still gives what it had synced.
func (l *Log) Snapshot(ctx context.Context, patience time.Duration) (*Snapshot, error) {
	synced := make(channelWaker)
	l.Notify(l.End(), synced)
	select {
	case <-synced:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return l.SnapshotSynced(ctx, patience)
}

// SnapshotSynced is Snapshot without the wait for what is not yet synced.
func (l *Log) SnapshotSynced(ctx context.Context, patience time.Duration) (*Snapshot, error) {
	l.listMu.Lock()
	defer l.listMu.Unlock()
	if l.closed {
		return nil, ErrClosed
	}
	if len(l.snapshots) == maxSnapshots {
		return nil, fmt.Errorf("%d snapshots are being read already; try again when one has ended", maxSnapshots)
	}
	// Whatever allowed a segment to be retired was synced before it left the list.
	sn := &Snapshot{log: l, end: l.Synced(), taken: time.Now(), patience: patience, released: make(chan struct{})}
	sn.segments = l.list()[:len(l.list())-len(l.from(sn.end.Segment()+1))]
	for _, s := range sn.segments {
		s.holds++
	}
	l.snapshots = append(l.snapshots, sn)
	sn.ctx, sn.cancel = context.WithCancelCause(ctx)
	sn.stalled = time.AfterFunc(patience, func() { sn.cancel(fmt.Errorf("its reader took nothing for %v", patience)) })
	context.AfterFunc(sn.ctx, sn.release)
	return sn, nil
}

// Context is done, with the cause, once the snapshot has ended. A write that blocks is for the caller to interrupt.
func (sn *Snapshot) Context() context.Context { return sn.ctx }

// Close ends the snapshot, and returns when its segments have been given up.
func (sn *Snapshot) Close() error {
	sn.cancel(errSnapshotClosed)
	<-sn.released
	return sn.recycleErr
}

func (sn *Snapshot) release() {
	sn.stalled.Stop()
	sn.mu.Lock()
	defer sn.mu.Unlock()
	for sn.passed < len(sn.segments) {
		sn.pass()
	}
	l := sn.log
	l.listMu.Lock()
	defer l.listMu.Unlock()
	l.snapshots = slices.DeleteFunc(l.snapshots, func(other *Snapshot) bool { return other == sn })
	close(sn.released)
}

// pass gives up the oldest segment that is still held. The caller holds mu.
func (sn *Snapshot) pass() {
	l, s := sn.log, sn.segments[sn.passed]
	l.listMu.Lock()
	sn.passed++
	s.holds--
	due := s.retired && s.holds == 0
	l.listMu.Unlock()
	if due {
		sn.recycleErr = errors.Join(sn.recycleErr, l.recycle(s))
		l.heldBytes.Add(-int64(len(s.data)))
	}
}

// advance gives up the segment that has just been sent.
func (sn *Snapshot) advance() error {
	sn.mu.Lock()
	defer sn.mu.Unlock()
	if err := context.Cause(sn.ctx); err != nil {
		return err
	}
	if s := sn.segments[sn.passed]; !sn.log.recent(position(s.number, 0)) {
		s.mapping.Release() // or the process would come to count the whole log as its memory
	}
	sn.pass()
	return nil
}

// HeldBytes returns the disk space of the retired segments that snapshots still need.
func (l *Log) HeldBytes() int64 { return l.heldBytes.Load() }

// FreeHeld ends the snapshots that need a retired segment. It does not wait for the space.
func (l *Log) FreeHeld(cause error) {
	l.listMu.Lock()
	defer l.listMu.Unlock()
	for _, sn := range l.snapshots {
		if slices.ContainsFunc(sn.segments[sn.passed:], func(s *segment) bool { return s.retired }) {
			sn.cancel(cause)
		}
	}
}

// endSnapshots returns when no snapshot can touch a segment. It does not wait for their readers.
func (l *Log) endSnapshots() {
	l.listMu.Lock()
	l.closed = true
	snapshots := slices.Clone(l.snapshots)
	l.listMu.Unlock()
	for _, sn := range snapshots {
		sn.cancel(ErrClosed)
		<-sn.released
	}
}
