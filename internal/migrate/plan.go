// Package migrate copies a running RabbitMQ's definitions to Leveret and moves its messages.
//
// [Survey] only reads, and [Plan.Run] does the work, one queue at a time on the caller's goroutine.
// A run keeps no state outside the two brokers, so it may be killed anywhere and run again.
package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

// Options says what to migrate.
type Options struct {
	Source, Destination *management.Client
	// SourceAMQP and DestinationAMQP are URLs that replace the addresses that the brokers report.
	SourceAMQP, DestinationAMQP string
	Messages                    bool
}

// Plan is what a migration will do. Its lists are sentences for the operator, with names unescaped.
type Plan struct {
	Steps, LeftBehind, Cautions []string
	// Messages is about how many will be moved: RabbitMQ's counts lag by some seconds.
	Messages int64

	source, destination *end
	sourceName          string
	movesMessages       bool
	definitions         export
	// ownUser is the source's version of the user that the destination is reached as. It is imported last.
	ownUser object
	queues  []queue
}

// Survey reads both brokers and changes neither.
func Survey(ctx context.Context, options Options) (*Plan, error) {
	p := &Plan{
		LeftBehind:    []string{},
		Cautions:      []string{},
		source:        &end{role: "source", api: options.Source},
		destination:   &end{role: "destination", api: options.Destination},
		movesMessages: options.Messages,
	}
	from, err := options.Source.Overview(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking the source: %w", err)
	}
	to, err := options.Destination.Overview(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking the destination: %w", err)
	}
	p.sourceName = from.ClusterName
	if err := options.Source.Get(ctx, "/definitions", &p.definitions); err != nil {
		return nil, fmt.Errorf("reading the source's definitions, which takes an administrator: %w", err)
	}
	if err := options.Source.Get(ctx, "/queues?columns="+queueColumns, &p.queues); err != nil {
		return nil, fmt.Errorf("listing the source's queues: %w", err)
	}
	p.reviewServices(from)
	p.reviewDefinitions(to)
	p.Steps = append(p.Steps, fmt.Sprintf("Copy %s from %s %s at %s to %s, replacing users, policies and parameters of the same name.",
		p.definitions.census(), from.ProductName, from.ProductVersion, options.Source.Place, options.Destination.Place))
	p.reviewQueues()
	if options.Messages {
		if err := p.planMoving(options, from, to); err != nil {
			return nil, err
		}
	}
	if own := p.definitions.remove("users", func(user object) bool { return user["name"] == options.Destination.User }); len(own) > 0 {
		p.ownUser = own[0]
		p.Steps = append(p.Steps, fmt.Sprintf("Last, give user '%s', whose login this command uses, the password and tags that they have at the source.", options.Destination.User))
	}
	return p, nil
}

func (p *Plan) planMoving(options Options, from, to management.Overview) error {
	if err := p.source.locate(options.SourceAMQP, from); err != nil {
		return fmt.Errorf("--from-amqp: %w", err)
	}
	if err := p.destination.locate(options.DestinationAMQP, to); err != nil {
		return fmt.Errorf("--to-amqp: %w", err)
	}
	if p.destination.amqp.User != nil {
		return errors.New("--to-amqp takes no login: messages are published as a temporary user with the impersonator tag")
	}
	places := "both brokers"
	if p.source.amqp.User != nil {
		places = "the destination"
	}
	p.Steps = append(p.Steps,
		fmt.Sprintf("Add a temporary user to %s, and remove it afterwards.", places),
		fmt.Sprintf("Move about %s messages of %s from %s to %s. Each leaves the source once the destination has confirmed it.",
			humanize.Comma(p.Messages), counted(len(p.queues), "queue"), p.source.amqp.Redacted(), p.destination.amqp))
	p.leave("A moved message shows the exchange '%s' instead of its own, unless it came through the default exchange, and its time to live starts again.", carrierExchange)
	p.caution("If the command is killed, run it again. Nothing is lost, but up to %s messages that were under way may arrive twice.", humanize.Comma(maxWindow))
	return nil
}

func (p *Plan) leave(format string, args ...any) {
	p.LeftBehind = append(p.LeftBehind, fmt.Sprintf(format, args...))
}

func (p *Plan) caution(format string, args ...any) {
	p.Cautions = append(p.Cautions, fmt.Sprintf(format, args...))
}

func counted(n int, noun string) string { return english.Plural(n, noun, "") }
