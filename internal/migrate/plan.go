// Package migrate copies a running RabbitMQ's definitions to Leveret and moves its messages.
//
// [Survey] only reads, and [Plan.Run] does the work, one queue at a time on the caller's goroutine.
// A run keeps no state outside the two brokers, so it may be killed anywhere and run again.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/internal/pattern"
	"github.com/leveretmq/leveret/internal/policy"
)

var errSameBroker = errors.New("the source and the destination are the same broker")

// Options says what to migrate.
type Options struct {
	Source, Destination *management.Client
	// SourceAMQP and DestinationAMQP are URLs that replace the addresses that the brokers report.
	SourceAMQP, DestinationAMQP string
	Definitions, Messages       bool
	// VHosts are those to migrate, and Queues picks the queues in them whose messages move. Nil means all.
	VHosts []string
	Queues *pattern.Pattern
}

// Plan is what a migration will do. Its lists are sentences for the operator, with names unescaped.
type Plan struct {
	Steps, LeftBehind, Cautions []string
	// Failures name the queues that cannot be moved as things stand. A run moves the others, and then fails.
	Failures []string
	// Obstacle is why the run cannot start, or nil.
	Obstacle error
	// Messages is about how many will be moved: RabbitMQ's counts lag by some seconds.
	Messages int64

	options             Options
	source, destination *end
	// definitions is what will be imported: the source's, less what is not chosen or cannot carry over.
	definitions export
	// lastDefinitions holds the user that the destination is reached as, whose password may change.
	lastDefinitions export
	removesGuest    bool
	queues          []queue
	// lostExchanges are those of the source that the destination will not have.
	lostExchanges map[name]object
}

// Survey reads both brokers and changes neither.
func Survey(ctx context.Context, options Options) (*Plan, error) {
	p := &Plan{
		LeftBehind: []string{}, Cautions: []string{}, Failures: []string{},
		options:     options,
		source:      &end{role: "source", api: options.Source},
		destination: &end{role: "destination", api: options.Destination},
	}
	if err := p.source.survey(ctx); err != nil {
		return nil, err
	}
	if err := p.destination.survey(ctx); err != nil {
		return nil, err
	}
	if from, to := p.source.overview, p.destination.overview; from.SameBroker(to) {
		return nil, errSameBroker
	}
	if err := p.destination.checkIsCurrent(ctx); err != nil {
		return nil, err
	}
	if err := p.choose(); err != nil {
		return nil, err
	}
	p.reviewServices()
	if options.Definitions {
		p.planCopying(ctx)
	} else {
		p.definitions = export{}
	}
	if err := p.reviewQueues(); err != nil {
		return nil, err
	}
	if err := p.compareQueues(ctx); err != nil {
		return nil, err
	}
	if options.Messages {
		if err := p.planMoving(ctx); err != nil {
			return nil, err
		}
	}
	if p.lastDefinitions != nil {
		p.step("Last, give user '%s', whose login this command uses, the password and tags that they have at the source.", options.Destination.User)
	}
	return p, nil
}

func (p *Plan) planCopying(ctx context.Context) {
	p.reviewDefinitions()
	copied := p.skipCopied()
	p.pauseRelays()
	from := p.source.overview
	p.step("Copy %s from %s %s at %s to %s, replacing users, permissions, policies and parameters of the same name.",
		p.definitions.counts(), from.ProductName, from.ProductVersion, p.source.api.Place, p.destination.api.Place)
	p.removesGuest = p.hasStrayGuest()
	if p.removesGuest {
		p.step("Delete the destination's user 'guest', whose password everybody knows: the source has no such user.")
	}

	report, err := p.destination.api.CheckImport(ctx, p.definitions)
	if err != nil {
		p.Obstacle = fmt.Errorf("the definitions cannot be imported: %w", err)
	}
	for _, note := range report.Notes {
		p.leave("%s.", strings.ToUpper(note[:1])+note[1:])
	}

	// The user whom this command logs in as comes last, and until then does not count as copied.
	own := p.definitions.remove("users", func(user object) bool { return user["name"] == p.destination.api.User })
	if len(own) > 0 {
		p.lastDefinitions = export{"users": own}
		p.lastDefinitions.add("global_parameters", copied.parameter())
		delete(copied, identify("users", own[0]))
	}
	p.definitions.add("global_parameters", copied.parameter())
}

func (p *Plan) planMoving(ctx context.Context) error {
	if err := p.source.locate(p.options.SourceAMQP); err != nil {
		return fmt.Errorf("--from-amqp: %w", err)
	}
	if err := p.destination.locate(p.options.DestinationAMQP); err != nil {
		return fmt.Errorf("--to-amqp: %w", err)
	}
	if p.destination.amqp.User != nil {
		return errors.New("--to-amqp takes no login: messages are published as a temporary user with the impersonator tag")
	}
	vhosts := slices.Sorted(maps.Keys(byVHost(p.queues)))
	p.Obstacle = cmp.Or(p.Obstacle, p.source.probe(ctx, vhosts), p.destination.probe(ctx, vhosts))

	places := "both brokers"
	if p.source.amqp.User != nil {
		places = "the destination"
	}
	p.step("Add a temporary user to %s, and remove it afterwards.", places)
	p.step("Move about %s of %s from %s to %s. Each leaves the source once the destination has confirmed it.",
		counted(int(p.Messages), "message"), counted(len(p.queues), "queue"), p.source.amqp.Redacted(), p.destination.amqp)
	p.leave("A moved message's time to live and delivery count start again.")
	p.cautionAll("A kill or a failure counts as one delivery of the messages under way, towards the source's delivery limit. Ctrl-C does not count",
		p.queueNames(func(q queue) bool { return q.deliveryLimit() != policy.Unlimited }))
	p.caution("If the command is killed, run it again. Nothing is lost, but up to %s messages that were under way may arrive twice.", humanize.Comma(maxWindow))
	return nil
}

func (p *Plan) step(format string, args ...any) {
	p.Steps = append(p.Steps, fmt.Sprintf(format, args...))
}

func (p *Plan) leave(format string, args ...any) {
	p.LeftBehind = append(p.LeftBehind, fmt.Sprintf(format, args...))
}

func (p *Plan) caution(format string, args ...any) {
	p.Cautions = append(p.Cautions, fmt.Sprintf(format, args...))
}

// leaveAll and cautionAll say one thing of all the names, if there are any.
func (p *Plan) leaveAll(text string, names []string) {
	if len(names) > 0 {
		p.leave("%s: %s.", text, strings.Join(names, ", "))
	}
}

func (p *Plan) cautionAll(text string, names []string) {
	if len(names) > 0 {
		p.caution("%s: %s.", text, strings.Join(names, ", "))
	}
}

func counted(n int, noun string) string { return english.Plural(n, noun, "") }
