// Package nap sleeps for less than a millisecond, which time.Sleep would round up to one.
package nap

import (
	"time"

	"golang.org/x/sys/unix"
)

// For blocks the thread for about d. A signal may end it early.
func For(d time.Duration) {
	wait := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&wait, nil)
}
