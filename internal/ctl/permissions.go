package ctl

import "github.com/leveretmq/leveret/internal/ctl/management"

type permissionCommands struct {
	SetPermissions           setPermissions           `cmd:"" name:"set_permissions" help:"Let a user into a virtual host, with patterns for the names they may use."`
	SetPermissionsGlobally   setPermissionsGlobally   `cmd:"" name:"set_permissions_globally" help:"Do the same in every virtual host that exists."`
	ClearPermissions         clearPermissions         `cmd:"" name:"clear_permissions" help:"Shut a user out of a virtual host."`
	ListPermissions          listPermissions          `cmd:"" name:"list_permissions" help:"List the permissions in a virtual host."`
	ListUserPermissions      listUserPermissions      `cmd:"" name:"list_user_permissions" help:"List a user's permissions."`
	SetTopicPermissions      setTopicPermissions      `cmd:"" name:"set_topic_permissions" help:"Limit the routing keys that a user may use with a topic exchange."`
	ClearTopicPermissions    clearTopicPermissions    `cmd:"" name:"clear_topic_permissions" help:"Remove a user's topic permissions, for one exchange or all."`
	ListTopicPermissions     listTopicPermissions     `cmd:"" name:"list_topic_permissions" help:"List the topic permissions in a virtual host."`
	ListUserTopicPermissions listUserTopicPermissions `cmd:"" name:"list_user_topic_permissions" help:"List a user's topic permissions."`
}

// grantee is a user in a virtual host.
type grantee struct {
	inVHost
	forUser
}

// check says which of the two is missing, which the API's answer to a change would not.
func (g *grantee) check(s *session) error {
	if _, err := s.account(g.User); err != nil {
		return err
	}
	return s.checkVHost(g.VHost)
}

func (g *grantee) put(s *session, kind string, body any) error {
	if err := g.check(s); err != nil {
		return err
	}
	return s.api.Put(s.ctx, management.Path(kind, g.VHost, g.User), body)
}

func (g *grantee) clear(s *session, kind string, exchange ...string) error {
	if err := g.check(s); err != nil {
		return err
	}
	return s.ensureDeleted(management.Path(kind, g.VHost, g.User) + management.Path(exchange...))
}

type patterns struct {
	Configure string `arg:"" json:"configure" help:"A regular expression for the names that may be declared and deleted."`
	Write     string `arg:"" json:"write" help:"One for the exchanges that may be published to and the queues that may be bound."`
	Read      string `arg:"" json:"read" help:"One for the queues that may be consumed and the exchanges that may be bound."`
}

type setPermissions struct {
	grantee
	patterns
}

func (c *setPermissions) Run(s *session) error {
	s.inform(`Setting permissions for user "%s" in vhost "%s" ...`, c.User, c.VHost)
	return c.put(s, "permissions", c.patterns)
}

type setPermissionsGlobally struct {
	forUser
	patterns
}

func (c *setPermissionsGlobally) Run(s *session) error {
	s.inform(`Setting permissions for user "%s" in all virtual hosts ...`, c.User)
	var vhosts []struct{ Name string }
	if err := s.api.Get(s.ctx, "/vhosts?columns=name", &vhosts); err != nil {
		return err
	}
	for _, vhost := range vhosts {
		if err := (&grantee{inVHost{vhost.Name}, c.forUser}).put(s, "permissions", c.patterns); err != nil {
			return err
		}
	}
	return nil
}

type clearPermissions struct{ grantee }

func (c *clearPermissions) Run(s *session) error {
	s.inform(`Clearing permissions for user "%s" in vhost "%s" ...`, c.User, c.VHost)
	return c.clear(s, "permissions")
}

type listPermissions struct{ inVHost }

func (c *listPermissions) Run(s *session) error {
	s.inform(`Listing permissions for vhost "%s" ...`, c.VHost)
	return s.listIn(c.VHost, table{defaults: "user configure write read"}, vhostPath(c.VHost)+"/permissions", nil)
}

type listUserPermissions struct{ forUser }

func (c *listUserPermissions) Run(s *session) error {
	s.inform(`Listing permissions for user "%s" ...`, c.User)
	return noSuchUser(s.list(table{defaults: "vhost configure write read"}, userPath(c.User)+"/permissions", nil), c.User)
}

type setTopicPermissions struct {
	grantee
	Exchange string `arg:""`
	Write    string `arg:"" help:"A regular expression for the routing keys that may be published."`
	Read     string `arg:"" help:"One for the keys that may be bound."`
}

func (c *setTopicPermissions) Run(s *session) error {
	s.inform(`Setting topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.Exchange, c.User, c.VHost)
	return c.put(s, "topic-permissions", object{"exchange": c.Exchange, "write": c.Write, "read": c.Read})
}

type clearTopicPermissions struct {
	grantee
	Exchange *string `arg:"" optional:""`
}

func (c *clearTopicPermissions) Run(s *session) error {
	if c.Exchange == nil {
		s.inform(`Clearing topic permissions for user "%s" in vhost "%s" ...`, c.User, c.VHost)
		return c.clear(s, "topic-permissions")
	}
	s.inform(`Clearing topic permissions on "%s" for user "%s" in vhost "%s" ...`, *c.Exchange, c.User, c.VHost)
	return c.clear(s, "topic-permissions", *c.Exchange)
}

type listTopicPermissions struct{ inVHost }

func (c *listTopicPermissions) Run(s *session) error {
	s.inform(`Listing topic permissions for vhost "%s" ...`, c.VHost)
	return s.listIn(c.VHost, table{defaults: "user exchange write read"}, vhostPath(c.VHost)+"/topic-permissions", nil)
}

type listUserTopicPermissions struct{ forUser }

func (c *listUserTopicPermissions) Run(s *session) error {
	s.inform(`Listing topic permissions for user "%s" ...`, c.User)
	return noSuchUser(s.list(table{defaults: "vhost exchange write read"}, userPath(c.User)+"/topic-permissions", nil), c.User)
}
