package migrate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/definitions"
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

// removeBound is remove for queues or exchanges, and takes out their bindings too.
func (e export) removeBound(section string, matches func(object) bool) []object {
	removed, kind := e.remove(section, matches), strings.TrimSuffix(section, "s")
	gone := make(map[name]bool)
	for _, entry := range removed {
		gone[nameOf(entry)] = true
	}
	e.remove("bindings", func(binding object) bool {
		isGone := func(field string) bool { return gone[name{text(binding, "vhost"), text(binding, field)}] }
		return kind == "exchange" && isGone("source") || binding["destination_type"] == kind && isGone("destination")
	})
	return removed
}

func (e export) add(section string, entry object) {
	list, _ := e[section].([]any)
	e[section] = append(list, entry)
}

func (e export) counts() definitions.Counts {
	counts := definitions.Counts{}
	for section := range e {
		counts[section] = len(e.entries(section))
	}
	return counts
}

// index returns a section's entries by their names.
func (e export) index(section string) map[name]object {
	entries := make(map[name]object)
	for _, entry := range e.entries(section) {
		entries[nameOf(entry)] = entry
	}
	return entries
}

// name is that of an entry. A user, a vhost and a global parameter are in no vhost.
type name struct{ vhost, name string }

func nameOf(entry object) name { return name{text(entry, "vhost"), text(entry, "name")} }

func (n name) String() string { return fmt.Sprintf("'%s' in vhost '%s'", n.name, n.vhost) }

// decode reads part of an export into a type.
func decode(value, into any) error {
	return definitions.Decode(encode(value), into)
}

func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value) // it came from JSON
	return data
}

func hasTag(user object, tag string) bool {
	var tags definitions.Tags
	return decode(user["tags"], &tags) == nil && slices.Contains(tags, tag)
}

func text(entry object, field string) string {
	value, _ := entry[field].(string)
	return value
}
