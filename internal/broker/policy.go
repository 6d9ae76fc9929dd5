package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/proto"
)

// Policy gives arguments to the queues and exchanges whose names it matches.
type Policy struct {
	Name       string                     `json:"-"`
	Pattern    string                     `json:"pattern"`
	ApplyTo    string                     `json:"apply-to"`
	Priority   int64                      `json:"priority"`
	Definition map[string]json.RawMessage `json:"definition"`

	regexp    *regexp.Regexp
	arguments proto.Table // the definition, under the names of the arguments that it stands for
}

var policyTargets = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

// clusterPolicyKeys are about replicas or other brokers. They are accepted because old exports hold them.
var clusterPolicyKeys = []string{
	"ha-mode", "ha-params", "ha-sync-mode", "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure",
	"federation-upstream", "federation-upstream-set", "target-group-size", "queue-master-locator",
}

var operatorPolicyKeys = []string{
	"delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes",
	"message-ttl", "overflow", "queue-version", "target-group-size", "ha-mode", "ha-params", "ha-sync-mode",
}

// ParsePolicy reads the value of a policy or operator policy parameter.
func ParsePolicy(parameter Parameter) (*Policy, error) {
	p := &Policy{Name: parameter.Name}
	if err := json.Unmarshal(parameter.Value, p); err != nil {
		return nil, fmt.Errorf("invalid policy: %w", err)
	}
	var err error
	if p.regexp, err = regexp.Compile(p.Pattern); err != nil {
		return nil, fmt.Errorf("invalid pattern '%s': %w", p.Pattern, err)
	}
	if p.ApplyTo = cmp.Or(p.ApplyTo, "all"); !slices.Contains(policyTargets, p.ApplyTo) {
		return nil, fmt.Errorf("apply-to '%s' unrecognised; should be one of: %s", p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	if len(p.Definition) == 0 {
		return nil, errors.New("no policy provided: the definition is empty")
	}
	for _, key := range slices.Sorted(maps.Keys(p.Definition)) {
		if parameter.Component == ComponentOperatorPolicy && !slices.Contains(operatorPolicyKeys, key) {
			return nil, fmt.Errorf("'%s' is not a recognised operator policy setting", key)
		}
		if err := p.addArgument(key); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Policy) addArgument(key string) error {
	name, check := "x-"+key, isString
	if key == alternateExchangeArgument {
		name = key
	} else if rule := findRule(name); rule != nil && !rule.declareOnly {
		check = rule.check
	} else if slices.Contains(clusterPolicyKeys, key) {
		return nil
	} else {
		return fmt.Errorf("'%s' is not a recognised policy setting", key)
	}
	value := scalarValue(p.Definition[key])
	if problem := check(value); problem != "" {
		return fmt.Errorf("%s is not a valid value for '%s': %s", p.Definition[key], key, problem)
	}
	p.arguments = p.arguments.Append(name, value)
	return nil
}

// WithoutEffect returns the keys of the definition that mean nothing on a single node.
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

// matchPolicy returns the first policy that matches a name and applies to all or to one of targets.
func matchPolicy(policies []*Policy, name string, targets ...string) *Policy {
	for _, p := range policies {
		if (p.ApplyTo == "all" || slices.Contains(targets, p.ApplyTo)) && p.regexp.MatchString(name) {
			return p
		}
	}
	return nil
}

// applyPolicies brings a vhost's live queues and exchanges into line with its parameters, once the change is written.
func (c *Change) applyPolicies(v *VHost) {
	c.after = append(c.after, func() {
		v.compileParameters()
		for _, x := range v.exchanges {
			x.configure()
		}
		for _, q := range v.queues {
			q.configure(c.batch)
		}
	})
}

func (v *VHost) compileParameters() {
	v.policies, v.operatorPolicies, v.limits = nil, nil, nil
	for _, p := range v.parameters {
		switch p.Component {
		case ComponentPolicy:
			v.policies = append(v.policies, p.policy)
		case ComponentOperatorPolicy:
			v.operatorPolicies = append(v.operatorPolicies, p.policy)
		case ComponentLimits:
			v.limits, _ = parseVHostLimits(p.Value) // checked when it was set
		}
	}
	byPriority := func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(v.policies, byPriority)
	slices.SortFunc(v.operatorPolicies, byPriority)
}
