package ctl

import (
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type parameterCommands struct {
	SetPolicy            setPolicy            `cmd:"" name:"set_policy" help:"Give arguments to the queues and exchanges whose names match a pattern."`
	ClearPolicy          clearPolicy          `cmd:"" name:"clear_policy" help:"Remove a policy."`
	ListPolicies         listPolicies         `cmd:"" name:"list_policies" help:"List policies."`
	SetOperatorPolicy    setOperatorPolicy    `cmd:"" name:"set_operator_policy" help:"Set bounds that a queue's own arguments and policy cannot exceed."`
	ClearOperatorPolicy  clearOperatorPolicy  `cmd:"" name:"clear_operator_policy" help:"Remove an operator policy."`
	ListOperatorPolicies listOperatorPolicies `cmd:"" name:"list_operator_policies" help:"List operator policies."`
	SetParameter         setParameter         `cmd:"" name:"set_parameter" help:"Set a parameter, such as a shovel."`
	ClearParameter       clearParameter       `cmd:"" name:"clear_parameter" help:"Remove a parameter."`
	ListParameters       listParameters       `cmd:"" name:"list_parameters" help:"List a virtual host's parameters."`
	SetGlobalParameter   setGlobalParameter   `cmd:"" name:"set_global_parameter" help:"Set a parameter of the whole broker."`
	ClearGlobalParameter clearGlobalParameter `cmd:"" name:"clear_global_parameter" help:"Remove a global parameter."`
	ListGlobalParameters listGlobalParameters `cmd:"" name:"list_global_parameters" help:"List global parameters."`
}

var policyTable = table{defaults: "vhost name pattern apply-to definition priority", embedsJSON: true}

// namedInVHost is the arguments of a command about one thing in a virtual host.
type namedInVHost struct {
	inVHost
	Name string `arg:""`
}

func (n *namedInVHost) path(collection ...string) string {
	return management.Path(collection...) + management.Path(n.VHost, n.Name)
}

func (s *session) deleteParameter(path string) error {
	return ifMissing(s.api.Delete(s.ctx, path), exitUnavailable, "Parameter does not exist")
}

type policy struct {
	namedInVHost
	Pattern    string `arg:"" help:"A regular expression for names."`
	Definition string `arg:"" help:"A JSON object, such as {\"max-length\":1000}."`
	Priority   int64  `help:"Of the policies that match, the highest applies."`
	ApplyTo    string `help:"queues, classic_queues, quorum_queues, streams, exchanges or all."`
}

func (p *policy) put(s *session, noun, collection, defaultTarget string) error {
	s.inform(`Setting %s "%s" for pattern "%s" to "%s" with priority "%d" for vhost "%s" ...`, noun, p.Name, p.Pattern, p.Definition, p.Priority, p.VHost)
	var definition object
	if err := parseJSON("definition", p.Definition, &definition); err != nil {
		return err
	}
	if p.ApplyTo == "" {
		p.ApplyTo = defaultTarget
	}
	body := object{"pattern": p.Pattern, "definition": definition, "priority": p.Priority, "apply-to": p.ApplyTo}
	return noSuchVHost(s.api.Put(s.ctx, p.path(collection), body), p.VHost)
}

type setPolicy struct{ policy }

func (c *setPolicy) Run(s *session) error { return c.put(s, "policy", "policies", "all") }

type setOperatorPolicy struct{ policy }

func (c *setOperatorPolicy) Run(s *session) error {
	return c.put(s, "operator policy override", "operator-policies", "queues")
}

type clearPolicy struct{ namedInVHost }

func (c *clearPolicy) Run(s *session) error {
	s.inform(`Clearing policy "%s" on vhost "%s" ...`, c.Name, c.VHost)
	return s.deleteParameter(c.path("policies"))
}

type clearOperatorPolicy struct{ namedInVHost }

func (c *clearOperatorPolicy) Run(s *session) error {
	s.inform(`Clearing operator policy "%s" on vhost "%s" ...`, c.Name, c.VHost)
	return s.deleteParameter(c.path("operator-policies"))
}

type listPolicies struct{ inVHost }

func (c *listPolicies) Run(s *session) error {
	s.inform(`Listing policies for vhost "%s" ...`, c.VHost)
	return s.listIn(c.VHost, policyTable, management.Path("policies", c.VHost), nil)
}

type listOperatorPolicies struct{ inVHost }

func (c *listOperatorPolicies) Run(s *session) error {
	s.inform(`Listing operator policy overrides for vhost "%s" ...`, c.VHost)
	return s.listIn(c.VHost, policyTable, management.Path("operator-policies", c.VHost), nil)
}

type parameter struct {
	Component string `arg:"" help:"Such as shovel."`
	namedInVHost
}

type parameterValue struct {
	Value string `arg:"" help:"JSON."`
}

func (v *parameterValue) put(s *session, path string) error {
	var value json.RawMessage
	if err := parseJSON("value", v.Value, &value); err != nil {
		return err
	}
	return s.api.Put(s.ctx, path, object{"value": value})
}

type setParameter struct {
	parameter
	parameterValue
}

// Run does not repeat the value as rabbitmqctl does, because a shovel's holds passwords.
func (c *setParameter) Run(s *session) error {
	s.inform(`Setting runtime parameter "%s" for component "%s" in vhost "%s" ...`, c.Name, c.Component, c.VHost)
	return noSuchVHost(c.put(s, c.path("parameters", c.Component)), c.VHost)
}

type clearParameter struct{ parameter }

func (c *clearParameter) Run(s *session) error {
	s.inform(`Clearing runtime parameter "%s" for component "%s" on vhost "%s" ...`, c.Name, c.Component, c.VHost)
	return s.deleteParameter(c.path("parameters", c.Component))
}

type listParameters struct{ inVHost }

func (c *listParameters) Run(s *session) error {
	s.inform(`Listing runtime parameters for vhost "%s" ...`, c.VHost)
	if err := s.checkVHost(c.VHost); err != nil {
		return err
	}
	var rows []object
	if err := s.api.Get(s.ctx, "/parameters", &rows); err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(row object) bool { return row["vhost"] != c.VHost })
	return s.printTable(table{defaults: "component name value", embedsJSON: true}, nil, rows)
}

type globalParameter struct {
	Name string `arg:""`
}

type setGlobalParameter struct {
	globalParameter
	parameterValue
}

func (c *setGlobalParameter) Run(s *session) error {
	s.inform(`Setting global runtime parameter "%s" to "%s" ...`, c.Name, c.Value)
	return c.put(s, management.Path("global-parameters", c.Name))
}

type clearGlobalParameter struct{ globalParameter }

func (c *clearGlobalParameter) Run(s *session) error {
	s.inform(`Clearing global runtime parameter "%s" ...`, c.Name)
	return s.deleteParameter(management.Path("global-parameters", c.Name))
}

type listGlobalParameters struct{}

func (*listGlobalParameters) Run(s *session) error {
	s.inform("Listing global runtime parameters ...")
	return s.list(table{defaults: "name value", embedsJSON: true}, "/global-parameters", nil)
}
