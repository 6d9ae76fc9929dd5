package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/tracker"

	"github.com/leveretmq/leveret/internal/store"
)

const (
	// syncTicks is how old the newest entry that a node lacks may be, up to twice over, for it to be in sync.
	syncTicks = 10
	// frozenTicks is how long a leader waits for its own disk before it lets another node lead.
	frozenTicks = 100
	// farewellTicks is how long a handover waits for the broker to stop in order.
	farewellTicks = 5
)

var errFrozen = errors.New("the disk does not answer")

// leadership is what only a leader keeps. Node.mu guards it.
type leadership struct {
	firstIndex  uint64 // of its term
	established bool
	leaving     bool // the log has been stopped for a handover
	ticks       int
	low         string // a node that is short of disk space
	// The commit index, as noted the last two times.
	recent, due uint64
	snapshots   map[uint64]store.Position // where the last that was sent to each node ends
}

func newLeadership(firstIndex uint64) *leadership {
	return &leadership{firstIndex: firstIndex, recent: firstIndex, due: firstIndex, snapshots: make(map[uint64]store.Position)}
}

// lead runs the broker, and returns when the replica has ended and the broker has stopped.
func (r *replica) lead() {
	n := r.node
	started := context.AfterFunc(n.closing, func() { r.finish(errReopen) })
	stop, err := n.options.Lead(r.store)
	if started(); err != nil {
		r.finish(err)
		return
	}
	n.mu.Lock()
	if r.ended.Err() == nil && n.state.Former != "" && !n.state.Resumed {
		if err := n.update(func(s *state) { s.Resumed = true }); err != nil {
			r.end(err)
		}
	}
	if r.ended.Err() == nil {
		n.logger.Info("this node leads the cluster", "term", n.state.Term)
		n.failure = nil
		n.see(n.options.Name, true)
	}
	n.mu.Unlock()

	var successor uint64
	select {
	case <-r.ended.Done():
	case successor = <-r.handOver:
	case <-n.closing.Done():
	}
	n.mu.Lock()
	if r.ended.Err() == nil {
		n.see(n.options.Name, false)
		if successor == 0 {
			m, _ := r.successor("")
			successor = m.ID
		}
	}
	n.mu.Unlock()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop()
	}()
	if successor != 0 {
		r.transfer(successor, stopped)
	}
	<-stopped
	r.finish(errReopen)
}

// transfer hands the lead over once the broker has stopped, or a slow client has had its chance.
func (r *replica) transfer(successor uint64, stopped <-chan struct{}) {
	n, log := r.node, r.store.Log()
	select {
	case <-stopped:
	case <-time.After(n.ticks(farewellTicks)):
		log.AskCommit() // for the last acks
		n.sleep(r.ended, 1)
	}
	n.mu.Lock()
	if r.ended.Err() == nil {
		n.logger.Info("handing over the lead", "to", n.nameOf(successor))
		r.leadership.leaving = true
		r.raft.TransferLeader(successor)
		r.advance(false)
		_ = log.Fail(store.ErrDeposed)
	}
	n.mu.Unlock()
	n.sleep(r.ended, electionTicks)
	r.finish(errReopen)
}

// HandOver has another node lead: the one named, or else the one that is furthest. It returns which, before that has happened.
func (n *Node) HandOver(name string) (successor string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.leading()
	if err != nil || name == n.options.Name {
		return name, err
	}
	m, err := r.successor(name)
	if err != nil {
		return "", err
	}
	select {
	case r.handOver <- m.ID:
		return m.Name, nil
	default:
		return "", errNotLeading
	}
}

var errNotLeading = errors.New("the lead is changing hands; try again")

func (n *Node) leading() (*replica, error) {
	if !n.view.Load().serving {
		return nil, errNotLeading
	}
	return n.replica, nil
}

func (r *replica) successor(name string) (best member, err error) {
	n, progress := r.node, r.progress()
	if _, known := n.state.Members.named(name); name != "" && !known {
		return best, errNoSuchNode(name)
	}
	for _, m := range n.state.Members.without(n.options.Name) {
		if (name == "" || name == m.Name) && r.inSync(m, progress) && !n.says(m, flagDamaged) && progress[m.ID].Match > progress[best.ID].Match {
			best = m
		}
	}
	switch {
	case best.ID != 0:
		return best, nil
	case name != "":
		return best, fmt.Errorf("node %s is not running and in sync", name)
	}
	return best, errors.New("no other node is running and in sync")
}

func (r *replica) progress() map[uint64]tracker.Progress { return r.raft.Status().Progress }

func (r *replica) caughtUp(m member, progress map[uint64]tracker.Progress) bool {
	return r.node.hears(m) && progress[m.ID].Match >= r.leadership.due
}

func (r *replica) inSync(m member, progress map[uint64]tracker.Progress) bool {
	return m.Votes && r.caughtUp(m, progress)
}

// govern is a leader's work at each tick.
func (r *replica) govern() {
	n, l := r.node, r.leadership
	if l.ticks++; l.ticks%syncTicks == 0 {
		l.due, l.recent = l.recent, max(l.recent, r.applied)
	}
	if r.flushTicks > 0 {
		if r.flushTicks++; r.flushTicks > frozenTicks && len(n.state.Members.confState().GetVoters()) > 1 {
			r.end(errFrozen)
			return
		}
	}
	var low string
	for _, m := range n.state.Members {
		if m.Votes && n.hears(m) && n.says(m, flagDiskLow) && m.Name != n.options.Name {
			low = m.Name
		}
	}
	if low != l.low && low != "" {
		n.logger.Warn("the disk alarm is for another node, whose space is low", "node", low)
	}
	l.low = low
	r.store.SetOthersLow(low != "")
	if l.established && !r.yieldIfDamaged() {
		r.keepMembers()
	}
}

// needed returns where each node that can catch up from the log has got to.
func (r *replica) needed() (positions []store.Position) {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	for id, p := range r.progress() {
		switch sent := r.leadership.snapshots[id]; {
		case p.Match >= r.journal.first:
			positions = append(positions, r.journal.at(p.Match).end)
		case sent >= r.journal.at(r.journal.first).end:
			positions = append(positions, sent)
		case p.Match == 0 && sent == 0: // it has not answered in this term
			positions = append(positions, r.journal.at(r.journal.first).end)
		}
	}
	return positions
}
