package cluster

import (
	"encoding/json"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// advance does what Raft asks for, on the caller's goroutine, except for syncing the log.
// acknowledged says that an acknowledgement was the cause. The empty appends that only tell of the
// new commit are then left out: they would double the messages, and the next heartbeat tells too.
func (r *replica) advance(acknowledged bool) {
	for r.ended.Err() == nil && r.raft.HasReady() {
		ready := r.raft.Ready()
		// This comes first, because a leader's entries are sent from the log.
		if err := r.write(ready); err != nil {
			r.end(err)
			return
		}
		for _, m := range ready.Messages {
			switch {
			case r.ended.Err() != nil:
			case m.GetTo() == raft.LocalAppendThread:
				r.respond(m.GetResponses())
			case m.GetTo() == raft.LocalApplyThread:
				if err := r.apply(m.GetEntries()); err != nil {
					r.end(err)
				}
				r.deliver(m.GetResponses())
			case m.GetType() == raftpb.MsgApp && len(m.GetEntries()) == 0 && acknowledged:
			default:
				r.send(m)
			}
		}
	}
}

// write stores a vote, a snapshot and entries. Its error ends the replica.
func (r *replica) write(ready raft.Ready) error {
	n := r.node
	if hard := ready.HardState; !raft.IsEmptyHardState(hard) && (hard.GetTerm() != n.state.Term || hard.GetVote() != n.state.Vote) {
		if err := n.update(func(s *state) { s.Term, s.Vote = hard.GetTerm(), hard.GetVote() }); err != nil {
			return err
		}
	}
	if soft := ready.SoftState; soft != nil {
		if r.leadership != nil {
			r.sendVotes(ready) // a successor may need it
			n.logger.Info("this node no longer leads the cluster", "term", n.state.Term)
			return store.ErrDeposed
		}
		if soft.RaftState == raft.StateLeader {
			r.leadership = newLeadership(r.journal.last() + 1)
		}
		n.see(n.nameOf(soft.Lead), false)
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		return r.adopt(ready.Snapshot)
	}
	if len(ready.Entries) > 0 && ready.Entries[0].GetIndex() <= r.journal.last() {
		r.cut = r.journal.at(ready.Entries[0].GetIndex() - 1).end
		return errReopen
	}
	for _, e := range ready.Entries {
		if err := r.append(e); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) sendVotes(ready raft.Ready) {
	for _, m := range ready.Messages {
		for _, response := range m.GetResponses() {
			if response.GetType() == raftpb.MsgVoteResp {
				r.send(response)
			}
		}
	}
}

func (r *replica) append(e *raftpb.Entry) (err error) {
	var seal segment.Seal
	if r.leadership != nil {
		seal.Payload = sealPayload(e)
		seal.End, err = r.store.Log().Seal(seal.Payload)
	} else {
		seal, err = r.store.Log().Extend(e.GetData())
		r.node.noteRoom(!store.IsDiskFull(err))
		e.Data = nil // it is the connection's buffer, and Raft keeps the entry for a while
	}
	if err != nil {
		return err
	}
	return r.journal.add(seal)
}

// respond delivers responses once all that has been written is on disk.
func (r *replica) respond(responses []*raftpb.Message) {
	if r.flushed == r.journal.last() && len(r.unflushed) == 0 {
		r.deliver(responses)
		return
	}
	if r.unflushed = append(r.unflushed, responses...); !r.sealing {
		r.store.Log().AskCommit()
	}
}

func (r *replica) deliver(responses []*raftpb.Message) {
	for _, m := range responses {
		switch {
		case r.ended.Err() != nil:
		case m.GetTo() == r.node.state.ID:
			_ = r.raft.Step(m) // it refuses only what comes from a stranger
		default:
			r.send(m)
		}
	}
}

// apply is given entries that are committed and on this disk. The store finds their records by itself.
func (r *replica) apply(entries []*raftpb.Entry) error {
	for _, e := range entries {
		if change := r.journal.changes[e.GetIndex()]; change != nil {
			if err := r.changeMembers(e.GetIndex(), change); err != nil {
				return err
			}
		}
		r.applied = e.GetIndex()
	}
	r.store.Log().Agree(r.journal.at(r.applied).end)
	r.progressed.Broadcast()
	if r.applied > r.journal.first+maxJournalEntries {
		r.journal.forget(r.applied - maxJournalEntries/8*7)
	}
	if l := r.leadership; l != nil && !l.established && r.applied >= l.firstIndex {
		l.established = true
		close(r.elected)
	}
	if r.leadership == nil && r.node.fullSince.IsZero() {
		r.node.failure = nil
	}
	return nil
}

func (r *replica) changeMembers(index uint64, change *raftpb.ConfChange) error {
	n := r.node
	var next members
	if err := json.Unmarshal(change.GetContext(), &next); err != nil {
		return err
	}
	for _, m := range n.state.Members {
		if n.peers[m.Name] != nil && !next.has(m.ID) && m.ID != 0 {
			n.redial(m.Name) // Raft tells it no more
		}
	}
	removed := n.state.Members.has(n.state.ID) && !next.has(n.state.ID)
	if err := n.update(func(s *state) { s.Members, s.MembersIndex = next, index }); err != nil {
		return err
	}
	r.raft.ApplyConfChange(change)
	n.logger.Info("the cluster's members have changed", "members", next.String())
	if removed {
		r.renewID("it has been removed")
	}
	return nil
}

// commit is the log's group commit. A leader seals what the broker has written, syncs while the
// others do, and waits for a majority. Whatever is written meanwhile makes the next entry.
func (r *replica) commit(flush func() error) error {
	mu := &r.node.mu
	mu.Lock()
	defer mu.Unlock()
	leading := r.leadership != nil
	if leading && r.ended.Err() == nil && r.store.End() > r.journal.at(r.journal.last()).end {
		r.sealing = true
		_ = r.raft.Propose(nil) // it is dropped only in a handover, which has stopped the log
		r.advance(false)
		r.sealing = false
	}
	last, responses := r.journal.last(), len(r.unflushed)

	r.flushTicks = 1
	mu.Unlock()
	err := flush()
	mu.Lock()
	if r.flushTicks = 0; err != nil {
		return err
	}

	r.flushed = last
	r.deliver(r.unflushed[:responses])
	r.unflushed = slices.Delete(r.unflushed, 0, responses)
	r.advance(true)
	for leading && r.applied < last && r.ended.Err() == nil {
		r.progressed.Wait()
	}
	return nil
}
