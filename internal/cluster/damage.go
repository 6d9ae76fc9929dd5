package cluster

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/store"
)

// A node that finds its log damaged must not lead, or the messages there would be dropped from the good
// copies too. It keeps its vote and tells the leader, which replaces it like an emptied node once the
// others can spare it.

// reluctantTicks is how long a damaged node leaves the lead to the others. After that, some loss beats no service.
const reluctantTicks = 200

// damaged is told of damage in the log. It reports whether the leader's broker is to stop for it.
func (r *replica) damaged(at store.Position) (stop bool) {
	n := r.node
	n.mu.Lock()
	defer n.mu.Unlock()
	// If a new copy has had the same damage, so may all.
	if !slices.Contains(n.state.DamagedSegments, at.Segment()) && len(n.state.Members) > 1 {
		if err := n.update(func(s *state) { s.Damaged, s.DamagedSegments = true, append(s.DamagedSegments, at.Segment()) }); err != nil {
			r.end(err)
			return true
		}
		n.logger.Warn("this node's copy of the log is not sound, so it will get a new one")
	}
	return r.leadership != nil && r.ended.Err() == nil && r.yieldIfDamaged()
}

// yieldIfDamaged has a sound node take the lead, if one can, and reports whether this one is leaving.
func (r *replica) yieldIfDamaged() bool {
	if !r.node.state.Damaged || r.leadership.leaving {
		return r.leadership.leaving
	}
	successor, err := r.successor("")
	if err != nil {
		return false
	}
	r.leadership.leaving = true
	select {
	case r.handOver <- successor.ID:
	default: // it is handing over already
	}
	return true
}

// holdsBack reports whether a message would begin an election that this node had better not win.
func (n *Node) holdsBack(m *raftpb.Message) bool {
	return n.state.Damaged && m.GetType() == raftpb.MsgPreVote && time.Since(n.view.Load().since) < n.ticks(reluctantTicks)
}

// canSpare reports whether two more voters have sound copies, and are in sync.
func (r *replica) canSpare(m member) bool {
	n, progress, sound := r.node, r.progress(), 0
	for _, other := range n.state.Members.without(m.Name) {
		if r.inSync(other, progress) && !n.says(other, flagDamaged) {
			sound++
		}
	}
	return sound >= max(2, len(n.state.Members.confState().GetVoters())/2+1)
}

// wantsNewCopy reports whether this node's log is damaged, or has long been too large for its disk to take more.
func (n *Node) wantsNewCopy() bool {
	return n.state.Damaged || !n.fullSince.IsZero() && time.Since(n.fullSince) > n.ticks(reluctantTicks)
}

// noteRoom is told whether what a leader sent has fitted.
func (n *Node) noteRoom(fitted bool) {
	if fitted {
		n.fullSince = time.Time{}
	} else if n.fullSince.IsZero() {
		n.fullSince = time.Now()
	}
}

// withRemedy is for an error that keeps a replica from opening.
func withRemedy(err error) error {
	if errors.Is(err, errReopen) || store.IsDiskFull(err) {
		return err
	}
	return fmt.Errorf("%w; if the other nodes are sound, start this one with an empty directory", err)
}
