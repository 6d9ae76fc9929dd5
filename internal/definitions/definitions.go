// Package definitions reads and writes RabbitMQ's JSON for users, vhosts, policies, queues and the
// rest, one at a time for the HTTP API and all together as an export.
//
// It holds no state. Whatever is slow, such as hashing passwords, is done by [Parse], so that
// [Definitions.Apply] holds the broker's lock only to make the change.
package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

// Definitions is an export of a broker or of one vhost.
type Definitions struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`

	Users            section[User]            `json:"users,omitzero"`
	VHosts           section[VHost]           `json:"vhosts,omitzero"`
	Permissions      section[Permission]      `json:"permissions,omitzero"`
	TopicPermissions section[TopicPermission] `json:"topic_permissions,omitzero"`
	GlobalParameters section[Parameter]       `json:"global_parameters,omitzero"`
	Parameters       section[Parameter]       `json:"parameters"`
	Policies         section[Policy]          `json:"policies"`
	Queues           section[Queue]           `json:"queues"`
	Exchanges        section[Exchange]        `json:"exchanges"`
	Bindings         section[Binding]         `json:"bindings"`
}

// section is a list whose errors say which entry they are about.
type section[T any] []T

func (s *section[T]) parse(sections map[string]json.RawMessage, title string) error {
	var entries []json.RawMessage
	if data := sections[title]; data != nil && json.Unmarshal(data, &entries) != nil {
		return fmt.Errorf("%s must be a list", title)
	}
	if len(entries) > maxEntries {
		return fmt.Errorf("%s has %d entries, and the limit is %d", title, len(entries), maxEntries)
	}
	for i, data := range entries {
		var entry T
		// RabbitMQ takes queues and exchanges to be durable unless they say otherwise.
		switch e := any(&entry).(type) {
		case *Queue:
			e.Durable = true
		case *Exchange:
			e.Durable = true
		}
		if err := Decode(data, &entry); err != nil {
			var named struct{ Name, User, Source string }
			_ = json.Unmarshal(data, &named) // the name is a courtesy; the number finds the entry
			return fmt.Errorf("%s, entry %d ('%s'): %w", title, i+1, cmp.Or(named.Name, named.User, named.Source), err)
		}
		*s = append(*s, entry)
	}
	return nil
}

// maxEntries bounds each section.
const maxEntries = 1_000_000

// Parse reads an export of RabbitMQ 3.8 or later, or of Leveret, and hashes any plain passwords in it.
func Parse(data []byte) (*Definitions, error) {
	var sections map[string]json.RawMessage
	if err := Decode(data, &sections); err != nil {
		return nil, err
	}
	if sections == nil {
		return nil, errors.New("definitions must be a JSON object")
	}
	d := &Definitions{}
	err := cmp.Or(
		d.Users.parse(sections, "users"),
		d.VHosts.parse(sections, "vhosts"),
		d.Permissions.parse(sections, "permissions"),
		d.TopicPermissions.parse(sections, "topic_permissions"),
		d.GlobalParameters.parse(sections, "global_parameters"),
		d.Parameters.parse(sections, "parameters"),
		d.Policies.parse(sections, "policies"),
		d.Queues.parse(sections, "queues"),
		d.Exchanges.parse(sections, "exchanges"),
		d.Bindings.parse(sections, "bindings"),
	)
	if err != nil {
		return nil, err
	}
	for i := range d.Users {
		if err := d.Users[i].Hash(); err != nil {
			return nil, fmt.Errorf("user '%s': %w", d.Users[i].Name, err)
		}
	}
	return d, nil
}
