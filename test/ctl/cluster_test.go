package ctl_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

func at(t *testing.T, n *brokertest.Node) ctltest.Ctl { return ctltest.Local(t, n.Broker) }

// ask sends "METHOD /path" to a node as guest, and returns the status, a space and the answer.
func ask(t *testing.T, n *brokertest.Node, route, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, n.HTTPURL+path, strings.NewReader(body))
	must(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func TestFollowerSpeaksOnlyOfItself(t *testing.T) {
	c := brokertest.StartCluster(t)
	leader := c.Leader()
	follower := c.Others(leader)[0]
	ctl := at(t, follower)

	status := ctl.Run("status")
	contains(t, status, "Node name: "+follower.Name, "Follows: "+leader.Name, follower.Dir)
	if strings.Contains(status, "Total memory") {
		t.Errorf("a follower shows the leader's memory:\n%s", status)
	}
	contains(t, at(t, leader).Run("status"), "Node name: "+leader.Name, "Total memory used")
	for _, command := range []string{"set_log_level debug", "set_disk_free_limit 1GB", "memory_breakdown"} {
		ctl.Fails(65, "is a follower", strings.Fields(command)...)
	}
	at(t, leader).Run("set_log_level", "info")
	ctl.Fails(64, "is node "+follower.Name, "-n", leader.Name, "ping")
	ctl.Run("-n", follower.Name, "ping")
	port := func(n *brokertest.Node) string { return n.AMQPAddr[strings.LastIndex(n.AMQPAddr, ":")+1:] }
	ctl.Run("check_port_listener", port(follower))
	ctl.Fails(69, "No active listener", "check_port_listener", port(leader))
	ctl.Run("await_online_nodes", "3")
	contains(t, ctl.Run("cluster_status"), "Leader: "+leader.Name, follower.Name+" at "+follower.ClusterAddr+": follower, in sync")

	var nodes []map[string]any
	must(t, json.Unmarshal([]byte(ask(t, follower, "GET /api/nodes", "")[4:]), &nodes))
	for _, n := range nodes {
		if _, shown := n["mem_used"]; shown != (n["name"] == leader.Name) || n["leader"] != shown || n["running"] != true {
			t.Errorf("with %s leading, a node is %v", leader.Name, n)
		}
	}
	contains(t, ask(t, follower, "GET /api/overview?columns=node,leader", ""), `"leader":"`+leader.Name+`","node":"`+follower.Name+`"`)
	ask(t, follower, "PUT /api/queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`)
	contains(t, ask(t, follower, "GET /api/queues/%2F/q", ""), `"leader":"`+leader.Name+`"`, `"members":["n0","n1","n2"]`, `"node":"`+leader.Name+`"`)
}

func TestHandOverAddAndRemove(t *testing.T) {
	c := brokertest.StartCluster(t)
	old := c.Leader()
	next := c.Others(old)[0]
	name := ask(t, old, "GET /api/cluster-name", "")
	contains(t, at(t, old).Run("hand_over", next.Name), "Node "+next.Name+" leads")
	brokertest.Equal(t, ask(t, old, "GET /api/cluster-name", ""), name)
	contains(t, old.AwaitLogs("leader handover", 1), "from="+old.Name)
	c.Leader()

	for _, refusal := range [][3]string{
		{"PUT /api/nodes/n3", `{"address":"nowhere"}`, "400 "},
		{"PUT /api/nodes/a=b", `{"address":"127.0.0.1:1"}`, "400 "},
		{"PUT /api/nodes/n3", `{"host":"127.0.0.1:1"}`, "400 "},
		{"PUT /api/nodes/n3", `{"address":"` + old.ClusterAddr + `"}`, "409 "},
		{"DELETE /api/nodes/n3", "", "404 "},
		{"DELETE /api/nodes/" + next.Name, "", "409 "},
		{"POST /api/cluster/hand-over", `{"node":"n3"}`, "404 "},
	} {
		if got := ask(t, old, refusal[0], refusal[1]); !strings.HasPrefix(got, refusal[2]) {
			t.Errorf("%s %s: got %s, want %s", refusal[0], refusal[1], got, refusal[2])
		}
	}

	const size = "GET /api/health/checks/reached-target-cluster-size"
	added := c.NewNode(old.SecretFile)
	at(t, old).Run("add_node", added.Name, added.ClusterAddr)
	contains(t, ask(t, old, size, ""), "503 ", "3 of 4")
	at(t, old).Fails(65, "not running and in sync", "hand_over", added.Name)
	c.Start()
	leader := c.Leader()
	contains(t, ask(t, added, size, ""), "200 ")

	at(t, leader).Run("forget_cluster_node", leader.Name)
	rest := c.Others(leader)
	successor := c.LeaderOf(rest...)
	brokertest.Equal(t, len(successor.States()), 3)
	contains(t, ask(t, rest[0], "GET /api/events", ""), "node.removed", "leader.elected")
}

func TestClusterThatLosesItsNodes(t *testing.T) {
	c := brokertest.StartCluster(t)
	last := c.Leader()
	others, ctl := c.Others(last), at(t, last)
	ctl.Run("check_if_node_is_quorum_critical")
	others[0].Kill()
	brokertest.Eventually(t, "the node is missed", func() bool { return ctl.Try("check_if_node_is_quorum_critical").Status == 69 })
	at(t, others[1]).Fails(75, "if node "+others[1].Name+" were shut down", "await_online_quorum_plus_one", "-t", "3")

	others[1].Kill()
	brokertest.Eventually(t, "the majority is missed", func() bool { return strings.Contains(ctl.Try("cluster_status").Stdout, "no majority") })
	contains(t, ctl.Run("cluster_status"), "Leader: (none)", others[0].Name+" at "+others[0].ClusterAddr+": not reached")
	contains(t, ctl.Run("ping", "--formatter", "json"), `"node":"`+last.Name+`"`)
	ctl.Fails(69, "no majority", "check_running")
	contains(t, ask(t, last, "GET /api/nodes", ""), "503 ", "no majority")
	contains(t, ask(t, last, "GET /healthz", ""), "503 ")
	contains(t, ask(t, last, "GET /livez", ""), "200 ")
}

func TestSingleBrokerIsAClusterOfOne(t *testing.T) {
	b, ctl := start(t)
	brokertest.Equal(t, b.API("GET", "/api/nodes?columns=running,leader,in_sync", ""), `[{"in_sync":true,"leader":true,"running":true}]`)
	ctl.Fails(65, "single broker", "add_node", "n1", "127.0.0.1:1")
	ctl.Fails(65, "single broker", "hand_over")
	ctl.Fails(64, "add_node NAME HOST:PORT", "join_cluster", "--ram", "rabbit@other")
	ctl.Fails(64, "leveret revive", "force_boot")
}
