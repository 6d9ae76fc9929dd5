package crash

import (
	"flag"
	"sync/atomic"
	"testing"
)

var clusterSeedCount = flag.Uint64("cluster-seeds", 16, "how many clusters to run, through 9 leaders each; half as many with -short")

func TestClustersBreakNoPromise(t *testing.T) {
	count := *clusterSeedCount
	if testing.Short() {
		count /= 2
	}
	var seen clusterTally
	if !runSeeds(t, count, func(seed uint64) error { return simulateCluster(seed, &seen) }) {
		return
	}
	logCounts(t, count >= 50, map[string]*atomic.Int64{
		"leaders": &seen.reigns, "power cuts": &seen.powerCuts, "kills": &seen.kills, "disk errors": &seen.diskErrors, "orderly stops": &seen.orderlyStops,
		"wipes": &seen.wipes, "partitions": &seen.partitions, "one-way partitions": &seen.oneWayPartitions, "handovers": &seen.handovers,
		"power cuts of all three": &seen.blackouts, "dropped messages": &seen.drops, "delayed or repeated messages": &seen.delays,
		"broken connections": &seen.resets, "snapshots": &seen.snapshots, "compacted bytes": &seen.compactedBytes, "confirms": &seen.confirms,
	})
	if seen.confirms.Load() == 0 {
		t.Error("nothing was confirmed")
	}
}
