package netpoll

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A vigil keeps a loop polling between the turns of a quick exchange. A loop that sleeps lets its
// core halt, and on a virtual machine waking that takes longer than a small message does.
type vigil struct {
	lastWork time.Duration // since epoch
	length   time.Duration // how long after that to go on polling
	rung     bool          // the bell is rung for the vigil, and the loop has not heard it yet
}

const (
	// shortVigil is about what a sleep and a wake-up cost, so it takes no more CPU than it saves.
	shortVigil = 60 * time.Microsecond
	// longVigil also spans the sync of a fast disk.
	longVigil = 200 * time.Microsecond
	hurryFor  = time.Millisecond
	// Work that comes within noWait was already there, and says nothing of how long the next wait is.
	noWait = 3 * time.Microsecond
)

// Hurry says that the peer waits for every answer and is all that the server has to do. For the
// next millisecond, loops that are in use spend more CPU on staying awake.
func (c *Conn) Hurry() { c.loop.server.hurryUntil.Store(int64(time.Since(epoch) + hurryFor)) }

// beginWork decides on a vigil after this work, by whether one would have paid before it.
func (l *loop) beginWork() {
	v, now, length := &l.vigil, time.Since(epoch), shortVigil
	if now < time.Duration(l.server.hurryUntil.Load()) {
		length = longVigil
	}
	switch idle := now - v.lastWork; {
	case idle < noWait:
	case idle > length:
		v.length = 0
	case v.length > 0 || runtime.GOMAXPROCS(0) > l.server.options.Loops: // polling must not keep other goroutines waiting
		v.length = length
	}
}

func (l *loop) endWork() {
	if l.vigil.lastWork = time.Since(epoch); l.vigil.length > 0 && !l.vigil.rung && !l.stopRequested.Load() {
		l.pollAgain()
	}
}

// stayAwake is called when the loop has found nothing to do.
func (l *loop) stayAwake() {
	if time.Since(epoch)-l.vigil.lastWork < l.vigil.length {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may be waiting for this core
		l.pollAgain()
	}
}

// pollAgain has the next poll return at once.
func (l *loop) pollAgain() {
	l.vigil.rung = true
	l.mailbox.ring()
}
