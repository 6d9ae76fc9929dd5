package migrate

import (
	"fmt"
	"strings"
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
