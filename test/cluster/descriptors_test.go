package cluster

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACrowdOfClientsLeavesTheLeaderDescriptorsForNodesAndOperators(t *testing.T) {
	for name, throughFollower := range map[string]bool{"direct": false, "through a follower": true} {
		t.Run(name, func(t *testing.T) {
			try(t, func(t *trial) {
				leader, follower := t.start()
				entrance := leader
				if throughFollower {
					entrance = follower
				}
				early := connect(t, leader.Broker).declare("q", nil)
				open, err := os.ReadDir("/proc/" + strconv.Itoa(leader.Pid) + "/fd")
				must(t, err)
				limit := uint64(len(open) + 100)
				must(t, unix.Prlimit(leader.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))

				for range 120 {
					dial(t, entrance.AMQPAddr)
				}
				leader.AwaitLogs("connection refused: too many open files", 1)

				// Those of the crowd that are yet to be refused hold a descriptor each for a moment.
				eventually(t, "an operator gets in", func() bool { return ctl(t, leader, "cluster_status").Run() == nil })
				t.Others(leader)[1].Kill()
				t.start()
				early.send("q", "still served")
			})
		})
	}
}
