package migrate

import (
	"encoding/json"
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/internal/shovel"
)

// relayTitles names the parameters that define shovels and federation.
var relayTitles = map[string]string{
	shovel.Component: "Shovel", federation.UpstreamComponent: "Federation upstream", federation.SetComponent: "Federation upstream set",
}

func (p *Plan) dropRefusedRelays() {
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return p.relayProblem(entry) != nil }) {
		p.leave("%s %s: %v.", relayTitles[text(entry, "component")], nameOf(entry), p.relayProblem(entry))
	}
}

// relayProblem says why the destination would refuse a parameter, if it is one of relayTitles.
func (p *Plan) relayProblem(entry object) error {
	component, value := text(entry, "component"), encode(entry["value"])
	if definitions.Connects(component) {
		keys, err := relayKeys(entry)
		if err != nil {
			return err
		}
		value = encode(keys)
	}
	if component == shovel.Component && definitions.SpeaksAMQP10(value) {
		return errors.New("it needs AMQP 1.0, which Leveret's shovels do not speak")
	}
	return definitions.Validate(broker.Parameter{Component: component, Name: text(entry, "name"), Value: value, Owner: p.destination.api.User})
}

// relayKeys also reads the list of pairs that old versions of RabbitMQ export.
func relayKeys(entry object) (keys definitions.Object[json.RawMessage], err error) {
	err = decode(entry["value"], &keys)
	return keys, err
}

// pauseRelays keeps the copies from taking messages that the source's own shovels, links and consumers still serve.
func (p *Plan) pauseRelays() {
	for _, entry := range p.definitions.entries("parameters") {
		component := text(entry, "component")
		if !definitions.Connects(component) {
			continue
		}
		keys, _ := relayKeys(entry) // those that cannot be read were dropped
		keys[relay.PausedKey] = encode(true)
		entry["value"] = keys
		command := "resume_shovel"
		if component == federation.UpstreamComponent {
			command = "resume_federation_upstream"
		}
		p.caution("%s %s is copied paused. Delete it at the source, then start it with %s.", relayTitles[component], nameOf(entry), command)
	}
}

// keepOwnUpstreams leaves an upstream that was set at the destination as it is. While two brokers federate
// with each other, each has an upstream for the other under one name, which their policies share.
func (p *Plan) keepOwnUpstreams(record copied) {
	own := make(map[string]bool)
	for _, entry := range p.destination.definitions.entries("parameters") {
		id := identify("parameters", entry)
		own[id] = entry["component"] == federation.UpstreamComponent && record[id] == ""
	}
	for _, entry := range p.definitions.remove("parameters", func(entry object) bool { return own[identify("parameters", entry)] }) {
		p.leave("Federation upstream %s: the destination has its own of that name.", nameOf(entry))
	}
}

// dropLinkParts leaves out what other brokers' federation links have made at the source. Copies would fill and never be read.
func (p *Plan) dropLinkParts() {
	for _, section := range []string{"queues", "exchanges"} {
		p.definitions.removeBound(section, func(entry object) bool {
			arguments, _ := entry["arguments"].(object)
			return arguments[federation.PurposeArgument] != nil
		})
	}
}
