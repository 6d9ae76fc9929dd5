package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"time"

	"github.com/dustin/go-humanize"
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
	bytes := r.logBytes()
	n.workers.Go(func() {
		if err == nil {
			err = n.streamSnapshot(p, m, backup, bytes)
			backup.Close()
		}
		outcome := raft.SnapshotFinish
		if r.ended.Err() == nil && p != nil {
			n.noteSnapshot(p, err)
		}
		if err != nil {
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

func (n *Node) noteSnapshot(p *peer, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		p.snapshotProblem = ""
		return
	}
	if p.snapshotProblem == "" {
		n.logger.Warn("a snapshot could not be sent, and will be again", "node", p.name, "error", err)
	}
	p.snapshotProblem = "it cannot be sent a copy: " + err.Error()
}

func (n *Node) streamSnapshot(p *peer, m *raftpb.Message, backup *store.Backup, bytes int64) error {
	if p == nil {
		return errors.New("its node has no address")
	}
	l, err := n.connect(backup.Context(), p.name, p.address, hello{Purpose: forSnapshot, Bytes: bytes})
	if err != nil {
		return err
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
	return err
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
	superseded := !busy && n.state.Superseded
	n.mu.Unlock()
	if busy {
		answer(errBusy)
		return
	}
	if answer(n.makeRoom(l.theirs.Bytes, superseded)) {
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

// makeRoom refuses a snapshot that would not fit, after giving up a superseded log for it.
func (n *Node) makeRoom(bytes int64, superseded bool) error {
	dir := n.options.Dir
	free, err := dir.FreeBytes()
	switch room := max(0, free-n.options.Store.DiskReserveBytes); {
	case err != nil || room >= bytes:
		return err
	case superseded:
		if err := store.Clear(dir); err != nil {
			return err
		}
		return n.makeRoom(bytes, false)
	default:
		n.mu.Lock()
		defer n.mu.Unlock()
		n.noteRoom(false)
		return fmt.Errorf("it needs %s of disk space, and has %s above its reserve", humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(room)))
	}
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
	if n.noteRoom(true); isFirst {
		n.changeIdentity()
	}
	return cmp.Or(err, errReopen)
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
