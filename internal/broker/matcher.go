package broker

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/leveretmq/leveret/internal/policy"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/router"
)

// matcher is the part of an exchange that depends on its type.
type matcher interface {
	validate(*Binding) error
	bind(*Binding)
	unbind(*Binding)
	// match appends the bindings that the message being routed matches.
	match(dst []*Binding, r *routing) []*Binding
}

var exchangeTypes = map[string]func(*Exchange) matcher{
	"direct":         func(*Exchange) matcher { return keyMatcher{new(router.Direct[*Binding])} },
	"fanout":         func(*Exchange) matcher { return new(fanoutMatcher) },
	"topic":          newTopicMatcher,
	"headers":        func(*Exchange) matcher { return new(headersMatcher) },
	GateType:         newGateMatcher,
	hashType:         newHashMatcher,
	"x-local-random": func(*Exchange) matcher { return new(randomMatcher) },
}

// keyMatcher matches on routing keys alone.
type keyMatcher struct {
	bindings interface {
		Bind(key string, target *Binding)
		Unbind(key string, target *Binding)
		Route(dst []*Binding, key []byte) []*Binding
	}
}

func (keyMatcher) validate(*Binding) error { return nil }
func (m keyMatcher) bind(b *Binding)       { m.bindings.Bind(b.routingKey, b) }
func (m keyMatcher) unbind(b *Binding)     { m.bindings.Unbind(b.routingKey, b) }

func (m keyMatcher) match(dst []*Binding, r *routing) []*Binding {
	if len(r.keys) == 1 {
		return m.bindings.Route(dst, r.keys[0])
	}
	// Many CC keys may each match many bindings, and the list must not grow to their product.
	matched := make(map[*Binding]bool)
	for _, key := range r.keys {
		start := len(dst)
		dst = m.bindings.Route(dst, key)
		dst = dst[:start+len(slices.DeleteFunc(dst[start:], func(b *Binding) bool {
			again := matched[b]
			matched[b] = true
			return again
		}))]
	}
	return dst
}

// fanoutMatcher matches one binding for each destination, however many keys that is bound with.
type fanoutMatcher struct {
	bindings     router.Fanout[*Binding]
	destinations map[*endpoint]fanoutDestination
}

type fanoutDestination struct {
	first    *Binding // stands for them all, even once it is itself unbound
	bindings int
}

func (*fanoutMatcher) validate(*Binding) error { return nil }

func (m *fanoutMatcher) bind(b *Binding) {
	if m.destinations == nil {
		m.destinations = make(map[*endpoint]fanoutDestination)
	}
	d := m.destinations[b.destination]
	if d.bindings++; d.bindings == 1 {
		d.first = b
		m.bindings.Bind(b)
	}
	m.destinations[b.destination] = d
}

func (m *fanoutMatcher) unbind(b *Binding) {
	d := m.destinations[b.destination]
	if d.bindings--; d.bindings > 0 {
		m.destinations[b.destination] = d
		return
	}
	delete(m.destinations, b.destination)
	m.bindings.Unbind(d.first)
}

func (m *fanoutMatcher) match(dst []*Binding, _ *routing) []*Binding { return m.bindings.Route(dst) }

// randomMatcher sends each message to one of its queues. On one node all of them are local.
type randomMatcher struct{ fanoutMatcher }

func (*randomMatcher) validate(b *Binding) error {
	switch q := b.destination.queue; {
	case b.routingKey != "":
		return refusal.New(refusal.Precondition, "Non empty binding '%s' key not permitted", b.routingKey)
	case q == nil:
		return refusal.New(refusal.Precondition, "Destination not found")
	case q.traits.queueType != policy.Classic:
		return refusal.New(refusal.Precondition, "Queue type rabbit_%s_queue not valid for this exchange type", q.Type())
	}
	return nil
}

func (m *randomMatcher) match(dst []*Binding, r *routing) []*Binding {
	r.byKey = false
	start := len(dst)
	if dst = m.fanoutMatcher.match(dst, r); len(dst) == start {
		return dst
	}
	return append(dst[:start], dst[start+rand.IntN(len(dst)-start)])
}

type headersMatcher struct{ bindings router.Headers[*Binding] }

// headerModes maps x-match to whether all conditions must hold, and whether those named x-* count.
var headerModes = map[string]struct{ all, withX bool }{
	"all": {true, false}, "any": {false, false}, "all-with-x": {true, true}, "any-with-x": {false, true},
}

var defaultMatchMode = proto.String("all")

func matchMode(arguments proto.Table) proto.Value {
	if mode, given := arguments.Get("x-match"); given {
		return mode
	}
	return defaultMatchMode
}

func (*headersMatcher) validate(b *Binding) error {
	mode := matchMode(proto.Table(b.arguments))
	if mode.Kind != proto.KindString {
		return refusal.New(refusal.Precondition, "Invalid x-match field type %s (value %s); expected longstr", mode.Kind, field.FormatTerm(mode))
	}
	if _, known := headerModes[string(mode.Data)]; !known {
		return refusal.New(refusal.Precondition,
			"Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", field.FormatTerm(mode))
	}
	return nil
}

func (m *headersMatcher) bind(b *Binding) {
	arguments := proto.Table(b.arguments)
	mode := headerModes[string(matchMode(arguments).Data)]
	conditions, canonical := make([]router.Condition, 0, 4), make([]byte, 0, 64)
	for name, value := range arguments.All() {
		if string(name) != "x-match" && (mode.withX || !bytes.HasPrefix(name, []byte("x-"))) {
			conditions = append(conditions, router.Condition{
				Name: string(name), Value: string(field.AppendCanonical(canonical, value)), AnyValue: value.Kind == proto.KindVoid,
			})
		}
	}
	m.bindings.Bind(conditions, mode.all, b)
}

func (m *headersMatcher) unbind(b *Binding) { m.bindings.Unbind(b) }

func (m *headersMatcher) match(dst []*Binding, r *routing) []*Binding {
	r.fields, r.fieldBytes = r.fields[:0], r.fieldBytes[:0]
	for name, value := range r.allProperties().Headers().All() {
		start := len(r.fieldBytes)
		r.fieldBytes = field.AppendCanonical(r.fieldBytes, value)
		r.fields = append(r.fields, router.Field{Name: name, Value: r.fieldBytes[start:]})
	}
	return m.bindings.Route(dst, r.fields)
}
