package cluster

import (
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/scale/footprint"
)

// churn has messages confirmed by a queue that keeps only the last, and returns the most that the leader took meanwhile.
func churn(t testing.TB, leader *node, mebibytes int) (peak footprint.Footprint) {
	const perMiB = 8
	noise := make([]byte, footprint.MiB/perMiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	body := string(noise)
	c := connect(t, leader.Broker).declare("churn", amqp.Table{"x-max-length": 1})
	for range mebibytes {
		for range perMiB - 1 {
			c.offer("", "churn", nil, body)
		}
		c.send("churn", body)
		now := footprint.Of(t, leader.Broker)
		peak.AnonBytes, peak.DiskBytes = max(peak.AnonBytes, now.AnonBytes), max(peak.DiskBytes, now.DiskBytes)
	}
	return peak
}

func TestAnAbsentFollowerStallsNoConfirmAndTakesNoMemory(t *testing.T) {
	t.Parallel()
	const sentMiB = 48
	for name, absence := range map[string]struct{ leave, comeBack func(*node) }{
		"dead":   {(*node).Kill, (*node).Restart},
		"paused": {(*node).Pause, (*node).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			try(t, func(t *trial) {
				leader, absent := t.start()
				before := churn(t, leader, 4)
				absence.leave(absent)
				if during := churn(t, leader, sentMiB); during.AnonBytes-before.AnonBytes > sentMiB/2*footprint.MiB {
					t.Errorf("the leader went from %v to %v", before, during)
				}
				keep(t, leader.Broker)
				absence.comeBack(absent)
				t.settle()
				t.handOver(absent)
				expectKept(t, absent.Broker)
			})
		})
	}
}
