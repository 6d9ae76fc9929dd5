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
	w := newWorld(1, new(clusterTally))
	w.network.percent, w.rots, w.tick = 0, true, 50*time.Millisecond
	for _, m := range w.machines {
		m.start()
		defer m.halt(false)
	}
	lead := func(work func(*reign, *client)) *machine {
		r := brokertest.Receive(t, w.reigns)
		r.inUse.Lock()
		defer r.inUse.Unlock()
		c, err := connect(r.broker)
		brokertest.Must(t, err)
		work(r, c)
		return r.machine
	}
	allInSync := func(leader *machine) bool {
		return !slices.ContainsFunc(leader.node.Load().Status().Nodes, func(n cluster.NodeStatus) bool { return !n.InSync || n.Problem != "" })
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
		brokertest.Eventually(t, "all are in sync", func() bool { return allInSync(r.machine) })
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
		return name != "" && allInSync(second)
	})
}
