package crash

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/leveretmq/leveret/disk/disktest"
)

var (
	seedCount = flag.Uint64("seeds", 200, "how many seeds to run, of 8 crashes each; a tenth as many with -short")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
	skipSyncs = flag.Bool("skip-syncs", false, "check that the simulation fails without each sync")
)

func TestCrashesBreakNoPromise(t *testing.T) {
	count := *seedCount
	if testing.Short() {
		count /= 10
	}
	var seen tally
	if !runSeeds(t, count, func(seed uint64) error { return simulate(seed, disktest.New(seed), &seen) }) {
		return
	}
	logCounts(t, count >= 20, map[string]*atomic.Int64{
		"power cuts": &seen.powerCuts, "kills": &seen.kills, "lives with a disk error": &seen.diskErrors,
		"orderly stops": &seen.orderlyStops, "crashes during recovery": &seen.failedStarts,
		"checkpoints": &seen.checkpoints, "compacted bytes": &seen.compactedBytes, "confirms": &seen.confirms,
	})
}

func runSeeds(t *testing.T, count uint64, run func(seed uint64) error) (passed bool) {
	var seeds errgroup.Group
	seeds.SetLimit(4) // each spends much of its time waiting for the log's goroutines
	for seed := *firstSeed; seed < *firstSeed+count && !t.Failed(); seed++ {
		seeds.Go(func() error {
			err := run(seed)
			if err != nil {
				t.Errorf("-seed %d: %v", seed, err)
			}
			return err
		})
	}
	return seeds.Wait() == nil
}

// logCounts shows what the seeds have reached. With enough of them, that must be everything.
func logCounts(t *testing.T, enough bool, counts map[string]*atomic.Int64) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if t.Logf("%9d %s", counts[name].Load(), name); counts[name].Load() == 0 && enough {
			t.Errorf("the seeds had no %s", name)
		}
	}
}

func TestEverySyncIsNeeded(t *testing.T) {
	if !*skipSyncs {
		t.Skip("it checks the crash test and not the broker, so it runs only with -skip-syncs")
	}
	sites := map[string]bool{}
	for seed := range uint64(20) {
		d := disktest.New(seed)
		if err := simulate(seed, d, new(tally)); err != nil {
			t.Fatalf("-seed %d: %v", seed, err)
		}
		for _, site := range d.SyncSites() {
			if !strings.HasPrefix(site, "crash.") { // this package's own pass-throughs
				sites[site] = true
			}
		}
	}
	names := slices.Sorted(maps.Keys(sites))
	erasure := names[slices.IndexFunc(names, func(site string) bool { return strings.Contains(site, "reopenTail") })]
	for _, site := range names {
		t.Run(site, func(t *testing.T) {
			if site == erasure {
				t.Skip("it matters only if a new batch ends just where an erased one began, which " +
					"TestDroppedBatchStaysDroppedWhenTheGapIsFilled in package segment arranges")
			}
			const maxSeeds = 5000
			for seed := range uint64(maxSeeds) {
				d := disktest.New(seed)
				d.SkipSyncs(site)
				if err := simulate(seed, d, new(tally)); errors.Is(err, errWrong) {
					t.Logf("seed %d: %.150q", seed, err)
					return
				}
			}
			t.Errorf("%d seeds passed without this sync", maxSeeds)
		})
	}
}
