package bench

import (
	"math/rand/v2"
	"testing"
)

func TestLedgerAgreesWithASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l ledger
	seen := map[uint64]bool{}
	for step := range uint64(20_000) {
		for _, n := range []uint64{step + random.Uint64N(500), random.Uint64N(step + 1), step} {
			if got := l.record(n); got == seen[n] {
				t.Fatalf("record(%d) = %v at step %d", n, got, step)
			}
			seen[n] = true
		}
		if len(l.later) > 500/64+1 {
			t.Fatalf("the ledger holds %d words at step %d", len(l.later), step)
		}
	}
}
