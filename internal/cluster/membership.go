package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"
)

const maxMembers = 9

// ErrNoSuchNode reports a name that no member has.
var ErrNoSuchNode = errors.New("the cluster has no node")

func errNoSuchNode(name string) error { return fmt.Errorf("%w named %q", ErrNoSuchNode, name) }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,127}$`)

func checkNode(name, address string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is no node's name, which has up to 128 letters, digits and _.@-", name)
	}
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 32); err != nil || host == "" || number == 0 || number > 65535 {
		return fmt.Errorf("the address of node %s must be HOST:PORT, not %q", name, address)
	}
	return nil
}

// ParseList reads entries of the form NAME=HOST:PORT.
func ParseList(entries []string) (map[string]string, error) {
	listed := make(map[string]string)
	var all members
	for _, entry := range entries {
		name, address, found := strings.Cut(entry, "=")
		if !found {
			return nil, fmt.Errorf("expected NAME=HOST:PORT but got %q", entry)
		}
		m := member{Name: strings.TrimSpace(name), Address: strings.TrimSpace(address)}
		if err := all.checkNew(m); err != nil {
			return nil, err
		}
		all, listed[m.Name] = append(all, m), m.Address
	}
	return listed, nil
}

func (all members) checkNew(m member) error {
	for _, other := range all {
		switch {
		case other.Name == m.Name:
			return fmt.Errorf("there is a node named %s already", m.Name)
		case strings.EqualFold(other.Address, m.Address):
			return fmt.Errorf("nodes %s and %s cannot both be at %s", other.Name, m.Name, m.Address)
		}
	}
	if len(all) == maxMembers {
		return fmt.Errorf("a cluster has at most %d nodes", maxMembers)
	}
	return checkNode(m.Name, m.Address)
}

func (all members) String() string {
	var names []string
	for _, m := range all {
		if !m.Votes {
			m.Name += " (no vote yet)"
		}
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// Add makes a node a member. It need not be running, and votes once it has caught up.
func (n *Node) Add(ctx context.Context, name, address string) error {
	invited := member{Name: name, Address: address}
	return n.change(ctx, func(r *replica, all members) (done bool, err error) {
		if m, has := all.named(name); has && n.addressOf(m) == address {
			return true, nil
		}
		if listed, ok := n.options.Listed[name]; ok && listed != address {
			return false, fmt.Errorf("the setting cluster of node %s has %s at %s", n.options.Name, name, listed)
		}
		if err = all.checkNew(invited); err == nil {
			r.propose(raftpb.ConfChangeUpdateNode, 0, all.with(invited))
		}
		return false, err
	})
}

// Remove takes a node out of the cluster. Its directory is left as it is.
func (n *Node) Remove(ctx context.Context, name string) error {
	existed := false
	return n.change(ctx, func(r *replica, all members) (done bool, err error) {
		m, has := all.named(name)
		switch existed = existed || has; {
		case !existed:
			return false, errNoSuchNode(name)
		case !has:
			return true, nil
		case name == n.options.Name:
			return false, fmt.Errorf("node %s leads the cluster; hand the lead over first", name)
		case !n.hearsMajority(all.without(name)):
			return false, fmt.Errorf("without %s, too few of the nodes would be running to make a majority", name)
		}
		r.propose(raftpb.ConfChangeRemoveNode, m.ID, all.without(name))
		return false, nil
	})
}

// change calls step at each tick until the members are as it wants them.
func (n *Node) change(ctx context.Context, step func(*replica, members) (done bool, err error)) error {
	begun := false
	try := func() (bool, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		defer n.publishStatus()
		r, err := n.leading()
		if err != nil && begun {
			return false, fmt.Errorf("the change may yet take effect: %w", err)
		} else if err != nil {
			return false, err
		}
		begun = true
		return step(r, n.state.Members)
	}
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		if !n.sleep(ctx, 1) {
			return context.Cause(ctx)
		}
	}
}

// propose starts a change, unless one is under way. The entry carries all the members that result.
func (r *replica) propose(kind raftpb.ConfChangeType, id uint64, result members) {
	for index := range r.journal.changes {
		if index > r.applied {
			return
		}
	}
	description, _ := json.Marshal(result) // it holds only strings, numbers and flags
	_ = r.raft.ProposeConfChange(&raftpb.ConfChange{Type: kind.Enum(), NodeId: new(id), Context: description})
	r.advance(false)
}

// keepMembers moves a node on towards voting. One that has lost its data answers at its address
// with a new id, so it is removed, added as a learner, and promoted when it has caught up.
func (r *replica) keepMembers() {
	n := r.node
	all := n.state.Members
	for _, m := range all {
		met, old := n.greeting(m.Name), m.ID
		switch {
		case m.Address != n.addressOf(m) && (met != nil || m.Name == n.options.Name): // for nodes that do not list it
			m.Address = n.addressOf(m)
			r.propose(raftpb.ConfChangeUpdateNode, 0, all.with(m))
		case met == nil:
			continue
		case m.ID == 0 && met.Members.has(met.ID) && met.Cluster == n.state.Cluster:
			n.redial(m.Name) // a new hello tells it that it has been removed, and it takes a new id
			continue
		case m.ID == 0:
			m.ID = met.ID
			r.propose(raftpb.ConfChangeAddLearnerNode, m.ID, all.with(m))
		case m.ID != met.ID || m.Votes && n.says(m, flagDamaged) && r.canSpare(m):
			m.ID, m.Votes = 0, false
			r.propose(raftpb.ConfChangeRemoveNode, old, all.with(m))
		case !m.Votes && r.caughtUp(m, r.progress()):
			m.Votes = true
			r.propose(raftpb.ConfChangeAddNode, m.ID, all.with(m))
		default:
			continue
		}
		return
	}
}
