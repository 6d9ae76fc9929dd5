package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"
)

// releaseWhenIdle gives the system back the memory that a burst of work has left. The runtime would
// keep half as much again as is in use, and the burst's last garbage for two minutes.
func releaseWhenIdle(ctx context.Context) {
	const interval, idleShare, worthwhileBytes = 5 * time.Second, 10, 16 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var releasedAt uint64
	for {
		before := processorTime()
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		metrics.Read(allocated)
		if total := allocated[0].Value.Uint64(); total-releasedAt > worthwhileBytes && processorTime()-before < interval/idleShare {
			debug.FreeOSMemory()
			releasedAt = total
		}
	}
}

func processorTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // it fails only for a bad argument
	return time.Duration(used.Nano())
}
