package migrate

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/shovel"
)

const hashExchange = "x-consistent-hash"

// reviewDefinitions takes out what would fail the import, and says what will work otherwise than at the source.
func (p *Plan) reviewDefinitions() {
	p.dropTemporaries()
	p.dropLinkParts()
	p.dropUnknownExchanges()
	p.dropUnreadablePermissions()
	p.dropUnknownParameters()
	p.dropRefusedRelays()
	p.stateQueueTypes()
	for _, exchange := range p.definitions.entries("exchanges") {
		arguments, _ := exchange["arguments"].(object)
		if exchange["type"] == "x-delayed-message" {
			p.leave("Messages that wait inside the delayed exchange %s cannot be read. Run again once they are due.", nameOf(exchange))
		}
		if exchange["type"] == hashExchange || arguments["x-delayed-type"] == hashExchange {
			p.leave("Exchange %s hashes keys to other queues than at the source. To keep each key's order, let its queues drain before publishers use it.", nameOf(exchange))
		}
	}
}

// stateQueueTypes adds what RabbitMQ 3 leaves out of an export, or a classic queue would get its vhost's default type.
func (p *Plan) stateQueueTypes() {
	entries := p.definitions.index("queues")
	for _, q := range p.queues {
		if entry := entries[q.name()]; entry != nil && q.Type != "" {
			entry["type"] = q.Type
		}
	}
}

func (p *Plan) dropUnknownParameters() {
	known := []string{
		broker.ComponentPolicy, broker.ComponentOperatorPolicy, broker.ComponentLimits, shovel.Component, federation.UpstreamComponent, federation.SetComponent,
	}
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return !slices.Contains(known, text(entry, "component")) }) {
		p.leave("Parameter %s: Leveret has no %s.", nameOf(entry), entry["component"])
	}
}

// dropTemporaries keeps what a migration left at the source from being copied.
func (p *Plan) dropTemporaries() {
	for _, user := range p.definitions.remove("users", isTemporaryUser) {
		p.definitions.remove("permissions", func(entry object) bool { return entry["user"] == user["name"] })
	}
	p.definitions.remove("global_parameters", func(entry object) bool {
		return entry["name"] == copiedParameter || strings.HasPrefix(text(entry, "name"), bookmarkPrefix+"/")
	})
}

func (p *Plan) dropUnknownExchanges() {
	for _, exchange := range p.definitions.removeBound("exchanges", func(entry object) bool { return !p.destination.hasExchangeType(text(entry, "type")) }) {
		p.leave("Exchange %s and its bindings: Leveret has no type %s.", nameOf(exchange), exchange["type"])
	}
}

// dropUnreadablePermissions leaves out the permissions whose patterns Leveret cannot read, which shuts the user out.
// Leaving out a topic permission would do the opposite, so those are left to fail the import.
func (p *Plan) dropUnreadablePermissions() {
	problem := func(entry object) error {
		for _, right := range []string{"configure", "write", "read"} {
			if _, err := auth.ParsePattern(text(entry, right)); err != nil {
				return err
			}
		}
		return nil
	}
	for _, entry := range p.definitions.remove("permissions", func(entry object) bool { return problem(entry) != nil }) {
		p.leave("The permissions of user '%s' in vhost '%s', who cannot connect until you set them: %v.", entry["user"], entry["vhost"], problem(entry))
	}
}

// reviewQueues drops the queues that cannot be read or are not chosen, and warns of those that need care.
func (p *Plan) reviewQueues() error {
	p.leaveAll("Exclusive queues belong to their connections, whose clients will declare them again",
		p.dropQueues(func(q queue) bool { return q.Exclusive }))
	p.leaveAll("Queues that the source named cannot be declared elsewhere, and keep their messages",
		p.dropQueues(func(q queue) bool { return strings.HasPrefix(q.Name, "amq.") }))
	p.leaveAll("Queues that hold messages for another broker's federation link stay with that link",
		p.dropQueues(func(q queue) bool { return field.Text(q.arguments(), federation.PurposeArgument) != "" }))
	if err := p.chooseQueues(); err != nil {
		return err
	}
	var waiting int64
	for _, q := range p.queues {
		waiting += q.Messages
	}
	if !p.options.Messages {
		if waiting > 0 {
			p.leave("About %s queued messages stay at the source, unless you add --messages.", humanize.Comma(waiting))
		}
		return nil
	}
	p.Messages = waiting
	p.cautionAll("Consumers at the source will take some of the messages, and what they hold unacknowledged is not moved",
		p.queueNames(func(q queue) bool { return q.Consumers > 0 }))
	p.cautionAll("Streams are copied, not emptied, and their offsets start again at 0", p.queueNames(queue.isStream))
	return nil
}

func (p *Plan) queueNames(matches func(queue) bool) (names []string) {
	for _, q := range p.queues {
		if matches(q) {
			names = append(names, q.String())
		}
	}
	return names
}

// dropQueues takes the matching queues out of the plan, and returns their names.
func (p *Plan) dropQueues(matches func(queue) bool) []string {
	names := p.queueNames(matches)
	p.queues = slices.DeleteFunc(p.queues, matches)
	return names
}
