package broker

import (
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSightingsFindTheNewestOfAKey(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var seen sightings
		var model []sighting
		for step := range int64(5000) {
			digest := sha256.Sum256([]byte{byte(random.Uint32())})
			key := dedupKey(digest[:16])
			want := sighting{at: -1}
			wantNewer := 0
			for i, s := range slices.Backward(model) {
				if s.key == key {
					want, wantNewer = s, len(model)-1-i
					break
				}
			}
			if at, newer, found := seen.find(&key); found != (want.at >= 0) || found && (at != want.at || newer != wantNewer) {
				t.Fatalf("seed %d, step %d: found %v at %d with %d newer, want at %d with %d", seed, step, found, at, newer, want.at, wantNewer)
			}
			// The list grows and shrinks by turns.
			switch n := random.Int64N(10); {
			case len(model) == 0 || n < 7-step/1000%2*4:
				seen.add(sighting{key: key, at: step})
				model = append(model, sighting{key: key, at: step})
			case n == 9:
				seen.removeNewest()
				model = model[:len(model)-1]
			default:
				seen.removeOldest()
				model = model[1:]
			}
		}
	}
}
