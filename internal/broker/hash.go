package broker

import (
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/router"
)

const hashType = "x-consistent-hash"

// hashMatcher sends each message to one binding, whose key is its weight.
type hashMatcher struct {
	bindings         router.Hash[*Binding]
	header, property string // what is hashed, if not the routing key
}

func newHashMatcher(x *Exchange) matcher {
	return &hashMatcher{header: field.Text(x.spec.Arguments, "hash-header"), property: field.Text(x.spec.Arguments, "hash-property")}
}

func checkHashArguments(spec ExchangeSpec) error {
	if spec.routesBy() != hashType {
		return nil
	}
	header, byHeader := spec.Arguments.Get("hash-header")
	property, byProperty := spec.Arguments.Get("hash-property")
	switch {
	case byHeader && byProperty:
		return refusal.New(refusal.Precondition, "hash-header and hash-property are mutually exclusive")
	case byHeader && header.Kind != proto.KindString:
		return refusal.New(refusal.Precondition, "hash-header must be a string, not %s", header.Kind)
	case byProperty && !slices.Contains([]string{"correlation_id", "message_id", "timestamp"}, string(property.Data)):
		return refusal.New(refusal.Precondition, "Unsupported property: %s", field.Format(property))
	}
	return nil
}

func (*hashMatcher) validate(b *Binding) error {
	switch weight, err := strconv.ParseInt(b.routingKey, 10, 64); {
	case err != nil:
		return refusal.New(refusal.Precondition, "The binding key must be an integer: %s", field.FormatTerm(proto.String(b.routingKey)))
	case weight < 1:
		return refusal.New(refusal.Precondition, "The binding key must be greater than 0")
	}
	return nil
}

func (m *hashMatcher) bind(b *Binding) {
	weight, _ := strconv.ParseInt(b.routingKey, 10, 64)
	m.bindings.Bind(b.destination.resource().kind+" "+b.destination.name, weight, b)
}

func (m *hashMatcher) unbind(b *Binding) { m.bindings.Unbind(b) }

func (m *hashMatcher) match(dst []*Binding, r *routing) []*Binding {
	key := r.keys[0]
	switch {
	case m.header != "":
		r.fieldBytes = field.AppendCanonical(r.fieldBytes[:0], field.Get(r.allProperties().Headers(), m.header))
		key = r.fieldBytes
	case m.property == "correlation_id":
		key = r.allProperties().CorrelationID()
	case m.property == "message_id":
		key = r.allProperties().MessageID()
	case m.property == "timestamp":
		r.fieldBytes = strconv.AppendUint(r.fieldBytes[:0], r.allProperties().Timestamp(), 10)
		key = r.fieldBytes
	}
	return m.bindings.Route(dst, key)
}
