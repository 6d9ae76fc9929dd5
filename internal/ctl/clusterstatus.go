package ctl

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/dustin/go-humanize"
)

type clusterStatus struct{}

func (*clusterStatus) Run(s *session) error {
	c, err := s.cluster()
	if err != nil {
		return err
	}
	report := clusterReport{clusterInfo: c}
	if c.Leader != "" {
		if report.node, err = s.nodeStatus(); err != nil {
			return err
		}
		if err := s.api.Get(s.ctx, "/feature-flags", &report.flags); err != nil {
			return err
		}
	}
	s.inform("Cluster status of node %s ...", c.Node)
	if s.wantsJSON() {
		s.printJSON(report.fields())
	} else {
		report.print(s)
	}
	return nil
}

const notUnderMaintenance = "not under maintenance"

// clusterReport has no node and no flags while there is no leader to ask.
type clusterReport struct {
	clusterInfo
	node  *nodeStatus
	flags []object
}

func namesOfMembers(members []memberInfo) []string {
	names := []string{}
	for _, m := range members {
		names = append(names, m.Name)
	}
	return names
}

func (r clusterReport) fields() object {
	fields := object{
		"disk_nodes": namesOfMembers(r.Nodes), "running_nodes": namesOfMembers(r.running()), "ram_nodes": []string{}, "partitions": object{},
		"leader": r.Leader, "term": r.Term, "elections": r.Elections, "problem": r.Problem, "nodes": r.Nodes,
	}
	n := r.node
	if n == nil {
		return fields
	}
	versions, maintenance, cores := object{}, object{}, object{}
	for _, m := range r.running() {
		versions[m.Name] = object{"rabbitmq_name": n.ProductName, "rabbitmq_version": n.RabbitMQVersion, "leveret_version": m.Version}
		maintenance[m.Name] = notUnderMaintenance
	}
	for _, node := range n.nodes {
		if node.Processors > 0 {
			cores[node.Name] = node.Processors
		}
	}
	maps.Copy(fields, object{
		"cluster_name": n.clusterName, "alarms": n.Alarms, "feature_flags": r.flags,
		"versions": versions, "listeners": object{n.Node: n.Listeners}, "cpu_cores": cores, "maintenance_status": maintenance,
	})
	return fields
}

func (r clusterReport) print(s *session) {
	s.print("Basics\n\n")
	if r.node != nil {
		s.printLinef("Cluster name: %s", r.node.clusterName)
	}
	if r.isSingle() {
		s.printLinef("Total CPU cores available cluster-wide: %d", r.node.nodes[0].Processors)
	} else {
		r.printReplication(s)
	}
	s.printHeading("Disk Nodes")
	for _, m := range r.Nodes {
		s.printLine(m.Name)
	}
	s.printHeading("Running Nodes")
	for _, m := range r.running() {
		s.printLine(m.Name)
	}
	if r.node != nil {
		r.printBroker(s)
	}
}

func (r clusterReport) printReplication(s *session) {
	s.printLinef("Leader: %s", cmp.Or(r.Leader, "(none)"))
	s.printLinef("Term: %d", r.Term)
	if r.Problem != "" {
		s.printLinef("Problem: %s", r.Problem)
	}
	s.printHeading("Nodes")
	for _, m := range r.Nodes {
		s.printLinef("%s at %s: %s", m.Name, m.Address, m.state())
	}
}

func (m memberInfo) state() string {
	switch {
	case m.Leader:
		return "leader"
	case !m.Running && m.Problem != "":
		return "not reached: " + m.Problem
	case !m.Running:
		return "not reached"
	case m.LagBytes == nil:
		return "running"
	}
	state := "follower, catching up"
	if m.InSync {
		state = "follower, in sync"
	} else if !m.Votes {
		state = "catching up, with no vote yet"
	}
	return fmt.Sprintf("%s, %s behind", state, humanize.Bytes(uint64(max(*m.LagBytes, 0))))
}

func (r clusterReport) printBroker(s *session) {
	n := r.node
	s.printHeading("Versions")
	for _, m := range r.running() {
		s.printLinef("%s: RabbitMQ %s as %s %s", m.Name, n.RabbitMQVersion, n.ProductName, m.Version)
	}
	s.printHeading("Maintenance status")
	for _, m := range r.running() {
		s.printLinef("Node: %s, status: %s", m.Name, notUnderMaintenance)
	}
	s.printHeading("Alarms")
	n.printAlarms(s)
	s.printHeading("Network Partitions")
	s.printLine("(none)")
	s.printHeading("Listeners")
	n.printListeners(s)
	s.printHeading("Feature flags")
	for _, flag := range r.flags {
		s.printLinef("Flag: %s, state: %s", flag["name"], flag["state"])
	}
}
