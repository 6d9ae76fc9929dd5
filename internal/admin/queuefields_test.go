package admin

import (
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

func TestDrainTimeFollowsTheNetRate(t *testing.T) {
	s, v := sampledByHand(t, 1)
	q := v.Queue("0")
	drainTime := func() any { return s.newQueueView(&request{}).drainTime(q) }
	if got := drainTime(); got != 0 {
		t.Errorf("an empty queue drains in %v", got)
	}
	for range 30 {
		publishTo(t, s, v, 1)
	}
	if got := drainTime(); got != nil {
		t.Errorf("a growing queue drains in %v", got)
	}
	// It held 1,030 messages 1,000 seconds ago, so it loses one a second.
	since := time.Now().Add(-1000 * time.Second).UnixMilli()
	s.history.ticks.previous = since
	s.history.vhosts = map[*broker.VHost]*vhostHistory{v: {subjects: map[any]series{q: {newPoint(since, reading{placeMessages: 1030})}}}}
	if got := drainTime(); got != 30.0 {
		t.Errorf("30 messages at one a second drain in %v", got)
	}
}
