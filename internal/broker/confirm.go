package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/refusal"
)

// confirms is a channel's publishes that have been written and not yet confirmed, in runs.
type confirms struct {
	written, confirmed uint64 // the numbers of the last publish of each kind
	runs               []confirmRun
	requested          Position // the commit last asked for
}

type confirmRun struct {
	last    uint64
	at      Position // it may be confirmed when the log is committed this far
	refused bool
	// returned marks one message that was given back. Clients match that to a confirm of its own.
	returned bool
}

// Confirm answers a run of publishes.
type Confirm struct {
	Channel  uint16
	Tag      uint64
	Multiple bool
	Refused  bool
	Returned bool // it is of one message, which was given back
}

// resolve records the fate of the next publish.
func (c *confirms) resolve(at Position, refused, returned bool) {
	c.written++
	if n := len(c.runs); n > 0 && !returned {
		if last := &c.runs[n-1]; last.refused == refused && last.at >= at && !last.returned {
			last.last = c.written
			return
		}
	}
	c.runs = append(c.runs, confirmRun{c.written, at, refused, returned})
}

// SelectConfirms has every later publish on the channel confirmed.
func (ch *Channel) SelectConfirms() error {
	if _, err := ch.owner().begin(); err != nil {
		return err
	}
	if ch.tx != nil {
		return refusal.New(refusal.Precondition, "cannot switch from tx to confirm mode")
	}
	if ch.confirms == nil {
		ch.confirms = &confirms{}
		ch.client.confirming = append(ch.client.confirming, ch)
	}
	return nil
}

// Unconfirmed reports whether the channel is owed a confirm for what has been flushed.
func (ch *Channel) Unconfirmed() bool {
	return ch.owner() != nil && ch.confirms != nil && len(ch.confirms.runs) > 0
}

// sendConfirms confirms what is committed, with one confirm for as much of it as can share one, and
// asks for the next commit. This is the only place where a confirm is made.
func (ch *Channel) sendConfirms(b *batch) {
	c, client := ch.confirms, ch.client
	if len(c.runs) == 0 {
		return
	}
	failed := b.broker.store.Err() != nil // read first: no commit can follow a failure
	committed := b.broker.committed()
	refused := func(run confirmRun) bool { return run.refused || run.at > committed }
	due := func(i int) bool { return i < len(c.runs) && (c.runs[i].at <= committed || failed) }
	n := 0
	for ; due(n); n++ {
		run := c.runs[n]
		if due(n+1) && refused(c.runs[n+1]) == refused(run) && !run.returned && !c.runs[n+1].returned {
			continue
		}
		count := run.last - c.confirmed
		c.confirmed = run.last
		if !refused(run) {
			ch.count(b, Confirmed, count)
		}
		client.inOutput = true
		client.output.Confirm(Confirm{ch.number, run.last, count > 1, refused(run), run.returned})
		client.inOutput = false
	}
	c.runs = slices.Delete(c.runs, 0, n)
	for _, run := range c.runs {
		if run.at > c.requested {
			c.requested = run.at
			client.syncTo = max(client.syncTo, run.at)
		}
	}
}
