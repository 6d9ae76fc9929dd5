package nap

import (
	"runtime"
	"time"
)

// TimeSlice is for a goroutine that sleeps in the kernel and so never passes through Go's scheduler.
// The runtime takes it for a hog after 10 ms, and its monitor then wakes thousands of times a second.
type TimeSlice struct{ began time.Time }

// Renew yields if the slice is nearly over. The time to call it is just before a sleep.
func (s *TimeSlice) Renew() {
	const length = 7 * time.Millisecond
	if time.Since(s.began) > length {
		runtime.Gosched()
		s.began = time.Now()
	}
}
