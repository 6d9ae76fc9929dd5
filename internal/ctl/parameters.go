package ctl

import (
	"encoding/json"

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

func (s *session) deleteParameter(path string) error {
	return ifMissing(s.api.Delete(s.ctx, path), exitUnavailable, "Parameter does not exist")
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
	columns := table{defaults: "component name value", embedsJSON: true}
	return s.listSome(columns, "/parameters", nil, func(row object) bool { return row["vhost"] == c.VHost })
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
