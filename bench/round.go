package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

type phase int

const (
	warming phase = iota
	timing        // or filling a backlog
	draining
)

// tick is how often a round looks for cancellation and stalls, and samples memory.
const tick = 20 * time.Millisecond

// wakeLead is how long before a paced send the loop stops sleeping and polls instead, up to a fifth
// of the interval. An idle core takes about that long to wake, which would count as the broker's latency.
const wakeLead = 30 * time.Microsecond

const never = time.Duration(math.MaxInt64)

// round is one timed run of a messaging workload on one broker. One goroutine owns all of it.
type round struct {
	topology   *topology
	workload   *Workload
	options    *Options
	bodies     *bodies
	poller     *poller
	queues     []subscription // the part that a queue's consumers share
	clients    []*client
	publishers []*client
	copies     int // deliveries a publish
	holdBack   int // publishes that may be undelivered

	origin    time.Duration
	timedFrom time.Duration // latencies count for messages sent from this time on
	phase     phase
	published int
	inFlight  int
	delivered int

	start, stop         reading // the ends of the timing phase
	latencies, sendLags latencies
	peakRssAnon         int64
	progress            int
	progressAt          time.Duration
}

func runRound(ctx context.Context, t *topology, options *Options) (Figures, error) {
	poller, err := newPoller()
	if err != nil {
		return Figures{}, err
	}
	defer poller.close()
	w := t.workload
	r := &round{
		topology: t, workload: w, options: options, poller: poller, bodies: newBodies(w.BodyBytes),
		copies: w.copies(), holdBack: w.holdBack() / w.copies(), timedFrom: options.WarmUp,
		latencies: newLatencies(), sendLags: newLatencies(),
	}
	defer func() {
		for _, c := range r.clients {
			c.release()
		}
	}()
	if err := r.connect(ctx); err != nil {
		return Figures{}, err
	}
	if err := r.loop(ctx); err != nil {
		return Figures{}, err
	}
	figures, err := r.figures()
	if err != nil {
		return Figures{}, err
	}
	return figures, r.disconnect()
}

func (r *round) clock() time.Duration { return clock() - r.origin }

