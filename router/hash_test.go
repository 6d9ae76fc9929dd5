package router

import (
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func hashOf(weights map[string]int64) *Hash[string] {
	var h Hash[string]
	for name, weight := range weights { // in a different order each time
		h.Bind(name, weight, name)
	}
	return &h
}

func owner(h *Hash[string], key int) string { return h.Route(nil, []byte(strconv.Itoa(key)))[0] }

// A change here moves users' keys between their queues when they upgrade.
func TestHashMappingIsPinned(t *testing.T) {
	h, got := hashOf(map[string]int64{"a": 1, "b": 1, "c": 2, "d": 5}), ""
	for key := range 64 {
		got += owner(h, key)
	}
	if want := "daddacdddbdddcdddccdcaccccccdaacdcddabcddacddacbbcdbdcadbdddcddd"; got != want {
		t.Errorf("keys 0 to 63 go to\n%s, want\n%s", got, want)
	}
}

func TestHashSharesFollowWeights(t *testing.T) {
	weights := map[string]int64{"a": 1, "b": 1, "c": 3, "d": 3, "e": 12}
	const keysPerWeight, totalWeight = 2000, 20
	h, counts := hashOf(weights), map[string]float64{}
	for key := range keysPerWeight * totalWeight {
		counts[owner(h, key)]++
	}
	for name, weight := range weights {
		if want := float64(weight * keysPerWeight); math.Abs(counts[name]-want) > 4*math.Sqrt(want) {
			t.Errorf("%s got %v keys, want about %v", name, counts[name], want)
		}
	}
}

func TestHashMovesKeysOnlyToANewTargetAndBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weight := rapid.OneOf(rapid.Int64Range(1, 3), rapid.Int64Min(1))
		weights := rapid.MapOfN(rapid.StringMatching(`[a-z]{1,2}`), weight, 1, 12).Draw(t, "weights")
		before, after := hashOf(weights), hashOf(weights)
		after.Bind("new", weight.Draw(t, "weight"), "new")
		for _, mayMoveTo := range []string{"new", ""} {
			for key := range 100 {
				if was, is := owner(before, key), owner(after, key); is != was && is != mayMoveTo {
					t.Fatalf("key %d moved from %s to %s", key, was, is)
				}
			}
			after.Unbind("new")
		}
	})
}

func TestHashWithoutTargetsRoutesNowhere(t *testing.T) {
	if got := hashOf(nil).Route(nil, []byte("key")); len(got) > 0 {
		t.Errorf("routed to %v", got)
	}
}
