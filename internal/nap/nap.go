// Package nap is for sleeping in the kernel, which is quicker and more exact than doing so through Go's scheduler.
package nap

import (
	"time"

	"golang.org/x/sys/unix"
)

// For blocks the thread for about d, which time.Sleep would round up to a millisecond. A signal may end it early.
func For(d time.Duration) {
	wait := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&wait, nil)
}
