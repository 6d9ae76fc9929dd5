// Package filter picks a stream's messages by AMQP 1.0's filter expressions, as RabbitMQ has them:
// property filters, and SQL. A message of any protocol is seen as an AMQP 1.0 receiver would get it.
//
// Matching reads a message's properties once, never its body, and does not allocate.
package filter

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// The bounds on a filter. All but the last are RabbitMQ's.
const (
	MaxFields        = 16   // of a property filter
	MaxSQLCharacters = 4096 // which also bounds the work of LIKE, to 256 steps for each byte that it reads
	MaxSQLTokens     = 200  // which also bounds nesting
	MaxFieldsBytes   = 64 << 10
)

// Set is the filters of one consumer, which a message must all pass. The zero Set has none. It is not for concurrent use.
type Set struct {
	conditions []expression
	added      map[amqp10.Descriptor]bool

	// slots numbers the application properties that the conditions name.
	slots  map[string]int
	facts  facts
	editor message.Editor
}

// facts is what the conditions may ask about the message being matched.
type facts struct {
	priority    int64
	properties  amqp10.Properties
	application []amqp10.Value // by slot
}

// expression is a compiled part of a filter.
type expression func(*facts) value

// Add compiles a filter, which is a described value of a source's filter set. known is false for one of
// another type. After an error the set matches as it did before.
func (s *Set) Add(filter amqp10.Value) (known bool, err error) {
	var compile func(amqp10.Value) ([]expression, error)
	kind := filter.Descriptor()
	switch kind {
	case amqp10.SQLFilter:
		compile = s.compileSQL
	case amqp10.PropertiesFilter:
		compile = compileProperties
	case amqp10.ApplicationPropertiesFilter:
		compile = s.compileApplicationProperties
	default:
		return false, nil
	}
	if s.added[kind] || s.added[amqp10.SQLFilter] || kind == amqp10.SQLFilter && !s.Empty() {
		return true, errors.New("a link may have one SQL filter, or one property filter for each section")
	}
	if s.added == nil {
		s.added = make(map[amqp10.Descriptor]bool)
	}
	slots := len(s.slots)
	conditions, err := compile(filter.Plain())
	if err != nil {
		s.dropSlotsFrom(slots)
		return true, fmt.Errorf("invalid filter: %w", err)
	}
	s.conditions, s.added[kind] = append(s.conditions, conditions...), true
	s.facts.application = make([]amqp10.Value, len(s.slots))
	return true, nil
}

// slot returns where the facts will have an application property.
func (s *Set) slot(name string) int {
	if s.slots == nil {
		s.slots = make(map[string]int)
	}
	if _, found := s.slots[name]; !found {
		s.slots[name] = len(s.slots)
	}
	return s.slots[name]
}

func (s *Set) dropSlotsFrom(first int) {
	for name, slot := range s.slots {
		if slot >= first {
			delete(s.slots, name)
		}
	}
}

// Empty reports whether the set lets every message pass.
func (s *Set) Empty() bool { return len(s.conditions) == 0 }

// Matches reports whether every filter is true of a message.
func (s *Set) Matches(m *message.Message) bool {
	s.learn(m)
	defer s.forget()
	for _, condition := range s.conditions {
		if !condition(&s.facts).is(true) {
			return false
		}
	}
	return true
}

const defaultPriority = 4

func (s *Set) learn(m *message.Message) {
	f := &s.facts
	f.priority = defaultPriority
	if stored := message.Properties(m); stored.Has(proto.FlagPriority) {
		f.priority = int64(stored.Priority())
	}
	properties, application := s.editor.PropertiesIn10(m)
	_ = f.properties.Read(properties) // they were checked when it was published
	if len(s.slots) == 0 {
		return
	}
	for key, v := range amqp10.Section(application).Pairs() {
		if slot, wanted := s.slots[string(key.Data)]; wanted && key.Kind() == amqp10.KindString {
			f.application[slot] = v
		}
	}
}

// forget lets go of the message's bytes.
func (s *Set) forget() {
	clear(s.facts.properties[:])
	clear(s.facts.application)
}
