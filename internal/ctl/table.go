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
	rows, err := s.newSheet(t, names)
	if err != nil {
		return err
	}
	err = s.api.Each(s.ctx, path, func(row object) {
		if admit(row) {
			rows.add(row)
		}
	})
	if err == nil {
		s.printSheet(rows)
	}
	return err
}

// listIn is list for a path that is missing only if the virtual host is.
func (s *session) listIn(vhost string, t table, path string, names []string) error {
	return noSuchVHost(s.list(t, path, names), vhost)
}

// sheet is the text of a table's rows. It is printed once it is whole, so that a failure prints no
// part of it, and the time that a pager takes does not count towards the timeout.
type sheet struct {
	table
	columns []column
	asJSON  bool
	text    strings.Builder
}

func (s *session) newSheet(t table, names []string) (*sheet, error) {
	columns, err := t.choose(names)
	return &sheet{table: t, columns: columns, asJSON: s.wantsJSON()}, err
}

func (h *sheet) add(row object) {
	if h.asJSON {
		h.addJSON(row)
		return
	}
	for i, c := range h.columns {
		if i > 0 {
			h.write("\t")
		}
		h.write(printable(cellText(h.cell(c, row))))
	}
	h.write("\n")
}

// addJSON keeps rabbitmqctl's layout: an object a line, with its keys in the order of the columns.
func (h *sheet) addJSON(row object) {
	if h.text.Len() > 0 {
		h.write(",")
	}
	opening := `{"`
	for _, c := range h.columns {
		h.write(opening, c.name, `":`, toJSON(h.cell(c, row)))
		opening = `,"`
	}
	h.write("}\n")
}

func (h *sheet) write(parts ...string) {
	for _, part := range parts {
		h.text.WriteString(part)
	}
}

func (s *session) printSheet(h *sheet) {
	s.answered = true
	var opening, closing string
	switch empty := h.text.Len() == 0; {
	case h.asJSON && empty:
		opening = "[]\n"
	case h.asJSON:
		opening, closing = "[\n", "]\n"
	case !empty && s.TableHeaders && !s.Silent:
		opening = strings.Join(namesOf(h.columns), "\t") + "\n"
	}
	s.print(opening)
	s.print(h.text.String())
	s.print(closing)
}
