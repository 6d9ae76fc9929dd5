package brokertest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Cluster is brokers that share a secret and list each other. On a busy machine the lead can move at any time.
type Cluster struct {
	Nodes []*Node
	t     testing.TB
}

// A Node is a broker of a cluster. Its fields other than Broker's count from the next [Cluster.Configure].
type Node struct {
	*Broker
	Name        string
	ClusterAddr string
	SecretFile  string
	Extra       []string // its arguments beside the cluster's settings
}

// NodeState is an entry of GET /api/nodes.
type NodeState struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Leader  bool   `json:"leader"`
	InSync  bool   `json:"in_sync"`
}

// StartCluster runs the nodes n0, n1 and n2, and returns when all are in sync.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := NewCluster(t, args...)
	c.Start()
	c.Leader()
	return c
}

// NewCluster returns three nodes that are stopped.
func NewCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	secretFile := WriteFile(t, rand.Text())
	for range 3 {
		c.NewNode(secretFile, args...)
	}
	return c
}

// NewNode lists one more node, which is stopped. The others list it from their next start.
func (c *Cluster) NewNode(secretFile string, args ...string) *Node {
	c.t.Helper()
	n := &Node{
		Broker: New(c.t, c.t.TempDir()), Name: fmt.Sprint("n", len(c.Nodes)),
		ClusterAddr: ReserveAddress(c.t), SecretFile: secretFile, Extra: slices.Clone(args),
	}
	c.Nodes = append(c.Nodes, n)
	c.Configure()
	return n
}

// Configure sets each node's arguments for its next start.
func (c *Cluster) Configure() {
	var listed []string
	for _, n := range c.Nodes {
		listed = append(listed, n.Name+"="+n.ClusterAddr)
	}
	for _, n := range c.Nodes {
		n.Args = append([]string{"--node", n.Name, "--cluster", strings.Join(listed, ","), "--cluster-secret-file", n.SecretFile}, n.Extra...)
	}
}

// Start starts the nodes that are stopped, and does not wait for a leader.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Restart()
		}
	}
}

// Leader waits until one of the nodes leads and all are in sync, but for those that are stopped or paused.
func (c *Cluster) Leader() *Node {
	c.t.Helper()
	return c.LeaderOf(slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() || n.paused })...)
}

// LeaderOf waits until one of some nodes leads, and they are all in sync and pass requests to it.
func (c *Cluster) LeaderOf(nodes ...*Node) (leader *Node) {
	c.t.Helper()
	Eventually(c.t, "there is a leader, with the others in sync", func() bool {
		if leader = agreedLeader(nodes); leader == nil {
			time.Sleep(20 * time.Millisecond) // a request costs the nodes more than most conditions do
		}
		return leader != nil
	})
	return leader
}

func agreedLeader(nodes []*Node) (leader *Node) {
	for _, asked := range nodes {
		states := asked.States()
		for _, n := range nodes {
			switch state := states[n.Name]; {
			case !state.InSync, state.Leader && leader != nil && leader != n:
				return nil
			case state.Leader:
				leader = n
			}
		}
	}
	return leader
}

// Others returns all the nodes but one.
func (c *Cluster) Others(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == n })
}

// States asks a node for GET /api/nodes, and returns none unless a leader answers.
func (n *Node) States() map[string]NodeState {
	ctx, cancel := context.WithTimeout(n.t.Context(), Patience/10)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.HTTPURL+"/api/nodes", nil)
	Must(n.t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true // a kept connection would end with the leader that it goes to
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var list []NodeState
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&list) != nil {
		return nil
	}
	states := make(map[string]NodeState)
	for _, state := range list {
		states[state.Name] = state
	}
	return states
}

// Wipe removes the directory of a node that is stopped.
func (n *Node) Wipe() {
	n.t.Helper()
	Must(n.t, os.RemoveAll(n.Dir))
}
