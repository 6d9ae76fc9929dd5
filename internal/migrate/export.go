package migrate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

type object = map[string]any

// export is a broker's definitions. It stays untyped so that fields unknown here reach the destination.
type export object

func (e export) entries(section string) (entries []object) {
	list, _ := e[section].([]any)
	for _, item := range list {
		if entry, ok := item.(object); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// remove takes the matching entries out of a section, and returns them.
func (e export) remove(section string, matches func(object) bool) (removed []object) {
	kept := []any{}
	for _, entry := range e.entries(section) {
		if matches(entry) {
			removed = append(removed, entry)
		} else {
			kept = append(kept, entry)
		}
	}
	e[section] = kept
	return removed
}

func (e export) census() string {
	var parts []string
	for _, kind := range [][2]string{
		{"vhosts", "vhost"}, {"users", "user"}, {"permissions", "permission"}, {"policies", "policy"},
		{"parameters", "parameter"}, {"exchanges", "exchange"}, {"queues", "queue"}, {"bindings", "binding"},
	} {
		parts = append(parts, counted(len(e.entries(kind[0])), kind[1]))
	}
	return strings.Join(parts, ", ")
}

func text(entry object, field string) string {
	value, _ := entry[field].(string)
	return value
}

func label(entry object) string {
	return fmt.Sprintf("'%s' in vhost '%s'", entry["name"], entry["vhost"])
}

// reviewDefinitions takes out what would fail the import, and says what will have no effect.
func (p *Plan) reviewDefinitions(to management.Overview) {
	p.dropTemporaries()
	p.dropUnknownExchanges(to)
	p.dropUnreadablePermissions()
	for _, entry := range p.definitions.entries("policies") {
		value, _ := json.Marshal(entry) // it came from JSON
		policy, err := broker.ParsePolicy(broker.Parameter{Component: broker.ComponentPolicy, Name: text(entry, "name"), Value: value})
		if err != nil {
			p.caution("Policy %s will fail the import until it is changed at the source: %v.", label(entry), err)
		} else if keys := policy.WithoutEffect(); len(keys) > 0 {
			p.leave("Policy %s is copied, but these keys mean nothing on one node: %s.", label(entry), strings.Join(keys, ", "))
		}
	}
	known := []string{broker.ComponentPolicy, broker.ComponentOperatorPolicy, broker.ComponentLimits, "shovel"}
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return !slices.Contains(known, text(entry, "component")) }) {
		p.leave("Parameter %s: Leveret has no %s.", label(entry), entry["component"])
	}
	for _, entry := range p.definitions.entries("parameters") {
		switch value, _ := entry["value"].(object); {
		case entry["component"] != "shovel":
		case value["src-protocol"] == "amqp10" || value["dest-protocol"] == "amqp10":
			p.leave("Shovel %s: Leveret does not speak AMQP 1.0.", label(entry))
		default:
			p.caution("Shovel %s starts at the destination at once, and goes on at the source until you delete it there.", label(entry))
		}
	}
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
