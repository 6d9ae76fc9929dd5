package router

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
)

// Condition is what a headers binding asks of one field.
type Condition struct {
	Name     string
	Value    string // the canonical bytes of the field's value
	AnyValue bool   // presence is enough, and Value is not compared
}

// Field is one header of a message, with its value in the same form as
// [Condition.Value].
type Field struct {
	Name, Value []byte
}

// Headers matches bindings by a message's fields.
type Headers[T comparable] struct {
	index *conditionIndex[T] // nil when nothing is bound
}

// conditionIndex is a trie whose words are conditions. A binding that needs all
// of its conditions is one sorted path, and one that needs any is a path for
// each, so a message visits only the nodes whose conditions it meets.
type conditionIndex[T comparable] struct {
	trie       trie[*headerBinding[T]]
	bindings   map[T]*headerBinding[T]
	nameUses   map[string]int // how many conditions name each field
	lastSerial uint64
	searches   sync.Pool
}

type headerBinding[T comparable] struct {
	target T
	serial uint64
	ends   []*node[*headerBinding[T]]
}

// headerSearch is the working memory of one Route.
type headerSearch[T comparable] struct {
	positions []int // of the fields that some binding names
	label     []byte
	met       []*word[*headerBinding[T]] // in the order of paths
	matches   []*headerBinding[T]
}

// Bind routes to target the messages that meet all of the conditions, or else
// any of them. Every message meets all of none, and no message any of none.
func (h *Headers[T]) Bind(conditions []Condition, matchAll bool, target T) {
	if h.index == nil {
		h.index = &conditionIndex[T]{bindings: make(map[T]*headerBinding[T]), nameUses: make(map[string]int)}
		h.index.searches.New = func() any { return new(headerSearch[T]) }
	}
	x := h.index
	x.lastSerial++
	b := &headerBinding[T]{target: target, serial: x.lastSerial}
	x.bindings[target] = b
	path := conditionPath(conditions)
	for _, label := range path {
		x.nameUses[labelName(label)]++
	}
	if matchAll {
		b.ends = append(b.ends, x.trie.insert(path, b))
		return
	}
	for i := range path {
		b.ends = append(b.ends, x.trie.insert(path[i:i+1], b))
	}
}

// Unbind undoes Bind.
func (h *Headers[T]) Unbind(target T) {
	x := h.index
	if x == nil || x.bindings[target] == nil {
		return
	}
	b := x.bindings[target]
	delete(x.bindings, target)
	for _, end := range b.ends {
		for n := end; n.parent != nil; n = n.parent {
			name := labelName(n.word.text)
			x.nameUses[name]--
			if x.nameUses[name] == 0 {
				delete(x.nameUses, name)
			}
		}
		x.trie.remove(end, b)
	}
	if len(x.bindings) == 0 {
		h.index = nil
	}
}

// Route appends the targets whose conditions fields meet, oldest binding first.
// Of fields with the same name, only the first counts.
func (h *Headers[T]) Route(dst []T, fields []Field) []T {
	x := h.index
	if x == nil {
		return dst
	}
	s := x.searches.Get().(*headerSearch[T])
	s.findMet(x, fields)
	s.matches = s.matches[:0]
	s.visit(x, &x.trie.root, s.met)
	slices.SortFunc(s.matches, func(a, b *headerBinding[T]) int { return cmp.Compare(a.serial, b.serial) })
	for _, b := range slices.Compact(s.matches) {
		dst = append(dst, b.target)
	}
	x.searches.Put(s)
	return dst
}

// findMet lists the conditions that fields meet.
func (s *headerSearch[T]) findMet(x *conditionIndex[T], fields []Field) {
	s.positions, s.met = s.positions[:0], s.met[:0]
	for i, field := range fields {
		if x.nameUses[string(field.Name)] > 0 {
			s.positions = append(s.positions, i)
		}
	}
	slices.SortFunc(s.positions, func(i, j int) int {
		return cmp.Or(bytes.Compare(fields[i].Name, fields[j].Name), i-j)
	})
	sameName := func(i, j int) bool { return bytes.Equal(fields[i].Name, fields[j].Name) }
	for _, i := range slices.CompactFunc(s.positions, sameName) {
		s.label = appendPresenceLabel(s.label[:0], fields[i].Name)
		presence := len(s.label)
		s.label = appendValueLabel(s.label, fields[i].Value)
		for _, label := range [...][]byte{s.label[:presence], s.label} {
			if w := x.trie.words[string(label)]; w != nil {
				s.met = append(s.met, w)
			}
		}
	}
}

// visit collects the bindings at n and at the nodes below it that met leads to.
func (s *headerSearch[T]) visit(x *conditionIndex[T], n *node[*headerBinding[T]], met []*word[*headerBinding[T]]) {
	s.matches = n.targets.appendTo(s.matches)
	for i, unvisited := 0, n.literals; i < len(met) && unvisited > 0; i++ {
		if child := x.trie.follow(n, met[i]); child != nil {
			unvisited--
			s.visit(x, child, met[i+1:])
		}
	}
}

// conditionPath returns the distinct labels of conditions, sorted by name and
// then with presence before value.
func conditionPath(conditions []Condition) []string {
	path, label := make([]string, len(conditions)), make([]byte, 0, 64)
	for i, c := range conditions {
		label = appendPresenceLabel(label[:0], []byte(c.Name))
		if !c.AnyValue {
			label = appendValueLabel(label, []byte(c.Value))
		}
		path[i] = string(label)
	}
	slices.SortFunc(path, func(a, b string) int { return cmp.Or(cmp.Compare(labelName(a), labelName(b)), cmp.Compare(a, b)) })
	return slices.Compact(path)
}

func labelName(label string) string {
	length, start := binary.Uvarint([]byte(label))
	return label[start : start+int(length)]
}

// appendPresenceLabel puts the length first, so that no name can pass for a
// wildcard or for a shorter name with a value.
func appendPresenceLabel(dst, name []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(name))), name...)
}

func appendValueLabel(presenceLabel, value []byte) []byte {
	return append(append(presenceLabel, '='), value...)
}
