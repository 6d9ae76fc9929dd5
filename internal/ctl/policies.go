package ctl

import "github.com/leveretmq/leveret/internal/ctl/management"

var policyTable = table{defaults: "vhost name pattern apply-to definition priority", embedsJSON: true}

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
