package admin

import (
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/internal/shovel"
)

func (s *Server) shovels(r *request) []shovel.Status {
	if s.options.Shovels == nil {
		return nil
	}
	statuses := s.options.Shovels.Statuses()
	for i := range statuses {
		statuses[i].Node = s.node
	}
	return slices.DeleteFunc(statuses, func(status shovel.Status) bool {
		return !r.opens(observer, status.VHost) || !r.wants("vhost", status.VHost) || !r.wants("name", status.Name)
	})
}

func (s *Server) listShovels(r *request) error {
	return list(r, s.shovels(r), func(status shovel.Status) (string, string) { return status.VHost, status.Name })
}

// getShovel adds the shovel's parameter to its status, as RabbitMQ does.
func (s *Server) getShovel(r *request) error {
	statuses := s.shovels(r)
	p, found := relay.FindParameter(r.vhost.Parameters(), shovel.Component, r.names["name"])
	if len(statuses) == 0 || !found {
		return errNotFound
	}
	type withParameter struct {
		shovel.Status
		Component string          `json:"component"`
		Value     json.RawMessage `json:"value"`
	}
	return r.reply(withParameter{statuses[0], p.Component, r.shownValue(p)})
}

func (s *Server) deleteShovel(r *request) error { return s.deleteFrom(r, shovel.Component) }

func (s *Server) restartShovel(r *request) error {
	if s.options.Shovels == nil || !s.options.Shovels.Restart(r.vhost.Name(), r.names["name"]) {
		return errNotFound
	}
	s.broker.Audit().Record(r.event(audit.ShovelRestarted, r.names["name"]))
	return r.done(nil)
}

func (s *Server) pauseShovel(r *request) error { return s.setPaused(r, shovel.Component, true) }

func (s *Server) resumeShovel(r *request) error { return s.setPaused(r, shovel.Component, false) }
