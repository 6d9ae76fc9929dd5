package ctl

import "strings"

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
