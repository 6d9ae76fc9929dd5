package cluster

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

const (
	// maxMessageBytes is how much of the log one message takes to a node that is behind, but for one entry.
	maxMessageBytes = 4 << 20
	maxInflight     = 16
)

// replica is one opening of the store, with Raft's state machine. Within one the log only grows.
type replica struct {
	node  *Node
	store *store.Store // nil until the node has a log
	ended context.Context
	stop  context.CancelCauseFunc

	elected  chan struct{} // closed when all of the log is committed under this node's lead
	handOver chan uint64

	// Guarded by Node.mu.
	raft       *raft.RawNode
	journal    journal
	applied    uint64            // committed, and on this disk
	flushed    uint64            // on this disk
	unflushed  []*raftpb.Message // responses that wait for that
	sealing    bool              // within commit, which will flush
	flushTicks int               // how long the flush under way has taken, plus 1
	progressed sync.Cond
	leadership *leadership    // nil on a follower
	cut        store.Position // where the next replica's log is to end, if not 0

	// reading is read-locked while entries are copied out of their segments.
	reading       sync.RWMutex
	oldestSegment uint64
}

// open starts the next replica, after any work on the directory that the last one has left for it.
func (n *Node) open(cut store.Position) (r *replica, err error) {
	for _, step := range []func() error{n.saveAgain, n.found, n.install} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r = &replica{node: n, elected: make(chan struct{}), handOver: make(chan uint64, 1)}
	r.progressed.L = &n.mu
	r.ended, r.stop = context.WithCancelCause(context.Background())

	n.mu.Lock()
	var start base
	if !n.state.Superseded {
		start = n.state.Base
	}
	n.mu.Unlock()
	var seals []segment.Seal
	if start.Index != 0 {
		options := n.options.Store
		options.Replica = &store.Replica{
			Replica: segment.Replica{Base: start.End, Cut: cut, Commit: r.commit}, Needed: r.needed, Forget: r.forget, Damaged: r.damaged,
		}
		if r.store, err = store.Open(n.options.Dir, options); err != nil {
			return nil, withRemedy(err)
		}
		seals = r.store.Log().TakeSeals()
	}
	if r.journal, err = newJournal(start, seals); err == nil {
		err = r.startRaft()
	}
	if err != nil {
		r.close()
		return nil, withRemedy(err)
	}
	return r, nil
}

func (r *replica) startRaft() (err error) {
	n := r.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if r.store != nil {
		log := r.store.Log()
		r.applied = max(r.journal.reaching(log.Synced()), n.state.MembersIndex)
		if r.journal.at(r.journal.first).end > log.Synced() || r.applied > r.journal.last() {
			return errJournalDamaged
		}
		log.Agree(r.journal.at(r.applied).end)
	}
	if n.halted || n.unsaved {
		return errReopen
	}
	r.flushed = r.journal.last() // recovery has synced all that it found
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: n.state.ID, Storage: storage{r}, Applied: r.applied, ElectionTick: electionTicks, HeartbeatTick: 1,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight,
		AsyncStorageWrites: true, PreVote: true, CheckQuorum: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		Logger: &raft.DefaultLogger{Logger: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug)},
	})
	if err != nil {
		return err
	}
	n.replica = r
	if voters := n.state.Members.confState().GetVoters(); len(voters) == 1 && voters[0] == n.state.ID && (n.state.Former == "" || len(n.state.Members) == 1) {
		_ = r.raft.Campaign() // there is nobody to wait for, nor a former cluster to hear from
		r.advance(false)
	}
	return nil
}

// live follows, and leads if elected, until the replica ends. It returns why.
func (r *replica) live() error {
	defer r.close()
	for ticks := time.Tick(r.node.options.Tick); r.ended.Err() == nil; {
		select {
		case <-r.ended.Done():
		case <-r.node.closing.Done():
			r.finish(errReopen)
		case <-r.elected:
			r.lead()
		case <-ticks:
			if r.store != nil {
				if err := r.store.Follow(); err != nil {
					r.finish(err)
				}
			}
		}
	}
	return context.Cause(r.ended)
}

// finish is end for a caller that does not hold the lock.
func (r *replica) finish(cause error) {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	r.end(cause)
}

// end takes the replica out of Raft, and fails whatever waits for a commit. Only the first cause counts.
func (r *replica) end(cause error) {
	n := r.node
	if r.stop(cause); n.replica != r {
		return
	}
	n.replica = nil
	n.see("", false)
	r.progressed.Broadcast()
	if r.store != nil {
		_ = r.store.Log().Fail(store.ErrDeposed)
	}
}

func (r *replica) close() {
	r.finish(errReopen)
	r.stopReadingBefore(math.MaxUint64)
	if r.store != nil {
		if err := r.store.Close(); err != nil {
			r.node.logger.Warn("the store's files could not all be closed", "error", err)
		}
	}
}

func (r *replica) tick() {
	var flags uint32
	if r.node.wantsNewCopy() {
		flags |= flagDamaged
	}
	if r.store != nil && r.leadership == nil && r.store.DiskLow() {
		flags |= flagDiskLow
	}
	if old := r.node.flags.Swap(flags); flags&^old&flagDiskLow != 0 {
		r.node.logger.Warn("this node's disk space is low, so the leader blocks publishers")
	}
	if r.store != nil {
		if err := r.store.Err(); err != nil && (r.leadership == nil || !r.leadership.leaving) {
			r.end(err)
			return
		}
	}
	r.raft.Tick()
	r.advance(false)
	if r.leadership != nil && r.ended.Err() == nil {
		r.govern()
	}
}

// step gives Raft a message from another node.
func (r *replica) step(m *raftpb.Message) {
	if m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > r.journal.last() {
		r.renewID("its directory lacks entries that it had acknowledged")
		return
	}
	_ = r.raft.Step(m) // it refuses only what comes from a stranger
	r.advance(m.GetType() == raftpb.MsgAppResp && !m.GetReject())
}

// forget is told of a segment that is about to be retired.
func (r *replica) forget(number uint64) {
	r.node.mu.Lock()
	r.journal.forget(min(r.applied, r.journal.reaching(segment.Info{Number: number + 1}.Start())))
	r.node.mu.Unlock()
	r.stopReadingBefore(number + 1)
}

func (r *replica) stopReadingBefore(number uint64) {
	r.reading.Lock()
	defer r.reading.Unlock()
	r.oldestSegment = max(r.oldestSegment, number)
}
