package netpoll

import (
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachTimerFiresOnceAtItsLastSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, l := rand.New(rand.NewPCG(1, 2)), new(loop)
		conns := make([]Conn, 20)
		left := make([]time.Duration, len(conns)) // 0 while it is not set
		for step := range 2000 {
			i := random.IntN(len(conns))
			conns[i].loop = l
			left[i] = []time.Duration{0, 1, 2, 5, 20, 50, math.MaxInt64}[random.IntN(7)]
			if left[i] == 0 {
				l.timers.stop(&conns[i])
			} else {
				l.timers.set(&conns[i], left[i], signalWake)
			}
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			for i := range conns {
				if fired := conns[i].signals.Swap(0) != 0; fired != (left[i] == 1) {
					t.Fatalf("step %d: with %v left, fired is %t", step, left[i], fired)
				}
				left[i] = max(left[i]-1, 0)
			}
		}
		l.timers.clock.Stop()
	})
}