func (r *round) connect(ctx context.Context) error {
	w := r.workload
	sources := w.Publishers * w.priorityLevels()
	for q := range w.Queues {
		sub := subscription{queue: r.topology.queue(q), arrived: make([]ledger, sources)}
		if w.Exchange != "fanout" {
			sub.lane = q
		}
		if w.Pattern == Requeue {
			sub.returned = make([]ledger, sources)
		}
		r.queues = append(r.queues, sub)
	}
	addConsumer, addPublisher := r.addConsumer, r.addPublisher
	if w.Pattern == MQTT {
		addConsumer, addPublisher = r.addMQTTSubscriber, r.addMQTTPublisher
	}
	if r.topology.broker.AMQP10 {
		addConsumer, addPublisher = r.addReceiver, r.addSender
	}
	for i := range w.Consumers + w.Publishers {
		err := context.Cause(ctx)
		switch {
		case err != nil:
		case i < w.Consumers:
			err = addConsumer(i)
		default:
			err = addPublisher(i - w.Consumers)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) startConsumers() error {
	for _, c := range r.clients[:r.workload.Consumers] {
		c.subscribe()
		if err := c.transmit(); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) finished() bool {
	return r.phase == draining && r.inFlight == 0 && r.delivered == r.published*r.copies
}

func (r *round) loop(ctx context.Context) error {
	r.origin = clock()
	switch r.workload.Pattern {
	case Backlog:
		r.timedFrom = never
	case Get:
		if err := r.startConsumers(); err != nil {
			return err
		}
	}
	var nextTick time.Duration
	for pass := 0; ; pass++ {
		now := r.clock()
		if err := r.advance(now); err != nil || r.finished() {
			return err
		}
		if now >= nextTick {
			nextTick = now + tick
			if err := r.watch(ctx, now); err != nil {
				return err
			}
		}
		timeout, err := r.publish(pass, now)
		if err != nil {
			return err
		}
		events, err := r.poller.wait(timeout)
		if err != nil {
			return err
		}
		for _, event := range events {
			if event.Fd != alarmIndex {
				if err := r.clients[event.Fd].serve(event.Events); err != nil {
					return err
				}
			}
		}
	}
}

func (c *client) serve(events uint32) error {
	if events != unix.EPOLLOUT {
		if err := c.receive(); err != nil {
			return err
		}
	}
	// Refilling the window at once keeps the broker busy while the loop reads deliveries.
	if c.publisher != nil && !c.blocked {
		return c.publish()
	}
	return c.transmit()
}

// publish gives each publisher a batch, starting with a different one each pass, and returns how long
// the loop may then sleep.
func (r *round) publish(pass int, now time.Duration) (time.Duration, error) {
	w, next := r.workload, never
	first := pass % len(r.publishers)
	for _, part := range [2][]*client{r.publishers[first:], r.publishers[:first]} {
		for _, c := range part {
			if w.Rate == 0 || c.publisher.due(w) <= now {
				if err := c.publish(); err != nil {
					return 0, err
				}
			}
			switch {
			case c.allowance() <= 0:
			case w.Rate == 0:
				next = 0
			default:
				next = min(next, c.publisher.due(w))
			}
		}
	}
	if next == never {
		return tick, nil
	}
	if w.Rate > 0 {
		next -= min(wakeLead, time.Second/time.Duration(5*w.Rate))
	}
	if now = r.clock(); next <= now {
		return 0, nil
	}
	return tick, r.poller.setAlarm(next, now)
}

// advance moves to the next phase when its time has come.
func (r *round) advance(now time.Duration) (err error) {
	backlog := r.workload.Pattern == Backlog
	switch {
	case r.phase == warming && (backlog || now >= r.options.WarmUp):
		r.phase = timing
		r.start, err = r.read()
	case r.phase == timing && backlog:
		if r.published == r.workload.Messages && r.inFlight == 0 {
			r.phase = draining
			if r.stop, err = r.read(); err == nil {
				err = r.startConsumers()
			}
		}
	case r.phase == timing && now >= r.start.at-r.origin+r.options.Duration:
		r.phase = draining
		r.stop, err = r.read()
	}
	return err
}

func (r *round) read() (reading, error) { return takeReading(r.topology.broker.PID, r.delivered) }

func (r *round) watch(ctx context.Context, now time.Duration) error {
	if pid := r.topology.broker.PID; pid != 0 && r.workload.Pattern == Backlog {
		bytes, err := processRssAnon(pid)
		if err != nil {
			return err
		}
		r.peakRssAnon = max(r.peakRssAnon, bytes)
	}
	progress := 2*r.published - r.inFlight + r.delivered
	if idle := r.inFlight == 0 && r.delivered == r.published*r.copies; idle || progress != r.progress {
		r.progress, r.progressAt = progress, now
	}
	if now-r.progressAt > r.options.StallTimeout {
		return r.diagnose()
	}
	return context.Cause(ctx)
}

// diagnose tells a broker that has stopped from one that has dropped messages.
func (r *round) diagnose() error {
	expected := r.published * r.copies
	silence := fmt.Sprintf("nothing moved for %v", r.options.StallTimeout)
	if slices.ContainsFunc(r.clients, func(c *client) bool { return c.blocked }) {
		return fmt.Errorf("%w: %s, and it is not reading", ErrStalled, silence)
	}
	if r.inFlight > 0 && !r.workload.Pattern.isRPC() {
		return fmt.Errorf("%w: %s, with %d messages unconfirmed", ErrStalled, silence, r.inFlight)
	}
	if r.workload.Pattern == MQTT {
		return fmt.Errorf("%w: %d of %d never arrived; %s", ErrLost, expected-r.delivered, expected, silence)
	}
	depth, err := r.topology.depth()
	switch {
	case err != nil:
		return fmt.Errorf("%s, with %d messages undelivered: %w", silence, expected-r.delivered, err)
	case depth > 0:
		return fmt.Errorf("%w: %s, with %d messages ready in its queues", ErrStalled, silence, depth)
	}
	return fmt.Errorf("%w: %d of %d never arrived; %s and the queues are empty", ErrLost, expected-r.delivered, expected, silence)
}

func (r *round) figures() (Figures, error) {
	if r.workload.Pattern != Backlog {
		f, err := figuresBetween(r.start, r.stop, &r.latencies)
		f.SendLagP99 = r.sendLags.percentile(99)
		return f, err
	}
	drained, err := r.read()
	if err != nil {
		return Figures{}, err
	}
	f, err := figuresBetween(r.start, drained, &r.latencies)
	f.FillRate = float64(r.published) / (r.stop.at - r.start.at).Seconds()
	f.Rate = float64(r.delivered) / (drained.at - r.stop.at).Seconds()
	f.PeakRssAnon = float64(r.peakRssAnon)
	return f, err
}

// disconnect closes the clients and checks that nothing is left to be delivered again.
func (r *round) disconnect() error {
	for _, c := range r.clients {
		if err := c.leave(); err != nil {
			return err
		}
	}
	if r.workload.Pattern == MQTT {
		return nil
	}
	if r.workload.InStream {
		r.topology.streamed += r.published
		return nil
	}
	depth, err := r.topology.depth()
	if err == nil && depth > 0 {
		return fmt.Errorf("%w: the queues still hold %d messages after all were delivered and acknowledged", ErrRepeated, depth)
	}
	return err
}
