// Command gen writes package proto's method types from the table in methods.go.
package main

import (
	"bytes"
	"fmt"
	"go/format"
	"log"
	"os"
	"strings"
)

const outputFile = "method_gen.go"

type fieldType struct {
	goType string
	read   string // the function that reads it
	write  string // the function that appends it
	zero   string // its bytes when reserved
}

var fieldTypes = map[string]fieldType{
	"u8":      {"uint8", "readUint8", "append", "0"},
	"u16":     {"uint16", "readUint16", "binary.BigEndian.AppendUint16", "0, 0"},
	"u32":     {"uint32", "readUint32", "binary.BigEndian.AppendUint32", "0, 0, 0, 0"},
	"u64":     {"uint64", "readUint64", "binary.BigEndian.AppendUint64", "0, 0, 0, 0, 0, 0, 0, 0"},
	"str":     {"string", "readShortString", "appendShort", "0"},
	"bytes":   {"[]byte", "readShortBytes", "appendShort", "0"},
	"longstr": {"string", "readLongString", "appendLong", "0, 0, 0, 0"},
	"table":   {"Table", "readTable", "appendLong", "0, 0, 0, 0"},
}

// A slot is what one read takes from the wire: a field, or a byte of adjacent bits.
type slot struct {
	fieldType
	name string   // empty if reserved or bits
	bits []string // from the lowest bit up
}

func (m method) slots() []slot {
	var slots []slot
	for field := range strings.FieldsSeq(m.fields) {
		name, typeName, _ := strings.Cut(field, ":")
		last := len(slots) - 1
		switch {
		case name == "_" && typeName == "bit": // the protocol's only one has a byte to itself
			slots = append(slots, slot{fieldType: fieldTypes["u8"]})
		case name == "_":
			slots = append(slots, slot{fieldType: fieldTypes[typeName]})
		case typeName != "bit":
			slots = append(slots, slot{fieldType: fieldTypes[typeName], name: name})
		case last >= 0 && slots[last].bits != nil:
			slots[last].bits = append(slots[last].bits, name)
		default:
			slots = append(slots, slot{bits: []string{name}})
		}
	}
	return slots
}

// typeName turns "queue.declare_ok" into "QueueDeclareOk".
func (m method) typeName() string {
	var name strings.Builder
	for word := range strings.SplitSeq(strings.ReplaceAll(m.name, ".", "_"), "_") {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}

type source struct{ bytes.Buffer }

func (s *source) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *source) index() {
	s.line("// The id of each method.\nconst (")
	for _, m := range methods {
		s.line("ID%s MethodID = %d<<16 | %d", m.typeName(), m.class, m.number)
	}
	s.line(")\n\nfunc (id MethodID) name() string {\nswitch id {")
	for _, m := range methods {
		s.line("case ID%s:\nreturn %q", m.typeName(), m.name)
	}
	s.line("}\nreturn \"\"\n}\n")
	s.line("// NewMethod returns a zero method of the given id, or nil if the id is unknown.")
	s.line("func NewMethod(id MethodID) Method {\nswitch id {")
	for _, m := range methods {
		s.line("case ID%[1]s:\nreturn new(%[1]s)", m.typeName())
	}
	s.line("}\nreturn nil\n}")
}

func (s *source) declaration(m method) {
	var fields source
	for _, slot := range m.slots() {
		if slot.name != "" {
			fields.line("%s %s", slot.name, slot.goType)
		}
		for _, name := range slot.bits {
			fields.line("%s bool", name)
		}
	}
	s.line("\n// %s is the method %s.", m.typeName(), m.name)
	if strings.Contains(m.fields, ":bytes") {
		s.line("// After Parse its byte slices alias the input.")
	}
	if fields.Len() == 0 {
		s.line("type %s struct{}\n", m.typeName())
	} else {
		s.line("type %s struct {\n%s}\n", m.typeName(), fields.String())
	}
	s.line("// ID returns ID%[1]s.\nfunc (*%[1]s) ID() MethodID { return ID%[1]s }", m.typeName())
}

func (s *source) parser(m method) {
	s.line("\n// Parse implements Method.\nfunc (m *%s) Parse(args []byte) error {\nat := 0", m.typeName())
	result := "nil"
	for _, slot := range m.slots() {
		switch {
		case slot.bits != nil:
			s.line("bits, at := readUint8(args, at)")
			for i, name := range slot.bits {
				s.line("m.%s = bits&%d != 0", name, 1<<i)
			}
		case slot.name == "":
			s.line("_, at = %s(args, at)", slot.read)
		default:
			s.line("m.%s, at = %s(args, at)", slot.name, slot.read)
		}
		if slot.goType == "Table" { // no method has two
			result = fmt.Sprintf("m.%s.validateIn(%q)", slot.name, m.name)
		}
	}
	s.line("if at != len(args) {\nreturn lengthError(%q, at, len(args))\n}\nreturn %s\n}", m.name, result)
}

func (s *source) appender(m method) {
	s.line("\n// Append implements Method.\nfunc (m *%s) Append(dst []byte, channel uint16) []byte {", m.typeName())
	s.line("start := len(dst)\ndst = beginMethod(dst, channel, ID%s)", m.typeName())
	for _, slot := range m.slots() {
		switch {
		case slot.bits != nil:
			packed := "bit(m." + slot.bits[0] + ")"
			for i, name := range slot.bits[1:] {
				packed += fmt.Sprintf("|bit(m.%s)<<%d", name, i+1)
			}
			s.line("dst = append(dst, %s)", packed)
		case slot.name == "":
			s.line("dst = append(dst, %s)", slot.zero)
		default:
			s.line("dst = %s(dst, m.%s)", slot.write, slot.name)
		}
	}
	s.line("return endFrame(dst, start)\n}")
}

func generate() ([]byte, error) {
	var s source
	s.line("// Code generated by internal/gen. DO NOT EDIT.\n\npackage proto\n\nimport \"encoding/binary\"\n")
	s.index()
	for _, m := range methods {
		s.declaration(m)
		s.parser(m)
		s.appender(m)
	}
	return format.Source(s.Bytes())
}

func main() {
	code, err := generate()
	if err != nil {
		log.Fatalf("formatting %s: %v", outputFile, err)
	}
	if err := os.WriteFile(outputFile, code, 0o644); err != nil {
		log.Fatal(err)
	}
}
