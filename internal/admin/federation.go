package admin

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/federation"
)

func (s *Server) listLinks(r *request) error { return s.listLinksIf(r, false) }

func (s *Server) listDownLinks(r *request) error { return s.listLinksIf(r, true) }

func (s *Server) listLinksIf(r *request, onlyDown bool) error {
	var statuses []federation.Status
	if s.options.Links != nil {
		statuses = s.options.Links.Statuses()
	}
	for i := range statuses {
		statuses[i].Node = s.node
	}
	statuses = slices.DeleteFunc(statuses, func(status federation.Status) bool {
		return !r.opens(observer, status.VHost) || !r.wants("vhost", status.VHost) || onlyDown && !status.Down()
	})
	return list(r, statuses, func(status federation.Status) (order, name string) {
		return strings.Join([]string{status.VHost, status.Name(), status.Upstream, status.ID}, "\x00"), status.Name()
	})
}

func (s *Server) restartLink(r *request) error {
	if s.options.Links == nil || r.names["node"] != s.node || !s.options.Links.Restart(r.vhost.Name(), r.names["id"]) {
		return errNotFound
	}
	s.broker.Audit().Record(r.event(audit.LinkRestarted, r.names["id"]))
	return r.done(nil)
}

func (s *Server) pauseUpstream(r *request) error {
	return s.setPaused(r, federation.UpstreamComponent, true)
}

func (s *Server) resumeUpstream(r *request) error {
	return s.setPaused(r, federation.UpstreamComponent, false)
}
