package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
)

// founder returns the node that is to found the cluster, with all its members, or else what is in the way.
// Every listed node must say that it has no cluster's log, so empty nodes never found one beside a survivor.
func (n *Node) founder() (name string, all members, err error) {
	names := slices.Sorted(maps.Keys(n.options.Listed))
	var absent, brokers []string
	for _, name := range names {
		h := n.greeting(name)
		if name == n.options.Name {
			h = n.hello(forMessages)
		}
		switch {
		case h == nil:
			absent = append(absent, name)
			continue
		case h.Cluster != "":
			if _, isMember := h.Members.named(name); !isMember {
				return "", nil, fmt.Errorf("node %s has been removed from a cluster, and still runs with its copy; stop it, or empty its directory", name)
			}
			self, invited := h.Members.named(n.options.Name)
			if !invited {
				return "", nil, errNotMember
			}
			return "", nil, fmt.Errorf("it is waiting for a leader to send it a copy of the data, at %s", self.Address)
		case !slices.Equal(h.Listed, names):
			return "", nil, fmt.Errorf("node %s lists the nodes %s, and this one %s", name, strings.Join(h.Listed, ", "), strings.Join(names, ", "))
		case h.HoldsBroker:
			brokers = append(brokers, name)
		}
		all = append(all, member{Name: name, Address: n.options.Listed[name], ID: h.ID, Votes: true})
	}
	switch {
	case len(brokers) > 1:
		return "", nil, fmt.Errorf("nodes %s each hold a broker's data, and only one may; the others need empty directories", strings.Join(brokers, " and "))
	case n.claimedBy != "":
		return "", nil, fmt.Errorf("it is a member of the cluster of node %s, and is waiting for a leader to send it a copy of the data", n.claimedBy)
	case len(absent) > 0:
		return "", nil, fmt.Errorf("it has to hear from %s before it founds a cluster", strings.Join(absent, " and "))
	}
	return append(brokers, names...)[0], all, nil
}

var errNotMember = errors.New("it is not a member of the cluster; leveretctl add_node makes it one")

func (n *Node) considerFounding() {
	// The wait is for members that are not listed, which call within maxRedialTicks.
	if name, all, _ := n.founder(); n.age > 2*maxRedialTicks && name == n.options.Name && n.replica != nil && !n.receiving {
		n.founders = all
		n.replica.end(errReopen)
	}
}

// found makes this directory the first copy, if that has been decided. The others get it as a snapshot.
func (n *Node) found() error {
	n.mu.Lock()
	founders := n.founders
	n.founders = nil
	n.holdsBroker = n.holdsBroker || founders != nil // as it will be if this is cut short
	n.mu.Unlock()
	if founders == nil {
		return nil
	}
	end, err := store.Found(n.options.Dir, n.options.Store)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	err = n.update(func(s *state) { s.begin(base{1, max(1, s.Term), end}, founders) })
	n.holdsBroker = false
	n.changeIdentity()
	n.logger.Info("founded a cluster", "cluster", n.state.Cluster, "members", founders.String())
	return err
}

// begin starts a history of its own, which no other cluster's nodes will take for theirs.
func (s *state) begin(b base, all members) {
	s.Cluster, s.Base, s.Term, s.Members, s.MembersIndex = strings.ToLower(rand.Text()[:12]), b, max(s.Term, b.Term), all, b.Index
	s.Damaged, s.Superseded = false, false
}

// CheckSingle refuses to let a directory serve as a single broker's while it shares its log with
// other nodes. One that is alone in its cluster becomes a single broker's again.
func CheckSingle(dir disk.Dir) error {
	s, err := readState(dir, disk.Twin.Read)
	if err != nil || s.Name == "" {
		return err
	}
	if others := s.Members.without(s.Name); len(others) > 0 {
		return fmt.Errorf("%s is the directory of node %s, in a cluster with %s; start it with node, cluster and cluster-secret-file, or see leveret revive --alone",
			dir.Path(""), s.Name, others)
	}
	if s.hasLog() {
		if err := store.Dissolve(dir); err != nil {
			return err
		}
	}
	return stateFile(dir).Remove()
}
