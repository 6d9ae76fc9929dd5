package cluster

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
)

// state is what a node keeps beside its log. docs/storage.md lists the fields.
type state struct {
	Name string `json:"name"`
	ID   uint64 `json:"id"`
	Term uint64 `json:"term"`
	Vote uint64 `json:"vote"`

	// The rest is empty until the node has a log.
	Cluster      string  `json:"cluster"`
	Base         base    `json:"base"`
	Members      members `json:"members"`
	MembersIndex uint64  `json:"members_index"` // of the entry that they are as of
	Installing   string  `json:"installing"`    // the step that a received snapshot has come to

	Damaged         bool     `json:"damaged"`
	DamagedSegments []uint64 `json:"damaged_segments"` // for which this node has ever asked for a new copy
	// Superseded says that a damaged log is kept only until a snapshot comes.
	Superseded bool `json:"superseded"`

	Former  string `json:"former"`  // the cluster from which this node was revived
	Resumed bool   `json:"resumed"` // it has served since
}

// base is the entry with which this copy of the log began.
type base struct {
	Index uint64         `json:"index"`
	Term  uint64         `json:"term"`
	End   store.Position `json:"end"`
}

func (s *state) hasLog() bool { return s.Cluster != "" }

type member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// ID is Raft's, which a node gives up with its data. It is 0 until the leader has met the node.
	ID    uint64 `json:"id"`
	Votes bool   `json:"votes"`
}

type members []member

func (all members) named(name string) (member, bool) {
	i := slices.IndexFunc(all, func(m member) bool { return m.Name == name })
	if i < 0 {
		return member{}, false
	}
	return all[i], true
}

func (all members) has(id uint64) bool {
	return slices.ContainsFunc(all, func(m member) bool { return m.ID == id })
}

func (all members) without(name string) members {
	return slices.DeleteFunc(slices.Clone(all), func(m member) bool { return m.Name == name })
}

func (all members) with(m member) members { return append(all.without(m.Name), m) }

func (all members) confState() *raftpb.ConfState {
	conf := &raftpb.ConfState{AutoLeave: new(false)}
	for _, m := range all {
		if m.Votes {
			conf.Voters = append(conf.Voters, m.ID)
		} else if m.ID != 0 {
			conf.Learners = append(conf.Learners, m.ID)
		}
	}
	return conf
}

// newID is clear of 0 and of the highest numbers, which mean something else to Raft.
func newID() uint64 { return 1 + rand.Uint64N(1<<53) }

func stateFile(dir disk.Dir) disk.Twin { return disk.Twin{Dir: dir, Name: "cluster"} }

func readState(dir disk.Dir, read func(disk.Twin) ([]byte, error)) (s state, err error) {
	data, err := read(stateFile(dir))
	if data != nil && err == nil {
		err = json.Unmarshal(data, &s)
	}
	return s, err
}

// Owner is the node whose directory it is. A single broker's has the zero value.
type Owner struct {
	Name, Cluster string
	Installing    bool // it stopped while a snapshot took its log's place
}

// ReadOwner changes nothing in dir.
func ReadOwner(dir disk.Dir) (Owner, error) {
	s, err := readState(dir, disk.Twin.Read)
	return Owner{s.Name, s.Cluster, s.Installing != ""}, err
}

func (s *state) save(dir disk.Dir) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return stateFile(dir).Save(data)
}

func (n *Node) loadState() (err error) {
	dir, name := n.options.Dir, n.options.Name
	if n.state, err = readState(dir, disk.Twin.Load); err != nil {
		return err
	}
	if n.state.Installing == "" {
		if err := store.DiscardReceived(dir); err != nil {
			return err
		}
	}
	if n.state.hasLog() {
		if n.state.Name != name {
			return fmt.Errorf("%s is the directory of node %s, and this is %s", dir.Path(""), n.state.Name, name)
		}
		return nil
	}
	if n.holdsBroker, err = store.Exists(dir); err != nil || n.state.Name == name {
		return err
	}
	if n.state = (state{Name: name, ID: newID()}); n.holdsBroker {
		return nil // it stays a single broker's until it founds a cluster
	}
	return n.state.save(dir)
}

// update changes the state. After an error the disk may have either, so the caller ends the
// replica, and the next is not opened until the new state has been saved.
func (n *Node) update(change func(*state)) error {
	change(&n.state)
	err := n.state.save(n.options.Dir)
	n.unsaved = err != nil
	return err
}

func (n *Node) saveAgain() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.unsaved {
		return nil
	}
	return n.update(func(*state) {})
}

// renewID makes this node a stranger to Raft, which the leader then adds as a learner. A sound log stays in use.
func (r *replica) renewID(reason string) {
	n := r.node
	n.logger.Warn("this node votes no more until it has been added and has caught up", "reason", reason)
	if err := n.update(func(s *state) { s.ID, s.Superseded = newID(), s.Superseded || n.wantsNewCopy() }); err != nil {
		r.end(err)
	}
	r.end(errReopen)
	n.changeIdentity()
}
