package ctl

import (
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type federationCommands struct {
	FederationStatus federationStatus `cmd:"" name:"federation_status" help:"List the federation links of all virtual hosts, and how each is doing."`
	RestartLink      restartLink      `cmd:"" name:"restart_federation_link" help:"Make a federation link connect again now."`
	PauseUpstream    pauseUpstream    `cmd:"" name:"pause_federation_upstream" help:"Stop an upstream's links until it is resumed, and keep its definition."`
	ResumeUpstream   resumeUpstream   `cmd:"" name:"resume_federation_upstream" help:"Start the links of a paused upstream."`
}

type federationStatus struct {
	OnlyDown bool `help:"List only the links that have failed or are paused."`
	columnChoice
}

func (c *federationStatus) Run(s *session) error {
	s.inform("Listing federation links ...")
	columns := table{
		defaults: "vhost exchange queue upstream status forwarded id error",
		others:   "type uri upstream_exchange upstream_queue consumer_tag blocked_status pending timestamp",
	}
	path := "/federation-links"
	if c.OnlyDown {
		path += "/state/down"
	}
	return s.list(columns, path, c.Columns)
}

type restartLink struct {
	ID string `arg:"" help:"The link's id, as federation_status gives it."`
}

func (c *restartLink) Run(s *session) error {
	s.inform("Restarting federation link %s ...", c.ID)
	type link struct{ ID, VHost, Node string }
	var links []link
	if err := s.api.Get(s.ctx, "/federation-links", &links); err != nil {
		return err
	}
	i := slices.IndexFunc(links, func(l link) bool { return l.ID == c.ID })
	if i < 0 {
		return failf(exitData, "There is no federation link '%s'", c.ID)
	}
	return s.api.Delete(s.ctx, management.Path("federation-links", "vhost", links[i].VHost, c.ID, links[i].Node, "restart"))
}

type onUpstream struct{ namedInVHost }

func (c *onUpstream) post(s *session, action string) error {
	err := s.api.Do(s.ctx, http.MethodPost, c.path("parameters", "federation-upstream")+"/"+action, nil, nil)
	return ifMissing(err, exitData, "There is no federation upstream '%s' in vhost '%s'", c.Name, c.VHost)
}

type pauseUpstream struct{ onUpstream }

func (c *pauseUpstream) Run(s *session) error {
	s.inform("Pausing federation upstream %s in vhost %s ...", c.Name, c.VHost)
	return c.post(s, "pause")
}

type resumeUpstream struct{ onUpstream }

func (c *resumeUpstream) Run(s *session) error {
	s.inform("Resuming federation upstream %s in vhost %s ...", c.Name, c.VHost)
	return c.post(s, "resume")
}
