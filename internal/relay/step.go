package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
)

const (
	// drainTimeout is how long a relay that is ending waits for confirms. What it gives up on may arrive twice.
	drainTimeout = 10 * time.Second
	// shutdownDrainTimeout takes its place when the broker is stopping.
	shutdownDrainTimeout = time.Second
	// recheckInterval is how often a relay looks at what does not wake it, such as an alarm.
	recheckInterval = 100 * time.Millisecond
	// The delay before a refused message is sent again doubles between these.
	minResendDelay = 10 * time.Millisecond
	maxResendDelay = time.Second
)

// move moves messages until an end fails, or returns nil when the relay is stopped or has moved its share.
func (r *Relay) move(ctx, lifetime context.Context) error {
	var (
		w                      = &r.window
		stopping, shuttingDown = ctx.Done(), lifetime.Done()
		drainOver              <-chan time.Time // set once no more is taken from the source
		resend                 <-chan time.Time
	)
	for {
		recheck, err := r.step(ctx, lifetime, drainOver == nil)
		if err != nil || r.Remaining == 0 {
			return err
		}
		if drainOver == nil && (r.From.err != nil || ctx.Err() != nil) {
			drainOver, stopping = time.After(drainTimeout), nil
		}
		if drainOver != nil && len(w.inFlight) == 0 {
			return r.sourceFailure()
		}
		if w.refusal != nil && len(w.inFlight) == 0 && resend == nil {
			r.resendDelay = min(max(2*r.resendDelay, minResendDelay), maxResendDelay)
			resend = time.After(r.resendDelay)
		}
		var recheckDue <-chan time.Time
		if recheck {
			recheckDue = time.After(recheckInterval)
		}
		select {
		case <-r.Wake:
		case <-recheckDue:
		case <-stopping:
		case <-shuttingDown:
			drainOver, stopping, shuttingDown = time.After(shutdownDrainTimeout), nil, nil
		case <-resend:
			resend = nil
			w.rewind()
		case <-drainOver:
			r.Logger.Warn("the destination did not confirm in time, so messages may arrive twice", "messages", len(w.inFlight))
			return r.sourceFailure()
		}
	}
}

func (r *Relay) sourceFailure() error {
	if r.From.err == nil {
		return nil
	}
	return fmt.Errorf("source %s: %w", r.From.Address.Shown, r.From.err)
}

// step settles what the destination has answered, takes more from the source if taking, and publishes.
func (r *Relay) step(ctx, lifetime context.Context, taking bool) (recheck bool, err error) {
	answers, _ := r.To.Poll(false)
	acked, err := r.settle(answers)
	defer func() { r.Progress.Count(acked, len(r.window.held), r.Remaining) }()
	if err != nil {
		return false, fmt.Errorf("destination %s: %w", r.To.Address.Shown, err)
	}
	blocked := answers.Blocked != ""
	// No message is taken from the source before it has somewhere to go.
	if !r.From.Connected() && len(r.window.held) == 0 && !blocked && ctx.Err() == nil {
		if err := r.connectSource(ctx); err != nil {
			return false, err
		}
	}
	if taking {
		r.tend(lifetime)
	}
	if taking && r.From.Connected() && r.From.err == nil {
		recheck = r.take(!blocked)
	}
	if blocked {
		r.Progress.SetState(StateBlocked, answers.Blocked)
		return true, nil
	}
	batch := r.window.nextToSend(r.Route)
	r.showProgress()
	if len(batch) > 0 {
		r.To.publish(batch)
	}
	if len(batch) > 0 || r.window.releasable() {
		r.Wake.Wake() // a local end has more to give, or a message was skipped
	}
	return recheck, nil
}

// showProgress keeps a refusal on show through the attempts that follow it, until a message is moved.
func (r *Relay) showProgress() {
	r.lastRefusal = cmp.Or(r.window.refusal, r.lastRefusal)
	switch {
	case errors.Is(r.lastRefusal, errNacked):
		r.Progress.SetState(StateFlow, r.lastRefusal.Error())
	case r.lastRefusal != nil:
		if r.Progress.SetState(StateBlocked, r.lastRefusal.Error()) {
			r.Logger.Warn(r.Service+" is holding a message", "reason", r.lastRefusal)
		}
	case r.From.Connected():
		r.Progress.SetState(StateRunning, "")
	}
}

// settle acknowledges at the source what the destination has confirmed.
func (r *Relay) settle(events amqpclient.Events) (acked int, err error) {
	for _, answer := range events.Answers {
		switch {
		case answer.Returned == nil:
			err = r.window.confirm(answer)
		case r.DestinationQueue != "": // a new connection declares it again
			err = fmt.Errorf("a message was returned: there is no queue %q", r.DestinationQueue)
		default:
			r.window.markReturned(answer.Returned)
		}
		if err != nil {
			break
		}
	}
	err = cmp.Or(err, events.Err)
	count, last := r.window.release()
	if count == 0 {
		return 0, err
	}
	r.backoff, r.resendDelay, r.lastRefusal = 0, 0, nil
	if !r.From.Connected() {
		return 0, err // it was the copy that dropSource kept
	}
	r.From.AckUpTo(last.Tag)
	r.Route.Moved(last)
	if r.Remaining > 0 {
		r.Remaining -= int64(count)
	}
	return count, err
}

// take moves the source's deliveries into the window, as far as it has room and the relay has a share left.
func (r *Relay) take(wanted bool) (recheck bool) {
	share := r.Remaining - int64(len(r.window.held))
	events, recheck := r.Route.Take(wanted && r.window.bytes < windowBytes && share != 0)
	r.From.err = events.Err
	messages := events.Messages
	if r.Remaining >= 0 && int64(len(messages)) > share {
		messages = messages[:share] // the rest go back when the source is closed
	}
	r.window.hold(messages)
	return recheck
}
