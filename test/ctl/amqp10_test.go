package ctl_test

import (
	"testing"

	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

func TestLinksAreListed(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Dial()
	p := peer.Dial(t, b.AMQPAddr).Start("guest", "guest")
	p.To(0, "q")
	p.From(1, "/queues/q", 7)
	p.ExpectNothing()
	ctltest.Local(t, b).Prints("peer\t0\tlink 0\tsender\tq\t4096\npeer\t0\tlink 1\treceiver\t/queues/q\t7\n",
		"-s", "list_links", "container_id", "session", "link_name", "role", "address", "credit")
}
