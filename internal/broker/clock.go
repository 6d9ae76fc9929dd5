package broker

import "time"

// clock tells Unix time in milliseconds, but runs on the monotonic clock from the start, so that
// stepping the system's clock neither fires nor strands timers.
type clock struct {
	start       time.Time
	startMicros int64
}

func newClock() clock {
	now := time.Now()
	return clock{now, now.UnixMicro()}
}

func (c clock) now() int64 { return (c.startMicros + time.Since(c.start).Microseconds()) / 1000 }
