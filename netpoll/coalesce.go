package netpoll

import (
	"time"

	"github.com/leveretmq/leveret/internal/nap"
)

// A peer that streams small writes pays for waking the loop with each one, and each costs the
// handler a whole turn. A short wait before the read lets many arrive, as a network card does.
const (
	rapidGap       = 40 * time.Microsecond // from the end of one turn to the next input
	rapidRun       = 16
	smallReadBytes = 16 << 10
	coalesceWait   = 50 * time.Microsecond
	// Waits in a row that gather nothing show a peer that depends on us, so the next is many reads away.
	coalesceMisses  = 8
	coalesceBackoff = 4096
)

type coalescer struct {
	lastTurn    time.Duration // since epoch
	bytesOut    uint64
	run, misses int32
	readBytes   int32 // the least that a read of this run got without a wait
}

var epoch = time.Now()

// coalesce waits if the peer has been sending rapidly without being sent anything, and reports whether it did.
func (c *Conn) coalesce() (waited bool) {
	co, sent := &c.coalescer, c.bytesOut.Load()
	if co.run++; co.run > 0 && (sent != co.bytesOut || time.Since(epoch)-co.lastTurn > rapidGap) {
		co.run = 0
	}
	if co.bytesOut = sent; co.run < rapidRun {
		return false
	}
	co.run = rapidRun
	nap.For(coalesceWait)
	return true
}

func (co *coalescer) finishTurn(readBytes int, waited bool) {
	switch {
	case readBytes >= smallReadBytes:
		co.run = min(co.run, 0)
	case !waited:
		if co.run <= 1 || int32(readBytes) < co.readBytes {
			co.readBytes = int32(readBytes)
		}
	case readBytes > int(co.readBytes):
		co.misses = 0
	default:
		if co.misses++; co.misses >= coalesceMisses {
			co.run, co.misses = -coalesceBackoff, 0
		}
	}
	co.lastTurn = time.Since(epoch)
}
