package netpoll

import (
	"time"
)

// A connection whose last run was long is busy. Busy ones take turns in a line of their own, with a
// poll after each share of it, so however many there are, a light one waits for about one of them.
const (
	longRun   = 200 * time.Microsecond
	busyShare = time.Millisecond
)

// runTimed is run for a connection that is being served, and notes whether it is busy.
func (c *Conn) runTimed(signals uint32) (took time.Duration) {
	began := time.Since(epoch)
	c.run(signals)
	took = time.Since(epoch) - began
	c.busy = took > longRun
	return took
}

// serveBusy runs the first of the line. They keep their signals while they stand in it, so none is listed twice.
func (l *loop) serveBusy() {
	for spent := time.Duration(0); len(l.busy) > 0 && spent < busyShare; {
		c := l.busy[0]
		l.busy[0], l.busy = nil, l.busy[1:]
		if c.state != released {
			spent += c.runTimed(c.signals.Swap(0))
		}
	}
}
