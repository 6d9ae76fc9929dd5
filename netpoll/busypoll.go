package netpoll

import (
	"time"

	"golang.org/x/sys/unix"
)

// busyPoll keeps a loop polling between the messages of a quick exchange. A loop that sleeps lets its
// core halt, and on a virtual machine waking that takes longer than a small message does.
type busyPoll struct {
	idleSince time.Duration // since epoch; 0 while the loop has work
	quickRun  int           // how many waits in a row were short
}

const (
	// busyPollTime is about what a sleep and a wake-up cost, so polling takes no more CPU than it saves.
	busyPollTime = 60 * time.Microsecond
	// One short wait is no exchange: at any rate, a delivery is soon followed by its ack and then by nothing.
	minQuickRun = 3
)

var epoch = time.Now()

// again is called when the loop has nothing to do, and reports whether it should poll rather than sleep.
func (p *busyPoll) again() bool {
	now := time.Since(epoch)
	first := p.idleSince == 0
	if first {
		p.idleSince = now
	}
	if p.quickRun < minQuickRun || now-p.idleSince >= busyPollTime {
		return false
	}
	if !first {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may be waiting for this core
	}
	return true
}

// endWait is called when the loop has found work.
func (p *busyPoll) endWait() {
	switch {
	case p.idleSince == 0:
	case time.Since(epoch)-p.idleSince < busyPollTime:
		p.quickRun++
	default:
		p.quickRun = 0
	}
	p.idleSince = 0
}
