//go:build browser

package browser

import (
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestConsoleHandsOverAndOutlivesTheLeader(t *testing.T) {
	c := brokertest.StartCluster(t)
	old := c.Leader()
	stays, leaves := c.Others(old)[0], c.Others(old)[1]
	p := openTab(t, stays.Broker)
	p.expectError("Failed to load resource")
	p.logIn("guest", "guest")
	p.see("h2", "Commit latency")
	leaves.Kill()
	p.see("h2", "Nodes that need attention")
	p.open("Cluster")
	p.seeFigure("Leader", old.Name)
	p.seeFigure("In sync", "2 of 3")
	p.click("Make leader")
	p.submit("Hand over")
	p.seeFigure("Leader", stays.Name)

	old.Kill()
	p.see(".connection", "no majority")
	c.Start()
	p.seeFigure("In sync", "3 of 3")
	p.seeNo(".connection", "lost")
}
