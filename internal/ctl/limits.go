package ctl

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

type limitDefinition struct {
	Definition string `arg:"" help:"A JSON object of limits; a negative one means none."`
}

// parse checks every limit first, because they are set one by one.
func (d *limitDefinition) parse(known ...string) (map[string]int64, error) {
	var given map[string]json.RawMessage
	if err := parseJSON("definition", d.Definition, &given); err != nil {
		return nil, err
	}
	limits := make(map[string]int64)
	for name, text := range given {
		if !slices.Contains(known, name) {
			return nil, failf(exitData, "unknown limit '%s'; use %s", name, strings.Join(known, ", "))
		}
		value, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return nil, failf(exitData, "%s must be a whole number with no unit or quotes, not %s", name, text)
		}
		limits[name] = value
	}
	return limits, nil
}

// limitsAt returns the limits of one user or virtual host.
func (s *session) limitsAt(path string) (map[string]int64, error) {
	var owners []struct{ Value map[string]int64 }
	err := s.api.Get(s.ctx, path, &owners)
	limits := make(map[string]int64)
	for _, owner := range owners {
		maps.Copy(limits, owner.Value)
	}
	return limits, err
}

func (s *session) putLimits(path string, limits map[string]int64) error {
	for name, value := range limits {
		if err := s.api.Put(s.ctx, path+management.Path(name), object{"value": value}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) clearLimits(path string, keep map[string]int64) error {
	limits, err := s.limitsAt(path)
	for name := range limits {
		if _, kept := keep[name]; !kept && err == nil {
			err = s.api.Delete(s.ctx, path+management.Path(name))
		}
	}
	return err
}

// limitListing asks for the limits of one vhost or user, or of all.
type limitListing struct {
	kind, name string
	jsonKey    string // under which rabbitmqctl gives one owner's limits
	all, usage bool
}

func (s *session) listLimits(l limitListing) error {
	path := management.Path(l.kind + "-limits")
	if !l.all {
		path += management.Path(l.name)
	}
	switch {
	case l.usage:
		s.inform("Listing %s limits and their use ...", l.kind)
		return s.list(table{defaults: l.kind + " limits=value usage", embedsJSON: true}, path, nil)
	case l.all:
		s.inform("Listing limits for all %ss ...", l.kind)
		return s.list(table{defaults: l.kind + " limits=value", embedsJSON: true}, path, nil)
	}
	s.inform(`Listing limits for %s "%s" ...`, l.kind, l.name)
	limits, err := s.limitsAt(path)
	if err != nil {
		return err
	}
	return s.printResult(toJSON(limits), object{l.jsonKey: toJSON(limits)})
}

type setVHostLimits struct {
	inVHost
	limitDefinition
}

func (c *setVHostLimits) Run(s *session) error {
	s.inform(`Setting vhost limits to "%s" for vhost "%s" ...`, c.Definition, c.VHost)
	limits, err := c.parse(broker.LimitConnections, broker.LimitQueues, broker.LimitBytes)
	if err != nil {
		return err
	}
	path := management.Path("vhost-limits", c.VHost)
	if err := s.putLimits(path, limits); err != nil {
		return noSuchVHost(err, c.VHost)
	}
	return noSuchVHost(s.clearLimits(path, limits), c.VHost)
}

type clearVHostLimits struct{ inVHost }

func (c *clearVHostLimits) Run(s *session) error {
	s.inform(`Clearing vhost "%s" limits ...`, c.VHost)
	return noSuchVHost(s.clearLimits(management.Path("vhost-limits", c.VHost), nil), c.VHost)
}

type listVHostLimits struct {
	inVHost
	Global bool `help:"Of all virtual hosts."`
	Usage  bool `help:"Show how much of each limit is in use."`
}

func (c *listVHostLimits) Run(s *session) error {
	return noSuchVHost(s.listLimits(limitListing{"vhost", c.VHost, "value", c.Global, c.Usage}), c.VHost)
}

type setUserLimits struct {
	forUser
	limitDefinition
}

func (c *setUserLimits) Run(s *session) error {
	s.inform(`Setting user limits to "%s" for user "%s" ...`, c.Definition, c.User)
	limits, err := c.parse(broker.LimitConnections, broker.LimitChannels)
	if err != nil {
		return err
	}
	return noSuchUser(s.putLimits(management.Path("user-limits", c.User), limits), c.User)
}

type clearUserLimits struct {
	forUser
	Limit string `arg:"" enum:"max-connections,max-channels,all" help:"max-connections, max-channels or all."`
}

func (c *clearUserLimits) Run(s *session) error {
	if c.Limit == "all" {
		s.inform(`Clearing all limits for user "%s" ...`, c.User)
		return noSuchUser(s.clearLimits(management.Path("user-limits", c.User), nil), c.User)
	}
	s.inform(`Clearing "%s" limit for user "%s" ...`, c.Limit, c.User)
	return noSuchUser(s.api.Delete(s.ctx, management.Path("user-limits", c.User, c.Limit)), c.User)
}

type listUserLimits struct {
	User   string `help:"Of this user." default:"guest"`
	Global bool   `help:"Of all users."`
	Usage  bool   `help:"Show how much of each limit is in use."`
}

func (c *listUserLimits) Run(s *session) error {
	return noSuchUser(s.listLimits(limitListing{"user", c.User, "message", c.Global, c.Usage}), c.User)
}
