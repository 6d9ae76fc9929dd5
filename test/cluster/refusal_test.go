package cluster

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/test/brokertest"
)

// files returns the contents of a data directory, but for the lock, which holds a process id.
func files(t testing.TB, dir string) map[string]string {
	contents := make(map[string]string)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == disk.LockFileName {
			return err
		}
		data, err := os.ReadFile(path)
		contents[path] = string(data)
		return err
	}))
	return contents
}

// alone starts a single broker on what a stopped node has.
func alone(t testing.TB, n *node) *brokertest.Broker {
	succeeds(t, program(t, "leveret", "revive", n.Dir, "--accept-loss", "--alone"), "is now alone")
	return brokertest.StartIn(t, n.Dir)
}

// keepOn is keep, with one node sure to have the message: the majority that confirms it has no other choice.
func (t *trial) keepOn(n *node) {
	leader, _ := t.settle()
	spare := slices.DeleteFunc(t.Others(n), func(other *node) bool { return other == leader })[0]
	spare.Pause()
	keep(t, leader.Broker)
	spare.Resume()
	t.settle()
}

func TestANodeWithAnotherSecretIsRefused(t *testing.T) {
	try(t, func(t *trial) {
		leader, n := t.start()
		t.keepOn(n)
		n.Stop()
		n.SecretFile = brokertest.WriteFile(t, "the secret of some other cluster")
		t.Configure()
		n.Restart()
		awaitRefusal(t, n, "its cluster-secret-file holds another secret")
		leader.AwaitLogs("node="+n.Name+" address="+n.ClusterAddr+` reason="its cluster-secret-file holds another secret"`, 1)
		n.Stop()
		expectKept(t, alone(t, n))
	})
}

func TestASecretIsReadAsEditorsSaveIt(t *testing.T) {
	const secret = "0123456789abcdef"
	try(t, func(t *trial) {
		utf16 := "\xff\xfe"
		for _, letter := range secret + "\r\n" {
			utf16 += string(letter) + "\x00"
		}
		for i, saved := range []string{"\ufeff" + secret + "\r\n", "\n\n" + secret + " \n\n", utf16} {
			t.Nodes[i].SecretFile = brokertest.WriteFile(t, saved)
		}
		t.Configure()
		t.start()

		short := t.NewNode(brokertest.WriteFile(t, "\ufeff"+secret[1:]+"\r\n\r\n"))
		fails(t, short.Serve(t.Context()), short.SecretFile, "holds 15 characters")
	})
}

func TestANodeOfAnotherClusterIsRefused(t *testing.T) {
	try(t, func(t *trial) {
		t.start()
		n := t.Nodes[2]
		t.keepOn(n)
		for _, n := range t.Nodes {
			n.Stop()
		}
		// The others, at the same addresses and with the same secret, found a cluster with a new n2.
		first := n.Dir
		for _, n := range t.Nodes {
			n.Dir = t.TempDir()
		}
		t.start()
		n.Stop()
		n.Dir = first
		n.Restart()
		awaitRefusal(t, n, "node n2 belongs to cluster")
		t.Nodes[0].AwaitLogs("node n2 to cluster", 1)
		n.Stop()
		t.settle()
		expectKept(t, alone(t, n))
	})
}

func TestADirectoryWithOtherHistoryIsRefused(t *testing.T) {
	try(t, func(t *trial) {
		single := brokertest.Start(t)
		keep(t, single)
		single.Stop()
		before := files(t, single.Dir)
		leader, n := t.start()
		n.Stop()
		n.Dir = single.Dir
		n.Restart()
		reason := "the directory of node " + n.Name + " holds a single broker's data"
		awaitRefusal(t, n, reason)
		leader.AwaitLogs(reason, 1)
		n.Stop()
		equal(t, files(t, single.Dir), before)
		single.Restart()
		expectKept(t, single)
	})
}

func TestANodesDirectoryServesOnlyThatNode(t *testing.T) {
	try(t, func(t *trial) {
		t.start()
		n1, n2 := t.Nodes[1], t.Nodes[2]
		keep(t, n1.Broker)
		n1.Stop()
		n2.Stop()
		before := files(t, n1.Dir)
		n1.Dir, n2.Dir = n2.Dir, n1.Dir
		fails(t, n2.Serve(t.Context()), "is the directory of node n1, and this is n2")
		n1.Dir, n2.Dir = n2.Dir, n1.Dir
		fails(t, brokertest.New(t, n1.Dir).Serve(t.Context()), "is the directory of node n1, in a cluster with n0, n2")
		fails(t, brokertest.New(t, n1.Dir, "--node=n1").Serve(t.Context()), "needs all of node, cluster and cluster-secret-file")
		equal(t, files(t, n1.Dir), before)
		t.start()
		expectKept(t, n1.Broker)
	})
}

func TestTwoBrokersAreNotMadeOneCluster(t *testing.T) {
	try(t, func(t *trial) {
		for _, n := range t.Nodes[1:] {
			brokertest.StartIn(t, n.Dir).Stop()
		}
		t.Start()
		awaitRefusal(t, t.Nodes[0], "nodes n1 and n2 each hold a broker's data")
	})
}
