package admin

import (
	"encoding/json"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/relay"
)

// parameters returns the vhosts' parameters of the components that keep accepts, and of the route's name if it has one.
func (s *Server) parameters(r *request, keep func(component string) bool) (all []definitions.Parameter) {
	for _, v := range s.vhosts(r, management) {
		for _, p := range v.Parameters() {
			if keep(p.Component) && r.wants("name", p.Name) {
				all = append(all, definitions.Parameter{VHost: v.Name(), Component: p.Component, Name: p.Name, Value: r.shownValue(p)})
			}
		}
	}
	return all
}

// shownValue leaves the passwords in a parameter for its owner and for administrators, so that tools such as
// Terraform and Ansible can compare it with what they wrote.
func (r *request) shownValue(p broker.Parameter) json.RawMessage {
	if r.administers() || auth.FromOwner(p.Owner).Is(r.who) {
		return p.Value
	}
	return definitions.Redact(p.Component, p.Value)
}

// parameterVersion finds the version of the route's parameter, which is global if the route has no vhost.
func (r *request) parameterVersion(c *broker.Change) version {
	if value := c.Parameter(r.vhost, r.names["component"], r.names["name"]); value != nil {
		return versionOf(value)
	}
	return absent
}

// setParameterVersion gives an answer the version of the route's parameter as it is stored, with any password.
// It is called before the value is read, so that a change in between makes a save fail.
func (r *request) setParameterVersion(all []broker.Parameter) {
	for _, p := range all {
		if p.Component == r.names["component"] && p.Name == r.names["name"] {
			r.setVersion(versionOf(p.Value))
		}
	}
}

// showsComponent leaves policies to their own routes.
func (r *request) showsComponent(component string) bool {
	return component != broker.ComponentPolicy && r.wants("component", component)
}

func identifyParameter(p definitions.Parameter) (vhost, name string) {
	return p.VHost + "\x00" + p.Component, p.Name
}

func (s *Server) listParameters(r *request) error {
	return list(r, s.parameters(r, r.showsComponent), identifyParameter)
}

func (s *Server) getParameter(r *request) error {
	r.setParameterVersion(r.vhost.Parameters())
	return first(r, s.parameters(r, r.showsComponent))
}

// checkComponent keeps policymakers from lifting the limits that administrators put on them.
func (r *request) checkComponent() error {
	if component := r.names["component"]; component == broker.ComponentLimits || component == broker.ComponentOperatorPolicy {
		return administrator.check(r.user)
	}
	return nil
}

func (s *Server) putParameter(r *request) error {
	var p definitions.Parameter
	if err := r.checkComponent(); err != nil {
		return err
	}
	if err := r.decode(&p); err != nil {
		return err
	}
	p.VHost, p.Component, p.Name = r.vhost.Name(), r.names["component"], r.names["name"]
	return s.save(r, r.parameterVersion, func(c *broker.Change) (bool, error) { return p.Put(c, r.who.Owner()) })
}

// deleteParameter deletes a global one if the route has no vhost and component.
func (s *Server) deleteParameter(r *request) error {
	if err := r.checkComponent(); err != nil {
		return err
	}
	return s.deleteFrom(r, r.names["component"])
}

func (s *Server) deleteFrom(r *request, component string) error {
	return s.administer(r, func(c *broker.Change) (bool, error) {
		return found(c.DeleteParameter(r.vhost, component, r.names["name"]))
	})
}

func (s *Server) setPaused(r *request, component string, paused bool) error {
	exists, err := relay.SetPaused(s.broker, r.vhost, component, r.names["name"], paused, r.actor())
	if !exists {
		return errNotFound
	}
	return r.done(err)
}

func (s *Server) globalParameters(r *request) (all []definitions.Parameter) {
	for _, p := range s.broker.GlobalParameters() {
		if p.Component == "" && r.wants("name", p.Name) { // one with a component is the broker's own state
			all = append(all, definitions.Parameter{Name: p.Name, Value: p.Value})
		}
	}
	return all
}

func (s *Server) listGlobalParameters(r *request) error {
	return list(r, s.globalParameters(r), identifyParameter)
}

func (s *Server) getGlobalParameter(r *request) error {
	r.setParameterVersion(s.broker.GlobalParameters())
	return first(r, s.globalParameters(r))
}

func (s *Server) putGlobalParameter(r *request) error {
	var p definitions.Parameter
	if err := r.decode(&p); err != nil {
		return err
	}
	p.Name = r.names["name"]
	return s.save(r, r.parameterVersion, p.PutGlobal)
}
