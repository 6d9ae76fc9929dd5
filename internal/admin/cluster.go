package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/cluster"
)

// maxChangeTime is how long a request waits for a change of the members, which may still happen afterwards.
const maxChangeTime = 30 * time.Second

var errSingle = conflict("this is a single broker; it becomes a cluster when it is started with node, cluster and cluster-secret-file")

// clusterStatus shows a single broker as a cluster of one.
func (s *Server) clusterStatus() cluster.Status {
	status := cluster.Status{Self: s.node, Leader: s.node, Nodes: []cluster.NodeStatus{{
		Name: s.node, Version: s.options.Version, Running: true, Leader: true, Votes: true, InSync: true,
	}}}
	if s.options.Cluster != nil {
		status = s.options.Cluster.Status()
		status.Nodes = slices.Clone(status.Nodes)
	}
	// The store's alarm is also set while a follower is short of space.
	log := s.broker.Store()
	anotherIsLow := slices.ContainsFunc(status.Nodes, func(n cluster.NodeStatus) bool { return n.DiskLow && n.Name != s.node })
	for i, n := range status.Nodes {
		if n.Name == s.node {
			status.Nodes[i].DiskLow = log.DiskLow() && (!anotherIsLow || log.Stats().FreeBytes < log.Stats().ReserveBytes)
		}
	}
	return status
}

func (s *Server) member(name string) (cluster.NodeStatus, bool) {
	nodes := s.clusterStatus().Nodes
	if i := slices.IndexFunc(nodes, func(n cluster.NodeStatus) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true
	}
	return cluster.NodeStatus{}, false
}

// memberNames lists the nodes that have a copy of the log, and those of them that are running.
func (s *Server) memberNames() (all, online []string) {
	for _, n := range s.clusterStatus().Nodes {
		if !n.Votes {
			continue
		}
		all = append(all, n.Name)
		if n.Running {
			online = append(online, n.Name)
		}
	}
	return all, online
}

// requireLeader refuses a request for what only the node that runs the broker can tell or change.
func (s *Server) requireLeader(name string) error {
	if name == s.node {
		return nil
	}
	if _, ok := s.member(name); !ok {
		return errNotFound
	}
	return conflict(fmt.Sprintf("node %s is a follower, and this can be asked only of the leader, %s", name, s.node))
}

// describeMember leaves out the lag unless the leader is the one that looks.
func describeMember(status cluster.Status, n cluster.NodeStatus) object {
	member := object{
		"name": n.Name, "type": "disc", "running": n.Running, "leader": n.Leader, "in_sync": n.InSync, "votes": n.Votes,
		"address": n.Address, "version": n.Version, "problem": n.Problem, "being_drained": false, "partitions": []string{},
	}
	if n.Running {
		member["disk_free_alarm"] = n.DiskLow
	}
	if status.Leader == status.Self {
		member["lag_bytes"] = n.LagBytes
	}
	return member
}

func describeMembers(status cluster.Status) []object {
	members := []object{}
	for _, n := range status.Nodes {
		members = append(members, describeMember(status, n))
	}
	return members
}

func describeCluster(status cluster.Status, entrance string) object {
	return object{
		"id": status.Cluster, "node": entrance, "leader": status.Leader, "term": status.Term, "elections": status.Elections,
		"problem": status.Problem, "nodes": describeMembers(status),
	}
}

func (s *Server) getCluster(r *request) error {
	return r.reply(describeCluster(s.clusterStatus(), s.entrance(r).Node))
}

// changeCluster gives the error of a change its status.
func (s *Server) changeCluster(r *request, change func(context.Context, *cluster.Node) error) error {
	node := s.options.Cluster
	if node == nil {
		return errSingle
	}
	ctx, cancel := context.WithTimeout(r.Context(), maxChangeTime)
	defer cancel()
	switch err := change(ctx, node); {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrNoSuchNode):
		return &failure{http.StatusNotFound, "not_found", err.Error()}
	case ctx.Err() != nil:
		return unavailable("a majority has not agreed to the change yet; see whether it has been made, and try again")
	case !node.Leads():
		return unavailable(err.Error())
	default:
		return conflict(err.Error())
	}
}

func (s *Server) addNode(r *request) error {
	var body struct{ Address string }
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	name := r.names["name"]
	if listed, err := cluster.ParseList([]string{name + "=" + body.Address}); err != nil {
		return err
	} else if listed[name] != body.Address {
		return fmt.Errorf("expected a node's name and HOST:PORT but got %q and %q", name, body.Address)
	}
	_, existed := s.member(name)
	err := s.changeCluster(r, func(ctx context.Context, node *cluster.Node) error { return node.Add(ctx, name, body.Address) })
	if err == nil && !existed {
		s.broker.Audit().Record(r.event(audit.NodeAdded, name), "address", body.Address)
	}
	return r.changed(!existed, err)
}

func (s *Server) removeNode(r *request) error {
	name := r.names["name"]
	err := s.changeCluster(r, func(ctx context.Context, node *cluster.Node) error { return node.Remove(ctx, name) })
	if err == nil {
		s.broker.Audit().Record(r.event(audit.NodeRemoved, name))
	}
	return r.done(err)
}

// handOver answers before the lead has moved, because this server then stops.
func (s *Server) handOver(r *request) error {
	var body struct{ Node string }
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	var successor string
	err := s.changeCluster(r, func(_ context.Context, node *cluster.Node) (err error) {
		successor, err = node.HandOver(body.Node)
		return err
	})
	if err != nil {
		return err
	}
	if successor == s.node {
		return r.send(http.StatusOK, object{"leader": successor})
	}
	s.broker.Audit().Record(r.event(audit.LeadHandedOver, successor), "from", s.node)
	r.response.Header().Set("Connection", "close")
	return r.send(http.StatusAccepted, object{"leader": successor})
}

// lagProblem says so if the node that was asked could not take the leader's place.
func (s *Server) lagProblem(r *request) string {
	name := s.entrance(r).Node
	if n, _ := s.member(name); name != s.node && !n.InSync {
		return "node " + name + " is not in sync with the leader"
	}
	return ""
}

// checkInSync is for a rolling restart to wait on. It leaves out the storage, whose faults would take every node out of service.
func (s *Server) checkInSync(r *request) error {
	problem := s.lagProblem(r)
	return r.health(problem == "", problem, object{})
}

func (s *Server) checkReady(r *request) error {
	if problem := s.lagProblem(r); problem != "" {
		return r.health(false, problem, object{})
	}
	return s.checkService(r)
}

// checkQuorum fails if there would be no majority without the node that was asked.
func (s *Server) checkQuorum(r *request) error {
	name := s.entrance(r).Node
	voters, online := s.memberNames()
	if len(s.clusterStatus().Nodes) == 1 || !slices.Contains(online, name) || 2*(len(online)-1) > len(voters) {
		return s.checkService(r)
	}
	return r.health(false, "the cluster would lose its majority if node "+name+" were shut down", object{"members": voters, "online": online})
}

// checkSize fails until every node that has been listed or added has joined.
func (s *Server) checkSize(r *request) error {
	voters, online := s.memberNames()
	target := len(s.clusterStatus().Nodes)
	if len(voters) >= target {
		return s.checkService(r)
	}
	reason := fmt.Sprintf("target cluster size not reached: %d of %d nodes have joined", len(voters), target)
	return r.health(false, reason, object{"online": len(online), "target": target})
}
