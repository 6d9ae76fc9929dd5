package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
)

// The components that a vhost's parameter can belong to.
const (
	ComponentPolicy         = "policy"
	ComponentOperatorPolicy = "operator_policy"
	ComponentLimits         = "vhost-limits" // its one parameter is named "limits"
)

// Parameter is a named JSON value, as in RabbitMQ. Policies and vhost limits are parameters.
// A global one has no component.
type Parameter struct {
	Component string
	Name      string
	Value     json.RawMessage
	// Owner is the user who set it, for components that act with that user's permissions.
	Owner string
}

type parameterKey struct{ component, name string }

type storedParameter struct {
	Parameter
	policy *policy.Policy
	ref    store.Ref
}

type parameters = registry[parameterKey, *storedParameter]

var newParameters = newRegistry[parameterKey, *storedParameter]

// parametersOf returns a vhost's parameters, or the global ones if v is nil. Only an administrator
// changes either, so Broker.administering is enough for their drafts.
func (b *Broker) parametersOf(v *VHost) *parameters {
	if v != nil {
		return &v.parameters
	}
	return &b.globals
}

// compile checks a parameter of a component that the broker itself acts on.
func (p *storedParameter) compile() (err error) {
	switch p.Component {
	case ComponentPolicy, ComponentOperatorPolicy:
		p.policy, err = ParsePolicy(p.Parameter)
	case ComponentLimits:
		_, err = parseVHostLimits(p.Value)
	}
	return err
}

// PutParameter sets a parameter of v, or a global one if v is nil, and reports whether it is new.
func (c *Change) PutParameter(v *VHost, parameter Parameter) (created bool, err error) {
	p := &storedParameter{Parameter: parameter}
	if err := p.compile(); err != nil {
		return false, invalidParameter(err)
	}
	r := newRecord().withText("component", p.Component).withText("name", p.Name).withText("owner", p.Owner).withJSON(p.Value)
	if v != nil {
		r = r.withText("vhost", v.name)
	}
	all, key := c.broker.parametersOf(v), parameterKey{p.Component, p.Name}
	old := all.draft[key]
	if old != nil {
		c.forget(&old.ref)
	}
	all.put(c, key, p)
	if old == nil || old.Owner != p.Owner || !bytes.Equal(old.Value, p.Value) {
		c.then(func() { c.noteParameter(v, parameter, false) })
	}
	c.save(&p.ref, r.as(definesParameter))
	c.parameterChanged(v, p.Component)
	return old == nil, nil
}

// Parameter returns a parameter's value as the change has left it so far, or nil.
func (c *Change) Parameter(v *VHost, component, name string) json.RawMessage {
	if p := c.broker.parametersOf(v).draft[parameterKey{component, name}]; p != nil {
		return p.Value
	}
	return nil
}

// DeleteParameter removes a parameter, and reports whether there was one.
func (c *Change) DeleteParameter(v *VHost, component, name string) bool {
	all, key := c.broker.parametersOf(v), parameterKey{component, name}
	p := all.draft[key]
	if p == nil {
		return false
	}
	c.forget(&p.ref)
	all.remove(c, key)
	c.then(func() { c.noteParameter(v, p.Parameter, true) })
	c.parameterChanged(v, component)
	return true
}

// invalidParameter keeps the plain words of a refusal.
func invalidParameter(err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	return refusal.New(refusal.Precondition, "%v", err)
}

func (c *Change) parameterChanged(v *VHost, component string) {
	if v == nil {
		return
	}
	c.then(c.broker.parameterWatchers.wake)
	if component == ComponentPolicy || component == ComponentOperatorPolicy || component == ComponentLimits {
		c.reconfigure(v)
	}
}

// reconfigure has a vhost's rules worked out anew, and applied to all that is in it.
func (c *Change) reconfigure(v *VHost) {
	c.enter(v) // so that no queue is made under the old rules and missed by the new
	if !slices.Contains(c.reconfigured, v) {
		c.reconfigured = append(c.reconfigured, v)
	}
}

// WatchParameters has w woken after any vhost's parameters change, and after a queue or exchange that a policy
// federates is made or deleted, until stop is called.
func (b *Broker) WatchParameters(w Waker) (stop func()) { return b.parameterWatchers.add(w) }

func (b *Broker) loadParameter(r record, ref store.Ref) error {
	var v *VHost
	if name := r.text("vhost"); name != "" {
		v = b.loadedVHost(name)
	}
	p := &storedParameter{Parameter: Parameter{Component: r.text("component"), Name: r.text("name"), Owner: r.text("owner")}}
	all, key := b.parametersOf(v), parameterKey{p.Component, p.Name}
	if old := all.draft[key]; old != nil {
		p.ref = old.ref
	}
	b.supersede(&p.ref, ref)
	all.load(key, p)
	return cmp.Or(r.json(&p.Value), p.compile())
}

func listParameters(all *parameters) []Parameter {
	list := []Parameter{}
	for _, p := range all.appendTo(nil) {
		list = append(list, p.Parameter)
	}
	slices.SortFunc(list, func(a, b Parameter) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// Parameters returns the vhost's parameters, by component and name.
func (v *VHost) Parameters() []Parameter {
	return listParameters(&v.parameters)
}

// GlobalParameters returns the global parameters, by name.
func (b *Broker) GlobalParameters() []Parameter {
	return listParameters(&b.globals)
}

func parseVHostLimits(value json.RawMessage) (limits map[string]int64, err error) {
	if err := json.Unmarshal(value, &limits); err != nil {
		return nil, fmt.Errorf("limits must be an object of whole numbers: %w", err)
	}
	for name := range limits {
		if name != LimitConnections && name != LimitQueues && name != LimitBytes {
			return nil, fmt.Errorf("unknown vhost limit '%s'; use %s, %s or %s", name, LimitConnections, LimitQueues, LimitBytes)
		}
	}
	return limits, nil
}

// reached reports whether count leaves no room under a limit, and the limit.
func reached(limits map[string]int64, name string, count int) (int64, bool) {
	limit, limited := limits[name]
	return limit, limited && limit >= 0 && int64(count) >= limit
}
