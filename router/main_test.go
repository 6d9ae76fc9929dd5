package router

import (
	"flag"
	"log"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed; -rapid.seed on the command line overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools let go on the second cycle
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// expectTargets compares got, in any order, with the bindings that match.
func expectTargets[B any](t *rapid.T, got []int, bound map[int]B, matches func(B) bool) {
	t.Helper()
	var want []int
	for target, binding := range bound {
		if matches(binding) {
			want = append(want, target)
		}
	}
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Fatalf("routed to %v, want %v of %v", got, want, bound)
	}
}
