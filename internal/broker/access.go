package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/refusal"
)

// actor is a user in a vhost. Every permission is checked through one.
type actor struct {
	broker *Broker
	vhost  *VHost
	login  atomic.Pointer[login]
	// By is who its events name.
	By audit.Actor
}

// login is who an actor is and what they may do. It is replaced whole.
type login struct {
	principal auth.Principal
	access    *auth.Access
}

// lockedUsers is the broker's users for a caller that holds the catalog's lock.
type lockedUsers struct{ broker *Broker }

func (u lockedUsers) User(name string) *auth.User { return u.broker.users.live[name] }

// enter admits a principal to a vhost. The caller holds the catalog's lock.
func (a *actor) enter(b *Broker, who auth.Principal, vhost string) error {
	v := b.vhosts.live[vhost]
	if v == nil {
		return refusal.New(refusal.NotAllowed, "vhost %s not found", vhost).Because(refusal.NoVHost)
	}
	access := who.Access(lockedUsers{b}, vhost)
	if access == nil {
		return errNoAccess(vhost, who)
	}
	a.broker, a.vhost = b, v
	a.login.Store(&login{who, access})
	return nil
}

func errNoAccess(vhost string, who auth.Principal) error {
	return refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, who.Name()).Because(refusal.NoVHost)
}

func (a *actor) access() *auth.Access { return a.login.Load().access }

// check refuses what the user has no right to.
func (a *actor) check(right auth.Right, r resource) error {
	if r.kind == "exchange" {
		r.name = cmp.Or(r.name, "amq.default")
	}
	if access := a.access(); !access.Allows(right, r.name) {
		return refusal.New(refusal.Forbidden, "%s access to %s refused for user '%s'", right, r, access.User().Name)
	}
	if r.name == eventExchange && r.kind == "exchange" {
		return a.checkEvents(right, r)
	}
	return nil
}

func (a *actor) checkQueue(right auth.Right, name string) error {
	return a.check(right, a.vhost.queueResource(name))
}

// checkTopic applies the user's topic permissions for an exchange, if it is a topic exchange.
func (a *actor) checkTopic(right auth.Right, x *Exchange, key []byte) error {
	if access := a.access(); !access.AllowsTopic(right, x.name, key) && x.spec.routesBy() == "topic" {
		return refusal.New(refusal.Forbidden, "%s access to topic '%s' in %s refused for user '%s'", right, string(key), x.resource(), access.User().Name)
	}
	return nil
}

// checkOwner refuses a queue that is exclusive to another client. The operator may use any.
func (a *actor) checkOwner(q *Queue) error {
	if q != nil && q.owner != nil && &q.owner.actor != a && !a.login.Load().principal.IsOperator() {
		return q.errLocked()
	}
	return nil
}

// queue returns a queue that is not exclusive to another client.
func (a *actor) queue(name string) (*Queue, error) {
	q := a.vhost.Queue(name)
	if q == nil {
		return nil, notFound(a.vhost.queueResource(name))
	}
	return q, a.checkOwner(q)
}

func (a *actor) readableQueue(name string) (*Queue, error) {
	if err := a.checkQueue(auth.Read, name); err != nil {
		return nil, err
	}
	return a.queue(name)
}

// CheckPublish refuses an exchange that the client could not publish to.
func (c *Client) CheckPublish(exchange []byte) error {
	b, err := c.begin()
	if err == nil {
		_, err = c.exchange(b, exchange)
	}
	return err
}

// CheckAccess says why the consumer may no longer read its queue, if that is so. The output may call it.
func (c *Consumer) CheckAccess() error {
	if c.spec.Queue == DirectReplyTo {
		return nil
	}
	return c.channel.client.checkQueue(auth.Read, c.spec.Queue)
}

// review brings an actor's rights into line with its user, and says why if it has none left.
func (a *actor) review() (changed bool, dismissal *refusal.Error) {
	b := a.broker
	b.catalog.RLock()
	defer b.catalog.RUnlock()
	old := a.login.Load()
	who, user := old.principal, old.principal.User(lockedUsers{b})
	access := old.access.Revoked()
	switch {
	case b.vhosts.live[a.vhost.name] != a.vhost:
		dismissal = refusal.New(refusal.Dismissed, "vhost '%s' is deleted", a.vhost.name)
	case !who.Expires().IsZero() && !time.Now().Before(who.Expires()):
		dismissal = refusal.New(refusal.Dismissed, "credential expired")
	case user == old.access.User():
		return false, nil
	case user == nil:
		dismissal = refusal.New(refusal.Dismissed, "user '%s' is deleted", who.Name())
	default:
		if granted := who.Access(lockedUsers{b}, a.vhost.name); granted != nil {
			access = granted
		} else {
			dismissal = refusal.New(refusal.Dismissed, "user '%s' no longer has access to vhost '%s'", who.Name(), a.vhost.name)
		}
	}
	if !a.login.CompareAndSwap(old, &login{who, access}) { // it was renewed meanwhile, against the same catalog
		return false, nil
	}
	return true, dismissal
}

func (c *Client) reviewAccess(by audit.Actor) {
	switch changed, dismissal := c.review(); {
	case dismissal != nil:
		c.KickFor(by, dismissal)
	case changed:
		c.waker.Wake() // its turn cancels the consumers that may no longer read
	}
}

// reviewAccess is called after users or vhosts have changed.
func (b *Broker) reviewAccess(by audit.Actor) {
	b.clientsMu.Lock()
	clients := slices.Collect(maps.Keys(b.clients))
	b.clientsMu.Unlock()
	for _, c := range clients {
		c.reviewAccess(by)
	}
}

// Renew replaces the client's login with a later one of the same user, as when a token is refreshed.
func (c *Client) Renew(who auth.Principal) error {
	if _, err := c.turnBatch(); err != nil {
		return err
	}
	if old := c.login.Load().principal; who.Name() != old.Name() || who.IsOperator() != old.IsOperator() {
		return refusal.New(refusal.NotAllowed, "the new secret is that of user '%s', and this connection is of '%s'", who.Name(), old.Name())
	}
	c.broker.catalog.RLock()
	defer c.broker.catalog.RUnlock()
	access := who.Access(lockedUsers{c.broker}, c.vhost.name)
	if access == nil || c.Kicked() != nil {
		return errNoAccess(c.vhost.name, who)
	}
	c.login.Store(&login{who, access})
	c.watchExpiry(who)
	return nil
}

// watchExpiry has the client kicked when its login ends.
func (c *Client) watchExpiry(who auth.Principal) {
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if ends := who.Expires(); !ends.IsZero() {
		c.expiry = time.AfterFunc(time.Until(ends), func() {
			if current := c.login.Load(); current.principal.Expires().Equal(ends) {
				c.login.Store(&login{current.principal, current.access.Revoked()})
				c.Kick(refusal.New(refusal.Dismissed, "credential expired"))
			}
		})
	}
}
