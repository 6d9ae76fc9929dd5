package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestAnEmptiedNodeFoundsNothingBesideMembersThatItDoesNotList(t *testing.T) {
	try(t, func(t *trial) {
		leader, emptied := t.start()
		keep(t, leader.Broker)
		emptied.Kill()
		emptied.Wipe()
		emptied.Args[3] = emptied.Name + "=" + emptied.ClusterAddr
		emptied.Restart()
		t.settle()
		expectKept(t, emptied.Broker)
	})
}

func TestANodeThatHasMovedIsFoundByOneThatDoesNotListIt(t *testing.T) {
	try(t, func(t *trial) {
		t.start()
		for _, n := range t.Nodes {
			n.Kill()
		}
		moved := t.Nodes[2]
		moved.ClusterAddr = brokertest.ReserveAddress(t)
		t.Configure()
		t.start()
		t.handOver(moved)
		added := t.NewNode(moved.SecretFile)
		added.Args[3] = "n0=" + t.Nodes[0].ClusterAddr + ",n3=" + added.ClusterAddr
		succeeds(t, ctl(t, moved, "add_node", added.Name, added.ClusterAddr))
		t.start()
		expectMembers(t, added, "n0", "n1", "n2", "n3")
	})
}

func TestFollowersWhoseDirectoriesAreEmptiedAsTheyRunStopAcknowledging(t *testing.T) {
	try(t, func(t *trial) {
		leader, _ := t.start()
		for _, n := range t.Others(leader) {
			files, err := filepath.Glob(filepath.Join(n.Dir, "*"))
			must(t, err)
			for _, file := range files {
				must(t, os.Remove(file))
			}
		}
		eventually(t, "no leader is left", func() bool { return leader.States() == nil })
		for _, n := range t.Others(leader) {
			n.AwaitLogs("its directory was emptied while it ran", 1)
			n.Restart()
		}
		awaitRefusal(t, leader, "see what leveret revive says")
	})
}

func TestAFailoverImportsOnlyDefinitionsThatAreNew(t *testing.T) {
	try(t, func(t *trial) {
		vhosts := func(name string) string { return `{"vhosts": [{"name": "` + name + `"}]}` }
		file := brokertest.WriteFile(t, vhosts("first"))
		for _, n := range t.Nodes {
			t.add(n, "--definitions", file, "--default-pass=guest")
		}
		leader, follower := t.start()
		leader.API("DELETE", "/api/vhosts/first", "")
		t.handOver(follower)
		equal(t, strings.Contains(follower.API("GET", "/api/vhosts", ""), "first"), false)

		must(t, os.WriteFile(file, []byte(vhosts("second")), 0o600))
		leader.Restart()
		t.settle()
		t.handOver(leader)
		expectIn(t, leader.API("GET", "/api/vhosts", ""), "second")
	})
}

func TestARevivedNodeYieldsToAMajorityThatStillServes(t *testing.T) {
	try(t, func(t *trial) {
		leader, revived := t.start()
		keep(t, leader.Broker)
		revived.Stop()
		succeeds(t, program(t, "leveret", "revive", revived.Dir, "--accept-loss"))
		revived.Restart()
		awaitRefusal(t, revived, "its former cluster has a majority")
		expectKept(t, leader.Broker)
	})
}

func TestNodesThatComeBackYieldToARevivedOneThatHasServed(t *testing.T) {
	try(t, func(t *trial) {
		_, revived := t.start()
		for _, n := range t.Nodes {
			n.Kill()
		}
		succeeds(t, program(t, "leveret", "revive", revived.Dir, "--accept-loss"))
		revived.Restart()
		t.settle()
		keep(t, revived.Broker)
		t.Start()
		for _, n := range t.Others(revived) {
			awaitRefusal(t, n, "node "+revived.Name+" was revived and has served without it")
		}
		expectKept(t, revived.Broker)
	})
}
