package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/internal/shovel"
)

// reviewDefinitions takes out what would fail the import, and says what will have no effect.
func (p *Plan) reviewDefinitions(to management.Overview) {
	p.dropTemporaries()
	p.dropUnknownExchanges(to)
	p.dropUnreadablePermissions()
	p.reviewPolicies()
	p.reviewParameters()
}

func (p *Plan) reviewPolicies() {
	for _, entry := range p.definitions.entries("policies") {
		value, _ := json.Marshal(entry) // it came from JSON
		policy, err := broker.ParsePolicy(broker.Parameter{Component: broker.ComponentPolicy, Name: text(entry, "name"), Value: value})
		if err != nil {
			p.caution("Policy %s will fail the import until it is changed at the source: %v.", label(entry), err)
		} else if keys := policy.WithoutEffect(); len(keys) > 0 {
			p.leave("Policy %s is copied, but these keys mean nothing on one node: %s.", label(entry), strings.Join(keys, ", "))
		}
	}
}

func (p *Plan) reviewParameters() {
	known := []string{broker.ComponentPolicy, broker.ComponentOperatorPolicy, broker.ComponentLimits, shovel.Component}
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return !slices.Contains(known, text(entry, "component")) }) {
		p.leave("Parameter %s: Leveret has no %s.", label(entry), entry["component"])
	}
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return p.shovelProblem(entry) != nil }) {
		p.leave("Shovel %s: %v.", label(entry), p.shovelProblem(entry))
	}
	for _, entry := range p.definitions.entries("parameters") {
		if entry["component"] == shovel.Component {
			p.caution("Shovel %s starts at the destination at once, and goes on at the source until you delete it there.", label(entry))
		}
	}
}

// shovelProblem says why the destination would refuse a parameter, if it is a shovel.
func (p *Plan) shovelProblem(entry object) error {
	if entry["component"] != shovel.Component {
		return nil
	}
	// Old versions of RabbitMQ export a list of pairs, which is left for the destination to judge.
	keys, ok := entry["value"].(object)
	if !ok {
		return nil
	}
	if keys["src-protocol"] == "amqp10" || keys["dest-protocol"] == "amqp10" {
		return errors.New("it needs AMQP 1.0, which Leveret does not speak")
	}
	value, _ := json.Marshal(keys) // it came from JSON
	return shovel.Validate(broker.Parameter{Value: value, Owner: p.destination.api.User})
}

// dropTemporaries keeps what a killed run left at the source from being copied.
func (p *Plan) dropTemporaries() {
	for _, user := range p.definitions.remove("users", isTemporaryUser) {
		p.definitions.remove("permissions", func(entry object) bool { return entry["user"] == user["name"] })
	}
}

func (p *Plan) dropUnknownExchanges(to management.Overview) {
	dropped := make(map[[2]string]bool)
	for _, exchange := range p.definitions.remove("exchanges", func(entry object) bool {
		return !slices.Contains(to.ExchangeTypes, struct{ Name string }{text(entry, "type")})
	}) {
		dropped[[2]string{text(exchange, "vhost"), text(exchange, "name")}] = true
		p.leave("Exchange %s and its bindings: Leveret has no type %s.", label(exchange), exchange["type"])
	}
	p.definitions.remove("bindings", func(entry object) bool {
		vhost := text(entry, "vhost")
		return dropped[[2]string{vhost, text(entry, "source")}] ||
			(entry["destination_type"] == "exchange" && dropped[[2]string{vhost, text(entry, "destination")}])
	})
	for _, exchange := range p.definitions.entries("exchanges") {
		if exchange["type"] == "x-delayed-message" {
			p.leave("Messages that wait inside the delayed exchange %s cannot be read. Run again once they are due.", label(exchange))
		}
	}
}

// dropUnreadablePermissions leaves out the permissions whose patterns need PCRE, which shuts the user out.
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
	for _, entry := range p.definitions.entries("topic_permissions") {
		if err := problem(entry); err != nil {
			p.caution("A topic permission of user '%s' in vhost '%s' will fail the import until it is changed at the source: %v.", entry["user"], entry["vhost"], err)
		}
	}
}

func (p *Plan) reviewServices(from management.Overview) {
	var nodes, protocols []string
	for _, l := range from.Listeners {
		if !slices.Contains(nodes, l.Node) {
			nodes = append(nodes, l.Node)
		}
		name, _, _ := strings.Cut(l.Protocol, "/")
		served := slices.Contains([]string{"amqp", "http", "https", "clustering"}, name) && !strings.Contains(l.Protocol, "/web-")
		if !served && !slices.Contains(protocols, l.Protocol) {
			protocols = append(protocols, l.Protocol)
		}
	}
	if len(nodes) > 1 {
		p.leave("The source is a cluster of %d nodes. Leveret is one node, and keeps one copy of each queue.", len(nodes))
	}
	if len(protocols) > 0 {
		p.leave("The source also listens for %s. Leveret speaks only AMQP 0-9-1.", strings.Join(protocols, ", "))
	}
}

// reviewQueues drops the queues that cannot be read, and warns of those that need care.
func (p *Plan) reviewQueues() {
	matching := func(test func(queue) bool) (names []string) {
		for _, q := range p.queues {
			if test(q) {
				names = append(names, q.String())
			}
		}
		return names
	}
	exclusive := func(q queue) bool { return q.Exclusive }
	if names := matching(exclusive); names != nil {
		p.leave("Exclusive queues belong to their connections, whose clients will declare them again: %s.", some(names))
	}
	p.queues = slices.DeleteFunc(p.queues, exclusive)
	serverNamed := func(q queue) bool { return strings.HasPrefix(q.Name, "amq.") }
	if names := matching(serverNamed); names != nil {
		p.leave("Queues that the source named cannot be declared elsewhere, and keep their messages: %s.", some(names))
	}
	p.queues = slices.DeleteFunc(p.queues, serverNamed)
	var waiting int64
	for _, q := range p.queues {
		waiting += q.Messages
	}
	if !p.movesMessages {
		if waiting > 0 {
			p.leave("About %s queued messages stay at the source, unless you add --messages.", humanize.Comma(waiting))
		}
		return
	}
	p.Messages = waiting
	if names := matching(func(q queue) bool { return q.Consumers > 0 }); names != nil {
		p.caution("Consumers at the source will take some of the messages, and what they hold unacknowledged is not moved: %s.", some(names))
	}
	if names := matching(queue.isStream); names != nil {
		p.caution("Streams are copied, not emptied, and their offsets start again at 0: %s.", some(names))
	}
	if names := matching(func(q queue) bool { _, limited := q.deliveryLimit(); return limited }); names != nil {
		p.caution("A kill or a failure counts as one delivery of the messages under way, and the source drops or dead-letters those already at their queue's delivery limit. Ctrl-C does not count: %s.", some(names))
	}
}

// some joins the first few names.
func some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
