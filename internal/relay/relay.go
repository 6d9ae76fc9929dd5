package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
)

const (
	// maxBackoff is where the wait between attempts stops doubling, unless ReconnectDelay is longer.
	maxBackoff = 30 * time.Second
	// Unlimited is for Relay.Remaining.
	Unlimited = -1
)

// ErrSkip is for Route.Address to say that a message is to be acknowledged and not published.
var ErrSkip = errors.New("the message is not for the destination")

// Route is what a shovel or a federation link adds to its relay. Only the relay's goroutine calls it.
type Route interface {
	// PrepareDestination and PrepareSource set up a new connection, before it becomes Relay.To or Relay.From.
	PrepareDestination(context.Context, Link) error
	PrepareSource(context.Context, Link) error
	// Connected is called whenever both ends have come to be connected.
	Connected()
	// Tend is called whenever the relay is woken and has a source. An error ends the use of the source.
	Tend(context.Context) error
	// Take polls the source.
	Take(wantMessages bool) (events amqpclient.Events, recheck bool)
	// Address edits p, which starts as a copy of m, each time that it is to be published.
	// An error other than [ErrSkip] holds the message back.
	Address(m *amqpclient.Message, p *amqpclient.Publication) error
	// Moved is called when a message, and all before it, have been acknowledged.
	Moved(*amqpclient.Message)
	// CountsDeliveries reports whether the source may have a delivery limit.
	CountsDeliveries() bool
}

// Relay keeps two ends connected, and moves messages between them. All but Progress belongs to its goroutine.
type Relay struct {
	Dialer
	Route                 Route
	Sources, Destinations Addresses
	// DestinationQueue is set if messages go straight to a queue, so that a return means that it has been deleted.
	DestinationQueue string
	ReconnectDelay   time.Duration // 0 means never
	// Remaining is how many messages are to be moved before the relay is finished, if it is not negative.
	Remaining int64

	From, To Link
	Progress LiveProgress
	window   window

	// Moving a message resets these.
	backoff     time.Duration // the last wait between attempts to connect
	resendDelay time.Duration // the last wait before a refused message was sent again
	lastRefusal error
}

// Run returns when ctx ends, when the relay has failed and is not to reconnect, or when it is finished.
// Once lifetime ends too, it waits less long for confirms.
func (r *Relay) Run(ctx, lifetime context.Context) (finished bool) {
	r.window.memory = r.Broker.Memory()
	defer r.dropSource(0)
	for ctx.Err() == nil {
		err := r.connectDestination(ctx)
		if err == nil {
			connected := time.Now()
			err = r.move(ctx, lifetime)
			if time.Since(connected) > maxBackoff {
				r.backoff = 0
			}
		}
		r.To.disconnect()
		r.window.forgetDestination()
		switch {
		case r.Remaining == 0 && err == nil:
			return true
		case err == nil || ctx.Err() != nil: // the broker's shutdown is seen a moment before ctx ends
			return false
		case errors.Is(err, amqpclient.ErrTooLarge):
			// Every attempt would fail alike, and count towards the message's delivery limit.
			r.Report(fmt.Errorf("%w; remove the message or raise max-message-size, and restart the %s", err, r.Service))
			return false
		}
		r.Report(err)
		if r.ReconnectDelay == 0 {
			return false
		}
		r.backOff(ctx, lifetime)
	}
	return false
}

// Report shows and logs a failure.
func (r *Relay) Report(err error) {
	r.Progress.SetState(StateTerminated, err.Error())
	r.Logger.Warn(r.Service+" failed", "error", err)
}

func (r *Relay) connectDestination(ctx context.Context) (err error) {
	r.To, err = r.dial(ctx, r.Destinations, func(ctx context.Context, l Link) error {
		if err := r.Route.PrepareDestination(ctx, l); err != nil {
			return err
		}
		return l.selectConfirms(ctx)
	})
	if err != nil {
		return fmt.Errorf("destination %w", err)
	}
	if r.From.Connected() {
		r.announce()
	}
	return nil
}

func (r *Relay) connectSource(ctx context.Context) (err error) {
	if r.From, err = r.dial(ctx, r.Sources, r.Route.PrepareSource); err != nil {
		return fmt.Errorf("source %w", err)
	}
	r.announce()
	return nil
}

func (r *Relay) announce() {
	r.Route.Connected()
	r.Logger.Info(r.Service+" connected", "from", r.From.Address.Shown, "to", r.To.Address.Shown)
}

// tend is not cut short by a mere stop, which would end the connection, and with it the acks that are still to come.
func (r *Relay) tend(lifetime context.Context) {
	if r.From.Connected() && r.From.err == nil {
		r.From.err = r.Route.Tend(lifetime)
	}
}

// dropSource gives every message back to the source, and keeps a copy of the first few.
func (r *Relay) dropSource(keep int) {
	r.From.disconnect()
	r.window.truncate(keep)
	r.Progress.Count(0, len(r.window.held), r.Remaining)
}

// backOff waits before the next attempt. A source that works stays connected, since what it takes
// back counts towards its delivery limit.
func (r *Relay) backOff(ctx, lifetime context.Context) {
	r.backoff = max(r.ReconnectDelay, min(2*r.backoff, maxBackoff))
	over := time.After(r.backoff + rand.N(r.backoff/4))
	for {
		r.tend(lifetime)
		r.dropFailedSource()
		select {
		case <-r.Wake:
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

// dropFailedSource keeps a copy of the first message that the destination has not taken. The source is not connected
// again until it does take it. Otherwise the source's acknowledgement timeout would use up that message's deliveries.
func (r *Relay) dropFailedSource() {
	if !r.From.Connected() {
		return
	}
	events, _ := r.From.Poll(false)
	switch {
	case cmp.Or(r.From.err, events.Err) == nil:
	case r.Route.CountsDeliveries():
		r.dropSource(1)
	default:
		r.dropSource(0)
	}
}
