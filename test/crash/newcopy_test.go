package crash

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestDamageOnTheLeadersDiskLosesNothing(t *testing.T) {
	const count = 60
	w := calmWorld(t)
	lead := func(work func(*reign, *client)) *machine {
		r := brokertest.Receive(t, w.reigns)
		r.inUse.Lock()
		defer r.inUse.Unlock()
		c, err := connect(r.broker)
		brokertest.Must(t, err)
		work(r, c)
		return r.machine
	}
	victim := body(0)
	for id := 1; len(victim) < 100; id++ {
		victim = body(id)
	}
	find := func(m *machine) (name string, offset int) {
		names, _ := m.disk.List()
		for _, name := range names {
			if offset := bytes.Index(m.disk.Contents(name), victim); offset >= 0 && strings.HasSuffix(name, ".log") {
				return name, offset
			}
		}
		return "", 0
	}

	first := lead(func(r *reign, c *client) {
		fill(t, c, count)
		brokertest.Eventually(t, "all are in sync", r.machine.leadsAllInSync)
		name, offset := find(r.machine)
		r.machine.disk.FlipBit(name, offset+50, 1)
		deliveries, _ := c.get(c.confirming, plain, everything) // it may fail, as the lead is given up
		brokertest.Equal(t, len(deliveries) < count, true)
	})
	second := lead(func(_ *reign, c *client) {
		deliveries, err := c.get(c.confirming, plain, everything)
		brokertest.Must(t, err)
		brokertest.Equal(t, len(deliveries), count)
	})
	brokertest.Eventually(t, "the first leader has a sound copy and votes", func() bool {
		name, _ := find(first)
		return name != "" && second.leadsAllInSync()
	})
}

func TestAFollowerWhoseDiskHasFilledGetsANewCopy(t *testing.T) {
	w := calmWorld(t)
	r := brokertest.Receive(t, w.reigns)
	r.inUse.Lock()
	defer r.inUse.Unlock()
	c, err := connect(r.broker)
	brokertest.Must(t, err)
	brokertest.Eventually(t, "all are in sync", r.machine.leadsAllInSync)
	full := w.machines[(slices.Index(w.machines, r.machine)+1)%3]
	full.disk.SetCapacity(full.disk.UsedBytes() + 8*segmentBytes)
	fill(t, c, 1000)
	brokertest.Eventually(t, "the leader says why a node is out", func() bool {
		return slices.ContainsFunc(r.machine.node.Load().Status().Nodes, func(n cluster.NodeStatus) bool { return strings.Contains(n.Problem, "space") })
	})
	brokertest.Must(t, c.turn(func() error {
		_, err := c.Purge(plain)
		return err
	}))
	brokertest.Eventually(t, "all are in sync again", func() bool { return r.broker.Store().Reclaim() == nil && r.machine.leadsAllInSync() })
}

// calmWorld starts three nodes that meet no fault but the test's.
func calmWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(1, new(clusterTally))
	w.network.percent, w.rots, w.tick = 0, true, 40*time.Millisecond
	for _, m := range w.machines {
		m.start()
		t.Cleanup(func() { m.halt(false) })
	}
	return w
}

func (m *machine) leadsAllInSync() bool {
	return !slices.ContainsFunc(m.node.Load().Status().Nodes, func(n cluster.NodeStatus) bool { return !n.InSync || n.Problem != "" })
}

func fill(t *testing.T, c *client, count int) {
	brokertest.Must(t, c.turn(func() error {
		_, err := c.DeclareQueue(broker.QueueSpec{Name: plain, Durable: true}, false)
		return err
	}))
	for id := range count {
		brokertest.Must(t, c.turn(func() error {
			return c.publish(publication("", plain, id, proto.PropertyFields{DeliveryMode: 2}), func(confirmed bool) { brokertest.Equal(t, confirmed, true) })
		}))
	}
	brokertest.Must(t, c.awaitConfirms())
}
