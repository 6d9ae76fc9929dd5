package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/shovel"
)

// errUnknownComponent is the error for a parameter of a plugin that Leveret has no counterpart to.
var errUnknownComponent = errors.New("unknown component")

// Parameter is a named value of a vhost's component or, with neither of those, a global one.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

func (p *Parameter) check() error {
	if p.Name == "" || len(p.Name) > broker.MaxNameBytes {
		return fmt.Errorf("the name must have 1 to %d bytes", broker.MaxNameBytes)
	}
	if p.Value == nil {
		return errors.New("value is missing")
	}
	return nil
}

// PutGlobal sets a global parameter.
func (p *Parameter) PutGlobal(c *broker.Change) (created bool, err error) {
	if err := p.check(); err != nil {
		return false, err
	}
	return c.PutParameter(nil, broker.Parameter{Name: p.Name, Value: p.Value})
}

// Put sets a vhost's parameter. A shovel or a federation link acts with the permissions of owner.
func (p *Parameter) Put(c *broker.Change, owner string) (created bool, err error) {
	v, err := findVHost(c, p.VHost)
	if err := cmp.Or(err, p.check()); err != nil {
		return false, err
	}
	parameter := broker.Parameter{Component: p.Component, Name: p.Name, Value: p.Value, Owner: owner}
	switch p.Component {
	case broker.ComponentPolicy, broker.ComponentOperatorPolicy:
		parsed, err := PolicyOf(p.VHost, parameter)
		if err != nil {
			return false, err
		}
		return parsed.Put(c, p.Component)
	case broker.ComponentLimits:
		if p.Name != limitsParameter {
			return false, fmt.Errorf("the one parameter of %s is named '%s'", p.Component, limitsParameter)
		}
		var limits Object[int64]
		if err = Decode(p.Value, &limits); err == nil {
			parameter.Value, err = json.Marshal(limits)
		}
	case shovel.Component, federation.UpstreamComponent, federation.SetComponent:
		err = Validate(parameter)
	default:
		err = fmt.Errorf("%w: '%s'", errUnknownComponent, p.Component)
	}
	if err != nil {
		return false, err
	}
	return c.PutParameter(v, parameter)
}

// Connects reports whether a component's parameters have URIs, and can be paused.
func Connects(component string) bool {
	return component == shovel.Component || component == federation.UpstreamComponent
}

// Redact returns a parameter's value without its passwords.
func Redact(component string, value json.RawMessage) json.RawMessage {
	switch component {
	case shovel.Component:
		return shovel.Redact(value)
	case federation.UpstreamComponent:
		return federation.Redact(value)
	}
	return value
}

// Validate says why a shovel, an upstream or a set of upstreams would be refused. It passes any other parameter.
func Validate(p broker.Parameter) error {
	switch p.Component {
	case shovel.Component:
		return shovel.Validate(p)
	case federation.UpstreamComponent, federation.SetComponent:
		return federation.Validate(p)
	}
	return nil
}

// Policy is a policy or an operator policy.
type Policy struct {
	VHost      string                  `json:"vhost,omitempty"`
	Name       string                  `json:"name,omitempty"`
	Pattern    *string                 `json:"pattern"`
	ApplyTo    string                  `json:"apply-to"`
	Definition Object[json.RawMessage] `json:"definition"`
	Priority   Number                  `json:"priority"`
}

// PolicyOf reads the parameter that holds a policy.
func PolicyOf(vhost string, parameter broker.Parameter) (p Policy, err error) {
	var fields Object[json.RawMessage]
	if err := Decode(parameter.Value, &fields); err != nil {
		return p, err
	}
	object, err := json.Marshal(fields)
	err = cmp.Or(err, Decode(object, &p))
	p.VHost, p.Name = vhost, parameter.Name
	return p, err
}

func (p *Policy) parameter(component string) (*Parameter, error) {
	if p.Pattern == nil {
		return nil, errors.New("pattern is missing")
	}
	value, err := json.Marshal(Policy{Pattern: p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"), Definition: p.Definition, Priority: p.Priority})
	parameter := &Parameter{VHost: p.VHost, Component: component, Name: p.Name, Value: value}
	return parameter, cmp.Or(err, parameter.check())
}

// Put sets the policy, as a parameter of one of the two policy components.
func (p *Policy) Put(c *broker.Change, component string) (created bool, err error) {
	v, missing := findVHost(c, p.VHost)
	parameter, err := p.parameter(component)
	_, federationErr := policy.ParseFederation(p.Definition)
	if err := cmp.Or(missing, err, federationErr); err != nil {
		return false, err
	}
	return c.PutParameter(v, broker.Parameter{Component: component, Name: p.Name, Value: parameter.Value})
}
