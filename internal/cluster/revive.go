package cluster

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// Survivor is a stopped node's directory, which can be made to go on without the others.
type Survivor struct {
	Name   string
	Others []string
	// LastEntry is the index of the newest entry that it has. Of two survivors, the one with the
	// higher LastTerm has more, or else the one with the higher LastEntry.
	LastEntry, LastTerm uint64

	dir   disk.Dir
	state state
	end   store.Position
}

// OpenSurvivor recovers a directory as a start would. The caller holds its lock.
func OpenSurvivor(dir disk.Dir, options store.Options) (*Survivor, error) {
	s, err := readState(dir, disk.Twin.Load)
	if err != nil {
		return nil, err
	}
	if !s.hasLog() {
		return nil, fmt.Errorf("%s holds no copy of a cluster's data", dir.Path(""))
	}
	n := &Node{options: Options{Dir: dir}, state: s}
	if err := n.install(); err != nil {
		return nil, err
	}
	options.Replica = &store.Replica{Replica: segment.Replica{Base: s.Base.End, Commit: func(flush func() error) error { return flush() }}}
	options.Replica.Damaged = func(store.Position) bool { return false }
	replica, err := store.Open(dir, options)
	if err != nil {
		return nil, err
	}
	j, err := newJournal(s.Base, replica.Log().TakeSeals())
	if err = errors.Join(err, replica.Close()); err != nil {
		return nil, err
	}
	last := j.at(j.last())
	survivor := &Survivor{Name: s.Name, LastEntry: j.last(), LastTerm: last.term, dir: dir, state: n.state, end: last.end}
	for _, m := range s.Members.without(s.Name) {
		survivor.Others = append(survivor.Others, m.Name)
	}
	return survivor, nil
}

// Revive makes the survivor the only voter of a new cluster, with all of its log. The others stay
// invited, and join with empty directories. With alone they are forgotten.
func (v *Survivor) Revive(alone bool) error {
	self, _ := v.state.Members.named(v.Name)
	all := members{{Name: v.Name, Address: self.Address, ID: v.state.ID, Votes: true}}
	for _, m := range v.state.Members.without(v.Name) {
		if !alone {
			all = append(all, member{Name: m.Name, Address: m.Address})
		}
	}
	v.state.Former, v.state.Resumed = v.state.Cluster, false
	v.state.begin(base{v.LastEntry, v.LastTerm, v.end}, all)
	return v.state.save(v.dir)
}

// checkRival keeps a revived node and what is left of its former cluster from both serving. The
// one that served first goes on.
func (n *Node) checkRival(theirs *hello) {
	switch s := &n.state; {
	case !s.hasLog():
	case theirs.Cluster == s.Former && s.Former != "" && !s.Resumed && theirs.Leader != "":
		n.halt(fmt.Errorf("it was revived, but its former cluster has a majority, led by %s; stop this node, and start it with an empty directory", theirs.Leader))
	case theirs.Former == s.Cluster && theirs.Resumed:
		n.halt(fmt.Errorf("node %s was revived and has served without it; stop this node and start it with an empty directory, or else stop %[1]s and restart this one", theirs.Name))
	}
}
