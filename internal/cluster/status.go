package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/raft/v3/tracker"
)

// Status is the cluster as one node sees it. Only a leader knows how far the others are.
type Status struct {
	Cluster string // empty until this node has a copy
	Self    string
	Leader  string // empty if there is none
	Term    uint64
	// Elections is how many leaders this process has seen take over.
	Elections uint64
	// Problem says why clients are refused, if there is no leader.
	Problem string
	Nodes   []NodeStatus // by name
}

// NodeStatus is one member.
type NodeStatus struct {
	Name, Address string
	Version       string // empty unless it is running
	Running       bool
	Leader        bool
	// Votes is false until a new or emptied node has caught up.
	Votes bool
	// InSync is true of a voter that has all that was committed a second ago.
	InSync   bool
	LagBytes int64
	DiskLow  bool
	// Problem says what is wrong with it, if that is known.
	Problem string
}

// Status returns how things stood at the last tick. It never waits.
func (n *Node) Status() Status { return *n.status.Load() }

func (n *Node) publishStatus() {
	s := &Status{Cluster: n.state.Cluster, Self: n.options.Name, Leader: n.view.Load().leader, Term: n.state.Term, Elections: n.elections}
	all := n.state.Members
	if !n.state.hasLog() {
		for name, address := range n.options.Listed {
			all = append(all, member{Name: name, Address: address})
		}
	}
	var progress map[uint64]tracker.Progress
	r := n.replica
	if r != nil && r.leadership != nil {
		progress = r.progress()
	}
	for _, m := range all {
		node := NodeStatus{Name: m.Name, Address: n.addressOf(m), Leader: m.Name == s.Leader, Votes: m.Votes, DiskLow: n.says(m, flagDiskLow)}
		if p := n.peers[m.Name]; m.Name == s.Self {
			node.Running, node.Version = true, n.options.Version
		} else if p != nil && p.greeting != nil {
			// A node that is paused or cut off keeps its connection for a while.
			node.Running, node.Version = progress == nil || !m.Votes || n.hears(m), p.greeting.Version
			if !node.Running {
				node.Problem = p.greeting.Failure
			} else if progress != nil && progress[m.ID].Match < r.journal.first {
				node.Problem = p.snapshotProblem
			}
		} else if p != nil && p.problem != nil {
			node.Problem = p.problem.Error()
		}
		if node.Running && node.Problem == "" && m.Votes && n.says(m, flagDamaged) {
			node.Problem = "its copy of the log is damaged or has filled its disk, and will be replaced when the others can spare it"
		}
		if progress != nil {
			node.InSync, node.LagBytes = node.Running && r.inSync(m, progress), r.lag(progress[m.ID].Match)
		}
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	if s.Leader == "" {
		s.Problem = n.explain(s.Nodes)
	}
	n.status.Store(s)
}

// lag returns how much a node lacks that has the entries up to an index.
func (r *replica) lag(index uint64) int64 {
	log := r.store.Log()
	if index >= r.journal.first {
		return log.Distance(r.journal.at(index).end, log.Synced())
	}
	return r.logBytes()
}

func (r *replica) logBytes() (bytes int64) {
	for _, info := range r.store.Log().Segments() {
		bytes += int64(info.Bytes)
	}
	return bytes
}

// explain says why there is no leader to pass clients to.
func (n *Node) explain(nodes []NodeStatus) string {
	var reached, voters, emptied []string
	for _, node := range nodes {
		if p := n.peers[node.Name]; p != nil && isLasting(p.problem) && !n.halted {
			return fmt.Sprintf("node %s cannot work with %s: %v", n.options.Name, node.Name, p.problem)
		}
		if node.Votes {
			m, _ := n.state.Members.named(node.Name)
			voters = append(voters, node.Name)
			if h := n.greeting(m.Name); h != nil && h.ID != m.ID {
				emptied = append(emptied, node.Name)
			} else if node.Running {
				reached = append(reached, node.Name)
			}
		}
	}
	err := fmt.Errorf("the cluster has no majority; of %s it reaches %s", strings.Join(voters, ", "), cmp.Or(strings.Join(reached, ", "), "none"))
	switch _, isMember := n.state.Members.named(n.options.Name); {
	case n.failure != nil:
		err = n.failure
	case !n.state.hasLog():
		_, _, err = n.founder()
		err = cmp.Or(err, errors.New("the cluster is being founded"))
	case 2*len(emptied) >= len(voters):
		err = fmt.Errorf("the cluster has no majority, as the data of %s is gone; stop this node, and see what leveret revive says", strings.Join(emptied, " and "))
	case !isMember || !n.state.Members.has(n.state.ID) && 2*len(reached) > len(voters):
		err = errNotMember
	case 2*len(reached) > len(voters):
		err = errors.New("no majority has elected a leader")
	}
	return fmt.Sprintf("node %s cannot serve: %v", n.options.Name, err)
}

// logProblem logs why clients are refused, once that has outlasted an election.
func (n *Node) logProblem() {
	problem := n.Status().Problem
	if problem != "" && time.Since(n.view.Load().since) < n.ticks(patienceTicks) {
		return
	}
	if problem != n.loggedProblem && problem != "" {
		n.logger.Warn("clients are refused", "reason", problem)
	}
	n.loggedProblem = problem
}

// isLasting reports whether a problem needs an operator.
func isLasting(problem error) bool {
	_, refused := errors.AsType[refusedError](problem)
	return refused || errors.Is(problem, ErrWrongSecret)
}
