package cluster

import (
	"archive/zip"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// If it voted, it and the node that missed the message would be a majority without the message.
func TestAnEmptiedNodeDoesNotVoteUntilItHasCaughtUp(t *testing.T) {
	try(t, func(t *trial) {
		leader, _ := t.start()
		stale, emptied := t.Others(leader)[0], t.Others(leader)[1]
		stale.Kill()
		keep(t, leader.Broker)
		leader.Kill()
		emptied.Kill()
		emptied.Wipe()
		stale.Restart()
		emptied.Restart()
		awaitRefusal(t, stale, "no majority")

		t.start()
		leader.Kill()
		t.settle()
		expectKept(t, emptied.Broker)
	})
}

func TestANodeWhoseOldDirectoryIsPutBackCatchesUp(t *testing.T) {
	try(t, func(t *trial) {
		_, n := t.start()
		n.Stop()
		old := t.TempDir()
		succeeds(t, exec.Command("cp", "--archive", n.Dir+"/.", old))
		n.Restart()
		t.keepOn(n)
		n.Kill()
		n.Dir = old
		t.start()
		t.handOver(n)
		expectKept(t, n.Broker)
	})
}

func TestEmptiedNodesFoundNothingBesideASurvivorUntilItIsRevived(t *testing.T) {
	try(t, func(t *trial) {
		t.start()
		n0, survivor := t.Nodes[0], t.Nodes[2]
		t.keepOn(survivor)
		revive := []string{"revive", survivor.Dir}
		fails(t, program(t, "leveret", append(revive, "--accept-loss")...), "in use")
		for _, n := range t.Nodes {
			n.Kill()
		}
		for _, n := range t.Others(survivor) {
			n.Wipe()
			n.Restart()
		}
		awaitRefusal(t, n0, "it has to hear from n2 before it founds a cluster")
		fails(t, program(t, "leveret", revive...), "Whatever the others (n0, n1) confirmed after that is lost", "nothing was changed")
		survivor.Restart()
		awaitRefusal(t, survivor, "no majority")
		awaitRefusal(t, n0, "waiting for a leader")

		survivor.Stop()
		succeeds(t, program(t, "leveret", append(revive, "--accept-loss")...), "is now a majority by itself")
		t.start()
		survivor.Kill()
		t.settle()
		expectKept(t, n0.Broker)
	})
}

func TestASurvivorRevivedAloneServesWithOrWithoutTheClustersSettings(t *testing.T) {
	try(t, func(t *trial) {
		survivor, _ := t.start()
		keep(t, survivor.Broker)
		for _, n := range t.Nodes {
			n.Kill()
		}
		succeeds(t, program(t, "leveret", "revive", survivor.Dir, "--accept-loss", "--alone"), "is now alone")
		survivor.Restart()
		t.settle()
		expectMembers(t, survivor, survivor.Name)
		connect(t, survivor.Broker).declare("since", nil).send("since", "new")
		survivor.Kill()

		single := brokertest.StartIn(t, survivor.Dir)
		expectKept(t, single)
		connect(t, single).expect("since", "new")
	})
}

func expectMembers(t testing.TB, n *node, names ...string) {
	equal(t, slices.Sorted(maps.Keys(n.States())), slices.Sorted(slices.Values(names)))
}

func TestANodeIsAddedRemovedAndAddedAgain(t *testing.T) {
	try(t, func(t *trial) {
		leader, follower := t.start()
		keep(t, leader.Broker)
		founders := slices.Clone(t.Nodes)
		added := t.NewNode(leader.SecretFile, leader.Extra...)
		added.Restart()
		awaitRefusal(t, added, "it is not a member of the cluster")

		succeeds(t, ctl(t, follower, "add_node", added.Name, added.ClusterAddr))
		t.settle()
		expectMembers(t, added, "n0", "n1", "n2", "n3")

		succeeds(t, ctl(t, follower, "remove_node", added.Name))
		expectMembers(t, follower, "n0", "n1", "n2")
		eventually(t, "it passes on no clients", func() bool { return added.States() == nil })
		awaitRefusal(t, added, "it is not a member of the cluster")
		t.settleOn(t.LeaderOf(founders...))
		connect(t, follower.Broker).declare("meanwhile", nil).send("meanwhile", "missed")

		succeeds(t, ctl(t, follower, "add_node", added.Name, added.ClusterAddr))
		t.settle()
		t.handOver(added)
		expectKept(t, follower.Broker)
		connect(t, added.Broker).expect("meanwhile", "missed")
	})
}

func TestASingleBrokerBecomesACluster(t *testing.T) {
	try(t, func(t *trial) {
		holder := t.Nodes[1]
		single := brokertest.StartIn(t, holder.Dir)
		keep(t, single)
		single.Kill()
		t.start()
		holder.Kill()
		leader, _ := t.settle()
		expectKept(t, leader.Broker)
	})
}

func TestADirectoryOfTheFirstReleaseBecomesACluster(t *testing.T) {
	archive, err := zip.OpenReader("../golden/testdata/0.1.0.zip")
	must(t, err)
	defer archive.Close()
	data, err := fs.Sub(archive, "data")
	must(t, err)
	try(t, func(t *trial) {
		// The directory has no guest. It gets one in a copy that is opened as a single broker, to compare with.
		guest := "--definitions=" + brokertest.WriteFile(t, `{"users":[{"name":"guest","password":"guest","tags":"administrator"}],
			"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}]}`)
		holder, single := t.Nodes[2], brokertest.New(t, t.TempDir(), guest)
		must(t, os.CopyFS(holder.Dir, data), os.CopyFS(single.Dir, data))
		single.Restart()
		for _, n := range t.Nodes {
			t.add(n, guest)
		}
		t.start()
		holder.Kill()
		leader, _ := t.settle()

		const counts = "/api/queues?columns=vhost,name,type,arguments,messages"
		equal(t, leader.API("GET", counts, ""), single.API("GET", counts, ""))
		was, is := connect(t, single), connect(t, leader.Broker)
		for _, queue := range []string{"plain", "prioritized", "dead", "many-399"} {
			for range max(1, was.count(queue)) {
				want, got := was.get(queue), is.get(queue)
				equal(t, []any{got.Body, got.Headers}, []any{want.Body, want.Headers})
			}
		}
	})
}

func TestAFollowerThatIsLowOnDiskBlocksPublishers(t *testing.T) {
	try(t, func(t *trial) {
		leader, follower := t.start()
		conn := leader.Dial()
		notices := conn.NotifyBlocked(make(chan amqp.Blocking, 10))
		ch, err := conn.Channel()
		must(t, err)
		c := client{ch, t}.declare("q", nil)
		must(t, c.Confirm(false))

		follower.Args = append(follower.Args, "--disk-reserve=1000TB")
		follower.Restart()
		var held *amqp.DeferredConfirmation
		eventually(t, "a publisher is blocked", func() bool {
			if held == nil || held.Acked() {
				held = c.offer("", "q", nil, "x")
			}
			return len(notices) > 0 || c.IsClosed()
		})
		expectIn(t, brokertest.Receive(t, notices).Reason, "disk")
		held = c.offer("", "q", nil, "held")
		connect(t, leader.Broker).declare("other", nil) // a commit, which would have covered it
		equal(t, held.Acked(), false)

		t.Configure()
		follower.Restart()
		equal(t, c.acked(held), true)
	})
}
