package ctl

import (
	"net/http"
	"strings"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type vhostCommands struct {
	AddVHost            addVHost            `cmd:"" name:"add_vhost" help:"Create a virtual host."`
	UpdateVHostMetadata updateVHostMetadata `cmd:"" name:"update_vhost_metadata" help:"Change a virtual host's description, tags or default queue type."`
	SetVHostTags        setVHostTags        `cmd:"" name:"set_vhost_tags" help:"Replace a virtual host's tags."`
	ProtectVHost        protectVHost        `cmd:"" name:"enable_vhost_deletion_protection" help:"Keep a virtual host from being deleted."`
	UnprotectVHost      unprotectVHost      `cmd:"" name:"disable_vhost_deletion_protection" help:"Let it be deleted again."`
	DeleteVHost         deleteVHost         `cmd:"" name:"delete_vhost" help:"Delete a virtual host and everything in it."`
	TraceOn             traceOn             `cmd:"" name:"trace_on" help:"Copy a virtual host's publishes and deliveries to amq.rabbitmq.trace."`
	TraceOff            traceOff            `cmd:"" name:"trace_off" help:"Stop that."`
	ListEvents          listEvents          `cmd:"" name:"list_events" help:"List the latest events of the audit trail, newest first."`
	ListVHosts          listVHosts          `cmd:"" name:"list_vhosts" help:"List virtual hosts."`
	SetVHostLimits      setVHostLimits      `cmd:"" name:"set_vhost_limits" help:"Replace a virtual host's limits."`
	ClearVHostLimits    clearVHostLimits    `cmd:"" name:"clear_vhost_limits" help:"Remove a virtual host's limits."`
	ListVHostLimits     listVHostLimits     `cmd:"" name:"list_vhost_limits" help:"Show the limits of one or all virtual hosts."`
	SetUserLimits       setUserLimits       `cmd:"" name:"set_user_limits" help:"Set a user's limits."`
	ClearUserLimits     clearUserLimits     `cmd:"" name:"clear_user_limits" help:"Remove one or all of a user's limits."`
	ListUserLimits      listUserLimits      `cmd:"" name:"list_user_limits" help:"Show the limits of one or all users."`
}

// inVHost is the flag of the commands that work in one virtual host.
type inVHost struct {
	VHost string `name:"vhost" short:"p" help:"The virtual host." default:"/"`
}

// namedInVHost is the arguments of a command about one thing in a virtual host.
type namedInVHost struct {
	inVHost
	Name string `arg:""`
}

func (n *namedInVHost) path(collection ...string) string {
	return management.Path(collection...) + management.Path(n.VHost, n.Name)
}

func vhostPath(name string) string { return management.Path("vhosts", name) }

func noSuchVHost(err error, name string) error {
	return ifMissing(err, exitData, "Virtual host '%s' does not exist", name)
}

func (s *session) checkVHost(name string) error {
	// Unlike the virtual host itself, its limits can be read without the administrator tag.
	return noSuchVHost(s.api.Get(s.ctx, management.Path("vhost-limits", name), nil), name)
}

type vhostMetadata struct {
	Name             string  `arg:"" name:"vhost"`
	Description      *string `short:"d" help:"What it is for."`
	Tags             *string `help:"Tags, separated by commas."`
	DefaultQueueType *string `help:"The type of a queue declared without one: classic, quorum or stream."`

	tracing *bool
}

// put changes the metadata that was given, and keeps the rest.
func (m *vhostMetadata) put(s *session, create bool) error {
	var current object
	err := s.api.Get(s.ctx, vhostPath(m.Name), &current)
	if err != nil && (!create || !management.IsNotFound(err)) {
		return noSuchVHost(err, m.Name)
	}
	body := object{}
	for field, given := range map[string]*string{"description": m.Description, "tags": m.Tags, "default_queue_type": m.DefaultQueueType} {
		if given != nil {
			body[field] = *given
		} else if kept := current[field]; kept != nil && kept != "undefined" {
			body[field] = kept
		}
	}
	if m.tracing != nil {
		body["tracing"] = *m.tracing
	}
	return s.api.Put(s.ctx, vhostPath(m.Name), body)
}

type addVHost struct{ vhostMetadata }

func (c *addVHost) Run(s *session) error {
	s.inform(`Adding vhost "%s" ...`, c.Name)
	return c.put(s, true)
}

type updateVHostMetadata struct{ vhostMetadata }

func (c *updateVHostMetadata) Run(s *session) error {
	s.inform(`Updating metadata of vhost "%s" ...`, c.Name)
	return c.put(s, false)
}

type forVHost struct {
	Name string `arg:"" name:"vhost"`
}

type setVHostTags struct {
	forVHost
	Tags []string `arg:"" optional:"" name:"tag"`
}

func (c *setVHostTags) Run(s *session) error {
	s.inform(`Setting tags for virtual host "%s" to [%s] ...`, c.Name, strings.Join(c.Tags, ", "))
	metadata := vhostMetadata{Name: c.Name, Tags: new(strings.Join(c.Tags, ","))}
	return metadata.put(s, false)
}

func (v *forVHost) setProtection(s *session, method string) error {
	return noSuchVHost(s.api.Do(s.ctx, method, vhostPath(v.Name)+"/deletion/protection", nil, nil), v.Name)
}

type protectVHost struct{ forVHost }

func (c *protectVHost) Run(s *session) error {
	s.inform(`Protecting virtual host "%s" from deletion ...`, c.Name)
	return c.setProtection(s, http.MethodPost)
}

type unprotectVHost struct{ forVHost }

func (c *unprotectVHost) Run(s *session) error {
	s.inform(`Removing deletion protection from virtual host "%s" ...`, c.Name)
	return c.setProtection(s, http.MethodDelete)
}

type traceOn struct{ inVHost }

func (c *traceOn) Run(s *session) error {
	s.inform(`Starting tracing for vhost "%s" ...`, c.VHost)
	return (&vhostMetadata{Name: c.VHost, tracing: new(true)}).put(s, false)
}

type traceOff struct{ inVHost }

func (c *traceOff) Run(s *session) error {
	s.inform(`Stopping tracing for vhost "%s" ...`, c.VHost)
	return (&vhostMetadata{Name: c.VHost, tracing: new(false)}).put(s, false)
}

type deleteVHost struct{ forVHost }

func (c *deleteVHost) Run(s *session) error {
	s.inform(`Deleting vhost "%s" ...`, c.Name)
	return noSuchVHost(s.api.Delete(s.ctx, vhostPath(c.Name)), c.Name)
}

type listVHosts struct{ columnChoice }

func (c *listVHosts) Run(s *session) error {
	s.inform("Listing vhosts ...")
	columns := table{defaults: "name", others: "description tags default_queue_type protected_from_deletion tracing cluster_state metadata retained_messages retained_message_bytes"}
	return s.list(columns, "/vhosts", c.Columns)
}
