package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/pattern"
	"github.com/leveretmq/leveret/proto"
)

// Policy gives arguments to the queues and exchanges whose names it matches.
type Policy struct {
	Name       string                     `json:"-"`
	Operator   bool                       `json:"-"`
	Pattern    string                     `json:"pattern"`
	ApplyTo    string                     `json:"apply-to"`
	Priority   int64                      `json:"priority"`
	Definition map[string]json.RawMessage `json:"definition"`

	Federation Federation `json:"-"`

	pattern   *pattern.Pattern
	arguments proto.Table // the definition, under the names of the arguments that it stands for
}

var policyTargets = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

// Parse reads the value of a policy or operator policy parameter.
func Parse(name string, value json.RawMessage, operator bool) (*Policy, error) {
	p := &Policy{Name: name, Operator: operator}
	if err := json.Unmarshal(value, p); err != nil {
		return nil, fmt.Errorf("invalid policy: %w", err)
	}
	var err error
	if p.pattern, err = pattern.Compile(p.Pattern); err != nil {
		return nil, fmt.Errorf("invalid pattern '%s': %w", p.Pattern, err)
	}
	if p.ApplyTo = cmp.Or(p.ApplyTo, "all"); !slices.Contains(policyTargets, p.ApplyTo) {
		return nil, fmt.Errorf("apply-to '%s' unrecognised; should be one of: %s", p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	if len(p.Definition) == 0 {
		return nil, errors.New("no policy provided: the definition is empty")
	}
	for _, key := range slices.Sorted(maps.Keys(p.Definition)) {
		if err := p.addArgument(key); err != nil {
			return nil, err
		}
	}
	// A stored policy must load though these keys are wrong, and then federates nothing. Whoever sets one checks them.
	p.Federation, _ = ParseFederation(p.Definition)
	return p, nil
}

func (p *Policy) addArgument(key string) error {
	if p.Operator && !slices.Contains(operatorPolicyKeys, key) {
		return fmt.Errorf("'%s' is not a recognised operator policy setting%s", key, suggestion(key, operatorPolicyKeys))
	}
	if slices.Contains(clusterPolicyKeys, key) || slices.Contains(federationKeys, key) {
		return nil
	}
	takes, known := policyKeys[key]
	if !known {
		return fmt.Errorf("'%s' is not a recognised policy setting%s", key, suggestion(key, append(slices.Sorted(maps.Keys(policyKeys)), federationKeys...)))
	}
	value := scalarValue(p.Definition[key])
	if takes.check(value) != "" {
		return fmt.Errorf("%s is not a valid value for '%s': it must be %s", p.Definition[key], key, takes.plain)
	}
	p.arguments = p.arguments.Append(argumentFor(key), value)
	return nil
}

// WithoutEffect returns the keys of the definition that place a queue on nodes. Here every node has every queue.
func (p *Policy) WithoutEffect() []string {
	return slices.DeleteFunc(slices.Clone(clusterPolicyKeys), func(key string) bool { return p.Definition[key] == nil })
}

// scalarValue turns a JSON string, number or boolean into a field value, and anything else into void.
func scalarValue(data json.RawMessage) proto.Value {
	var (
		text     string
		whole    int64
		fraction float64
		on       bool
	)
	switch {
	case string(data) == "null":
	case json.Unmarshal(data, &text) == nil:
		return proto.String(text)
	case json.Unmarshal(data, &whole) == nil:
		return proto.Int64(whole)
	case json.Unmarshal(data, &fraction) == nil:
		return proto.Float64(fraction)
	case json.Unmarshal(data, &on) == nil:
		return proto.Bool(on)
	}
	return proto.Void()
}

// table returns the policy's arguments. A nil policy has none.
func (p *Policy) table() proto.Table {
	if p == nil {
		return nil
	}
	return p.arguments
}

// targets reports whether the policy's apply-to takes in a type of queue.
func (p *Policy) targets(t QueueType) bool {
	return p.ApplyTo == "all" || p.ApplyTo == "queues" || p.ApplyTo == t.target()
}

// suits reports whether the policy can apply to a type of queue. One key that the type lacks rules out the whole policy.
func (p *Policy) suits(t QueueType) bool {
	for key := range p.Definition {
		if p.isForeign(key, t) {
			return false
		}
	}
	return p.targets(t)
}

func (p *Policy) isForeign(key string, t QueueType) bool {
	// Classic queues have a delivery limit here. In RabbitMQ this policy would apply to nothing, so nobody relies on that.
	if key == "delivery-limit" && p.ApplyTo == Classic.target() {
		return false
	}
	return slices.Contains(foreignKeys[t], key)
}
