package proto

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
)

// MaxTableDepth is how deep tables and arrays may nest, counting the outermost.
const MaxTableDepth = 64

// Table is a field table in its wire form, without the length prefix. Names may
// repeat. Reading or copying an invalid table stops at the first bad entry.
type Table []byte

// Array is a field array in its wire form, without the length prefix.
type Array []byte

// Validate checks every entry, at every depth, in one pass.
func (t Table) Validate() error { return validate(TableValue(t), 1) }

// validateIn is Validate with the table's place named in the error.
func (t Table) validateIn(place string) error {
	if err := t.Validate(); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

func validate(container Value, depth int) error {
	if depth > MaxTableDepth {
		return fmt.Errorf("tables and arrays nest deeper than the limit of %d (MaxTableDepth)", MaxTableDepth)
	}
	b := container.Data
	for at := 0; at < len(b); {
		var name []byte
		if container.Kind == KindTable {
			name, at = readShortBytes(b, at)
		}
		v, next := readValue(b, at)
		if next > len(b) {
			return entryError(container.Kind, name, b[min(at, len(b)):], v.Kind)
		}
		if v.Kind == KindTable || v.Kind == KindArray {
			if err := validate(v, depth+1); err != nil {
				return err
			}
		}
		at = next
	}
	return nil
}

// entryError explains why the value at the start of rest could not be read.
func entryError(container Kind, name, rest []byte, kind Kind) error {
	entry := "array element"
	if container == KindTable {
		entry = fmt.Sprintf("table field %q", string(name))
	}
	if len(rest) > 0 && !kind.known() {
		return fmt.Errorf("%s has unknown type 0x%02x", entry, byte(kind))
	}
	return fmt.Errorf("%s is truncated", entry)
}

// All yields each name and value in order. Both alias the table.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for at := 0; at < len(t); {
			name, valueAt := readShortBytes(t, at)
			v, next := readValue(t, valueAt)
			if next > len(t) || !yield(name, v) {
				return
			}
			at = next
		}
	}
}

// Get returns the first value with the given name.
func (t Table) Get(name string) (Value, bool) {
	for key, v := range t.All() {
		if string(key) == name {
			return v, true
		}
	}
	return Value{}, false
}

// Append adds an entry at the end, in place like the built-in append. The name is cut to 255 bytes.
func (t Table) Append(name string, v Value) Table {
	return appendValue(appendShort(t, name), v)
}

// Without returns a copy that has no entry with any of the names.
func (t Table) Without(names ...string) Table {
	return make(Table, 0, len(t)).AppendExcept(t, names...)
}

// AppendExcept adds the entries of other that have none of the names, in place like the built-in append.
func (t Table) AppendExcept(other Table, names ...string) Table {
	for key, v := range other.All() {
		if !slices.Contains(names, string(key)) {
			t = appendValue(appendShort(t, key), v)
		}
	}
	return t
}

// With returns a copy in which name has the value v and no other: in the place
// of its first entry, or else at the end.
func (t Table) With(name string, v Value) Table {
	const entryOverhead = 6 // name length, kind, value length
	edited := make(Table, 0, len(t)+len(name)+len(v.Data)+entryOverhead)
	placed := false
	for key, old := range t.All() {
		if string(key) != name {
			edited = edited.Append(string(key), old)
		} else if !placed {
			edited, placed = edited.Append(name, v), true
		}
	}
	if !placed {
		edited = edited.Append(name, v)
	}
	return edited
}

// Sorted returns a copy ordered by name. Entries of one name keep their order,
// and nested tables are left as they are.
func (t Table) Sorted() Table {
	type entry struct {
		name  []byte
		value Value
	}
	entries := make([]entry, 0, 8) // on the stack
	for name, v := range t.All() {
		entries = append(entries, entry{name, v})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.name, b.name) })
	sorted := make(Table, 0, len(t))
	for _, e := range entries {
		sorted = sorted.Append(string(e.name), e.value)
	}
	return sorted
}

// All yields each value in order, stopping at an invalid one. The values alias the array.
func (a Array) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for at := 0; at < len(a); {
			v, next := readValue(a, at)
			if next > len(a) || !yield(v) {
				return
			}
			at = next
		}
	}
}

// Append adds a value at the end, in place like the built-in append.
func (a Array) Append(v Value) Array { return appendValue(a, v) }
