package ctl

import (
	"net/url"
	"slices"
	"strings"
)

// table is the columns that a listing can have. Each is written "name", or "name=field" if the API
// calls it something else; a field may be nested, as in "queue.name".
type table struct {
	defaults, others string
	// embedsJSON is whether "value", "definition" and "limits" are shown as JSON text.
	embedsJSON bool
}

type column struct {
	name  string
	field []string
}

// columnChoice is the arguments of a listing whose columns can be chosen.
type columnChoice struct {
	Columns []string `arg:"" optional:"" name:"column" help:"The columns to show. An unknown one gets the list."`
}

// choose returns the named columns, or the default ones.
func (t table) choose(names []string) ([]column, error) {
	var known []column
	for spec := range strings.FieldsSeq(t.defaults + " " + t.others) {
		name, field, renamed := strings.Cut(spec, "=")
		if !renamed {
			field = name
		}
		known = append(known, column{name, strings.Split(field, ".")})
	}
	names = strings.FieldsFunc(strings.Join(names, ","), func(r rune) bool { return r == ',' })
	if len(names) == 0 {
		return known[:len(strings.Fields(t.defaults))], nil
	}
	var chosen []column
	for _, name := range names {
		at := slices.IndexFunc(known, func(c column) bool { return c.name == name })
		if at < 0 {
			return nil, failf(exitUsage, "Info key %s is not supported; choose from: %s", name, strings.Join(namesOf(known), ", "))
		}
		chosen = append(chosen, known[at])
	}
	return chosen, nil
}

func namesOf(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

// list prints the objects at a path, asking only for the fields that it shows.
func (s *session) list(t table, path string, names []string) error {
	columns, err := t.choose(names)
	if err != nil {
		return err
	}
	var fields []string
	for _, c := range columns {
		fields = append(fields, c.field[0])
	}
	return s.listSome(t, path+"?columns="+url.QueryEscape(strings.Join(fields, ",")), names, func(object) bool { return true })
}

// listSome prints the objects at a path that admit accepts. It may add fields to them.
func (s *session) listSome(t table, path string, names []string, admit func(object) bool) error {
	return s.printRows(t, names, func(add func(object)) error {
		return s.api.Each(s.ctx, path, func(row object) {
			if admit(row) {
				add(row)
			}
		})
	})
}

// printRows prints the rows that fetch gives. A wrong column is refused first.
func (s *session) printRows(t table, names []string, fetch func(add func(object)) error) error {
	rows, err := s.newSheet(t, names)
	if err != nil {
		return err
	}
	if err := fetch(rows.add); err != nil {
		return err
	}
	s.printSheet(rows)
	return nil
}

// listIn is list for a path that is missing only if the virtual host is.
func (s *session) listIn(vhost string, t table, path string, names []string) error {
	return noSuchVHost(s.list(t, path, names), vhost)
}
