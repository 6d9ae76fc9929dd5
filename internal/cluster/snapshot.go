package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/store"
)

// The steps by which a received snapshot takes the log's place. Each can be repeated after a crash.
const (
	clearing = "clearing"
	renaming = "renaming"
)

// stallTicks is how long either end of a snapshot waits for the other.
const stallTicks = 600

// snapshotFacts is the data of Raft's snapshot. The store's backup follows it on the connection.
type snapshotFacts struct {
	Cluster string         `json:"cluster"`
	End     store.Position `json:"end"`
	Members members        `json:"members"`
}

// describeSnapshot describes the log as far as it is applied, which is where a backup would end.
func (r *replica) describeSnapshot() *raftpb.Snapshot {
	s, last := &r.node.state, r.journal.at(r.applied)
	facts, _ := json.Marshal(snapshotFacts{s.Cluster, last.end, s.Members}) // it holds only strings, numbers and flags
	return &raftpb.Snapshot{
		Data: facts, Metadata: &raftpb.SnapshotMetadata{Index: new(r.applied), Term: new(last.term), ConfState: s.Members.confState()},
	}
}

func (r *replica) sendSnapshot(p *peer, m *raftpb.Message) {
	n := r.node
	m.Snapshot = r.describeSnapshot()
	end := r.journal.at(r.applied).end
	backup, err := r.store.BackupSynced(r.ended)
	r.leadership.snapshots[m.GetTo()] = end
	n.workers.Go(func() {
		if err == nil {
			err = n.streamSnapshot(p, m, backup)
			backup.Close()
		}
		outcome := raft.SnapshotFinish
		if err != nil && r.ended.Err() == nil {
			n.logger.Warn("a snapshot could not be sent, and will be again", "error", err)
			outcome = raft.SnapshotFailure
			n.sleep(r.ended, 2*electionTicks)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if r.ended.Err() == nil {
			r.raft.ReportSnapshot(m.GetTo(), outcome)
			r.advance(false)
		}
	})
}

func (n *Node) streamSnapshot(p *peer, m *raftpb.Message, backup *store.Backup) error {
	if p == nil {
		return errors.New("its node has no address")
	}
	l, err := n.connect(backup.Context(), p.name, p.address, forSnapshot, nil)
	if err != nil {
		return fmt.Errorf("node %s: %w", p.name, err)
	}
	defer l.close()
	defer context.AfterFunc(backup.Context(), func() { _ = l.Close() })()
	n.logger.Info("sending a snapshot", "node", p.name)
	stream := httputil.NewChunkedWriter(patient{l, n.ticks(stallTicks)})
	frame, err := l.beginMessage(0, m)
	if err == nil {
		err = l.end(frame)
	}
	if err == nil {
		err = backup.Send(stream)
	}
	if err == nil {
		err = stream.Close()
	}
	// Raft would send another snapshot to a node that has not yet taken this one.
	var outcome hello
	if _ = l.SetReadDeadline(time.Now().Add(n.ticks(stallTicks))); err == nil {
		err = l.readJSON(&outcome)
	}
	if err == nil && outcome.Refusal != "" {
		err = refusedError(outcome.Refusal)
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", p.name, err)
	}
	return nil
}

// patient is a link that gives up on a read or a write only when that makes no progress.
type patient struct {
	link    *link
	timeout time.Duration
}

func (p patient) Read(data []byte) (int, error) {
	_ = p.link.SetDeadline(time.Now().Add(p.timeout))
	return p.link.Read(data)
}

func (p patient) Write(data []byte) (int, error) {
	_ = p.link.SetDeadline(time.Now().Add(p.timeout))
	return p.link.Write(data)
}

var errBusy = errors.New("it is busy with its directory")

func (n *Node) receiveSnapshot(l *link, answer func(refusal error) bool) {
	n.mu.Lock()
	busy := n.receiving || n.replica == nil
	n.receiving = n.receiving || !busy
	n.mu.Unlock()
	if busy {
		answer(errBusy)
		return
	}
	if answer(nil) {
		if err := n.unpack(l); err != nil {
			n.logger.Warn("a snapshot could not be received", "from", l.theirs.Name, "error", err)
			answer(err)
		} else {
			answer(nil)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.receiving = false
}

func (n *Node) unpack(l *link) error {
	_ = l.SetReadDeadline(time.Now().Add(n.ticks(stallTicks)))
	m, _, err := l.readMessage()
	if err != nil {
		return err
	}
	n.logger.Info("receiving a snapshot", "from", l.theirs.Name)
	var stream io.Reader = patient{l, n.ticks(stallTicks)}
	if _, err := store.Receive(n.options.Dir, httputil.NewChunkedReader(stream)); err != nil {
		return err
	}
	n.mu.Lock()
	if r := n.replica; r == nil || l.ended.Err() != nil || m.GetTo() != n.state.ID {
		err = errBusy
	} else {
		l.keep() // taking the snapshot may change this node's identity, and the sender is yet to hear
		r.step(m)
	}
	taken := n.state.Installing != ""
	n.mu.Unlock()
	if taken {
		return nil
	}
	return errors.Join(err, store.DiscardReceived(n.options.Dir))
}

// adopt commits this node to the snapshot that it has unpacked. Its error ends the replica.
func (r *replica) adopt(snapshot *raftpb.Snapshot) error {
	n := r.node
	var facts snapshotFacts
	if err := json.Unmarshal(snapshot.GetData(), &facts); err != nil {
		return err
	}
	isFirst, at := !n.state.hasLog(), snapshot.GetMetadata()
	err := n.update(func(s *state) {
		s.Cluster, s.Base, s.Installing = facts.Cluster, base{at.GetIndex(), at.GetTerm(), facts.End}, clearing
		s.Members, s.MembersIndex, s.Damaged, s.Superseded = facts.Members, at.GetIndex(), false, false
	})
	if err != nil {
		return err
	}
	if isFirst {
		n.changeIdentity()
	}
	return errReopen
}

// install puts an adopted snapshot in the log's place. No replica is open.
func (n *Node) install() error {
	for {
		n.mu.Lock()
		step := n.state.Installing
		n.mu.Unlock()
		var err error
		switch step {
		case clearing:
			step, err = renaming, store.Clear(n.options.Dir)
		case renaming:
			step, err = "", store.UseReceived(n.options.Dir)
		default:
			return nil
		}
		if err == nil {
			n.mu.Lock()
			err = n.update(func(s *state) { s.Installing = step })
			n.mu.Unlock()
		}
		if err != nil {
			return err
		}
	}
}
