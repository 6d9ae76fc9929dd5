package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/proto"
)

// access is what one user may do in one vhost. It is replaced whole when the user changes.
type access struct {
	user        *auth.User
	permissions *auth.Permissions
	topics      map[string]auth.TopicPermissions // by exchange
}

func newAccess(user *auth.User, vhost string) *access {
	a := &access{user: user, permissions: user.Permissions[vhost]}
	for exchange, topic := range user.TopicPermissions[vhost] {
		if a.topics == nil {
			a.topics = make(map[string]auth.TopicPermissions)
		}
		a.topics[exchange] = topic.Expand(user.Name, vhost)
	}
	return a
}

// fullAccess is that of an operator, who is not held to permissions.
var fullAccess = &access{
	user:        &auth.User{Tags: []string{auth.TagImpersonator}},
	permissions: &auth.Permissions{Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything},
}

func (a *access) check(right auth.Right, r resource) error {
	if r.kind == "exchange" {
		r.name = cmp.Or(r.name, "amq.default")
	}
	if !a.permissions.Allows(right, r.name) {
		return proto.Errorf(proto.AccessRefused, "%s access to %s refused for user '%s'", right, r, a.user.Name)
	}
	return nil
}

// checkTopic applies the user's topic permissions for an exchange, if it is a topic exchange and they have any.
func (a *access) checkTopic(right auth.Right, x *Exchange, key []byte) error {
	topic, restricted := a.topics[x.name]
	if !restricted || x.spec.routesBy() != "topic" {
		return nil
	}
	pattern := topic.Write
	if right == auth.Read {
		pattern = topic.Read
	}
	if !pattern.Matches(string(key)) {
		return proto.Errorf(proto.AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
			right, string(key), x.resource(), a.user.Name)
	}
	return nil
}

// Check reports whether the client has a right over a queue.
func (c *Client) Check(right auth.Right, queue string) error {
	return c.access.Load().check(right, c.vhost.queueResource(queue))
}

// reviewAccess brings live clients into line with the users and vhosts. The caller holds the topology lock.
func (b *Broker) reviewAccess() {
	b.eachClient(func(c *Client) {
		old := c.access.Load()
		user := b.user(old.user.Name)
		switch {
		case c.vhost.deleted:
			c.Kick(proto.Errorf(proto.ConnectionForced, "vhost '%s' is deleted", c.vhost.name))
		case old == fullAccess || user == old.user:
		case user == nil:
			c.access.Store(&access{user: old.user})
			c.Kick(proto.Errorf(proto.ConnectionForced, "user '%s' is deleted", old.user.Name))
		default:
			c.access.Store(newAccess(user, c.vhost.name))
			if user.Permissions[c.vhost.name] == nil {
				c.Kick(proto.Errorf(proto.ConnectionForced, "user '%s' no longer has access to vhost '%s'", user.Name, c.vhost.name))
			} else {
				c.waker.Wake() // it cancels the consumers that may no longer read
			}
		}
	})
}
