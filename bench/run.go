package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// maxRoundTime keeps a round well within what a stamp can count.
const maxRoundTime = 12 * time.Hour

// Options are the settings of a run. A zero takes the default.
type Options struct {
	Rounds       int           // default 3
	Duration     time.Duration // of the timed part of a round; default 5 s
	WarmUp       time.Duration // default 1 s
	StallTimeout time.Duration // how long a broker may be silent; default 30 s
	Progress     io.Writer     // gets a line for each round
}

func (o *Options) complete(workloads []Workload) error {
	timed := slices.ContainsFunc(workloads, func(w Workload) bool { return w.Pattern != Backlog })
	switch {
	case o.Rounds < 0 || o.Duration < 0 || o.WarmUp < 0 || o.StallTimeout < 0:
		return errors.New("rounds and times must be positive")
	case o.Duration > maxRoundTime-o.WarmUp:
		return fmt.Errorf("a round must not be longer than %v", maxRoundTime)
	case !timed && o.Duration != 0:
		return errors.New("duration has no effect on a backlog workload, whose length is its number of messages")
	}
	o.Rounds = cmp.Or(o.Rounds, 3)
	o.Duration = cmp.Or(o.Duration, 5*time.Second)
	o.WarmUp = cmp.Or(o.WarmUp, time.Second)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)
	o.Progress = cmp.Or(o.Progress, io.Discard)
	return nil
}

// Run measures each workload on each broker. It deletes what it declared, even if ctx is cancelled.
// With an error, the report holds the workloads that had finished.
func Run(ctx context.Context, brokers []Broker, workloads []Workload, options Options) (Report, error) {
	report := Report{Results: []Result{}}
	if err := validate(brokers, workloads); err != nil {
		return report, err
	}
	if err := options.complete(workloads); err != nil {
		return report, err
	}
	for i := range workloads {
		fmt.Fprintf(options.Progress, "%s (%d of %d)\n", workloads[i].Name, i+1, len(workloads))
		result, err := runWorkload(ctx, brokers, &workloads[i], &options)
		if err != nil {
			return report, err
		}
		report.Results = append(report.Results, result)
	}
	return report, nil
}

func validate(brokers []Broker, workloads []Workload) error {
	if len(brokers) == 0 {
		return errors.New("there is no broker to measure")
	}
	for i, b := range brokers {
		if slices.ContainsFunc(brokers[:i], func(other Broker) bool { return other.Name == b.Name }) {
			return fmt.Errorf("two brokers are called %q; add ?name= to their URLs", b.Name)
		}
	}
	for _, w := range workloads {
		if err := w.validate(); err != nil {
			return fmt.Errorf("workload %s: %w", w.Name, err)
		}
		if i := slices.IndexFunc(brokers, func(b Broker) bool { return b.MQTT != (w.Pattern == MQTT) }); i >= 0 {
			return fmt.Errorf("workload %s cannot run on %s: the group mqtt is for mqtt:// URLs, and all others are for amqp://", w.Name, brokers[i].Name)
		}
		if i := slices.IndexFunc(brokers, func(b Broker) bool { return b.AMQP10 }); i >= 0 {
			if err := w.checkAMQP10(); err != nil {
				return fmt.Errorf("workload %s cannot run on %s: %w", w.Name, brokers[i].Name, err)
			}
		}
	}
	return nil
}

func runWorkload(ctx context.Context, brokers []Broker, w *Workload, options *Options) (result Result, err error) {
	result.Workload = *w
	var topologies []*topology
	defer func() {
		for _, t := range topologies {
			err = errors.Join(err, t.remove())
		}
	}()
	for i := range brokers {
		t := newTopology(&brokers[i], w, options.StallTimeout)
		topologies = append(topologies, t)
		result.Outcomes = append(result.Outcomes, Outcome{Broker: t.broker.Name})
		if w.Pattern == MQTT { // its subscribers make their own sessions
			continue
		}
		if w.Bindings > 0 {
			fmt.Fprintf(options.Progress, "  %s: making %d bindings\n", t.broker.Name, w.Bindings)
		}
		if err := t.withConnection(func(c *connection) error { return t.declare(ctx, c) }); err != nil {
			return result, fmt.Errorf("setting up %s on %s: %w", w.Name, t.broker.Name, err)
		}
	}
	run := runRound
	if w.Pattern.isChurn() {
		run = runChurn
	}
	for round := range options.Rounds {
		for i, t := range topologies {
			figures, err := run(ctx, t, options)
			if err != nil {
				return result, fmt.Errorf("%s on %s: %w", w.Name, t.broker.Name, err)
			}
			fmt.Fprintf(options.Progress, "  round %d of %d, %s: %s/s\n", round+1, options.Rounds, t.broker.Name, figure(figures.Rate))
			result.Outcomes[i].Rounds = append(result.Outcomes[i].Rounds, figures)
		}
	}
	result.summarize()
	return result, nil
}
