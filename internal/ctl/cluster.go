package ctl

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type clusterCommands struct {
	ClusterStatus clusterStatus `cmd:"" name:"cluster_status" help:"Show the nodes, which of them leads, and how far behind the others are."`
	AddNode       addNode       `cmd:"" name:"add_node" help:"Add a node. It votes once it has been started and has caught up."`
	RemoveNode    removeNode    `cmd:"" name:"remove_node" aliases:"forget_cluster_node" help:"Take a node out of the cluster. The leader hands over first."`
	HandOver      handOver      `cmd:"" name:"hand_over" help:"Have another node lead, and wait until it serves."`

	JoinCluster joinCluster `cmd:"" hidden:"" name:"join_cluster" aliases:"change_cluster_node_type,update_cluster_nodes,rename_cluster_node,add_member,delete_member,grow,shrink" passthrough:""`
	ForceBoot   forceBoot   `cmd:"" hidden:"" name:"force_boot" passthrough:""`
	Drain       drain       `cmd:"" hidden:"" name:"drain" aliases:"rebalance,transfer_leadership" passthrough:""`
}

// clusterInfo is the answer to GET /api/cluster.
type clusterInfo struct {
	ID, Node, Leader, Problem string
	Term, Elections           uint64
	Nodes                     []memberInfo
}

type memberInfo struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Version  string `json:"version"`
	Running  bool   `json:"running"`
	Leader   bool   `json:"leader"`
	InSync   bool   `json:"in_sync"`
	Votes    bool   `json:"votes"`
	LagBytes *int64 `json:"lag_bytes,omitempty"` // only a leader knows it
	Problem  string `json:"problem"`
}

func (s *session) cluster() (c clusterInfo, err error) {
	err = s.api.Get(s.ctx, "/cluster", &c)
	return c, err
}

func (c clusterInfo) isSingle() bool { return len(c.Nodes) == 1 && c.Nodes[0].Address == "" }

func (c clusterInfo) member(name string) (memberInfo, bool) {
	if i := slices.IndexFunc(c.Nodes, func(m memberInfo) bool { return m.Name == name }); i >= 0 {
		return c.Nodes[i], true
	}
	return memberInfo{}, false
}

func (c clusterInfo) running() []memberInfo {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(m memberInfo) bool { return !m.Running })
}

type addNode struct {
	Name    string `arg:""`
	Address string `arg:"" help:"The HOST:PORT at which the other nodes reach it."`
}

func (c *addNode) Run(s *session) error {
	s.inform("Adding node %s at %s ...", c.Name, c.Address)
	return s.api.Put(s.ctx, management.Path("nodes", c.Name), object{"address": c.Address})
}

type removeNode struct {
	Name string `arg:""`
}

func (c *removeNode) Run(s *session) error {
	s.inform("Removing node %s from the cluster ...", c.Name)
	before, err := s.cluster()
	if err != nil {
		return err
	}
	if before.Leader == c.Name {
		if _, err := s.handOver(""); err != nil {
			return err
		}
	}
	if err := s.api.Delete(s.ctx, management.Path("nodes", c.Name)); err != nil {
		return err
	}
	if s.wantsJSON() { // the node that was asked may be the one that has left
		s.printJSON(object{"node": before.Node, "result": "ok"})
	}
	return nil
}

type handOver struct {
	Name string `arg:"" optional:"" help:"The node that is to lead (default: the one that is furthest)."`
}

func (c *handOver) Run(s *session) error {
	s.inform("Handing over the lead ...")
	leader, err := s.handOver(c.Name)
	if err != nil {
		return err
	}
	return s.printResult("Node "+leader+" leads the cluster", object{"leader": leader})
}

// handOver returns the new leader once that serves.
func (s *session) handOver(name string) (leader string, err error) {
	before, err := s.cluster()
	if err != nil {
		return "", err
	}
	var chosen struct{ Leader string }
	if err := s.api.Do(s.ctx, http.MethodPost, "/cluster/hand-over", object{"node": name}, &chosen); err != nil || chosen.Leader == before.Leader {
		return chosen.Leader, err
	}
	var after clusterInfo
	err = s.await(60, "node "+chosen.Leader+" has not taken the lead", func() (err error) {
		if after, err = s.cluster(); err != nil {
			return err
		}
		if after.Term == before.Term || after.Leader == "" {
			return failf(exitUnavailable, "%s", cmp.Or(after.Problem, "node "+after.Leader+" still has it"))
		}
		return s.askHealth(inService)
	})
	if err == nil && after.Leader != chosen.Leader && (name != "" || after.Leader == before.Leader) {
		err = failf(exitUnavailable, "node %s was elected in place of %s; try again", after.Leader, chosen.Leader)
	}
	return after.Leader, err
}

// The commands below are RabbitMQ's, for which Leveret has other ways.
type anyArguments struct {
	Arguments []string `arg:"" optional:""`
}

type joinCluster struct{ anyArguments }

func (*joinCluster) Run() error {
	return failf(exitUsage, "every node has every queue, and the nodes change with add_node NAME HOST:PORT and remove_node NAME; "+
		"start a new one with an empty directory and the settings node, cluster and cluster-secret-file")
}

type forceBoot struct{ anyArguments }

func (*forceBoot) Run() error {
	return failf(exitUsage, "nodes start in any order; if a majority is lost for good, see leveret revive --help")
}

type drain struct{ anyArguments }

func (*drain) Run() error {
	return failf(exitUsage, "one node leads all the queues; move the lead with hand_over [NAME], or stop the node, which hands over first")
}
