package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/topic"
	"github.com/leveretmq/leveret/proto"
)

// These are a client's operations on definitions. Each checks the client's rights and then makes a
// Change, unless what it declares is there already.

// lineBreaks are dropped from the names that clients declare, as RabbitMQ drops them.
var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

func uniqueName(prefix string) string {
	var random [16]byte
	rand.Read(random[:])
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// checkFallback checks the exchange that an argument names for what owner cannot keep or route.
// Messages will be read from the one and written to the other.
func (a *actor) checkFallback(arguments proto.Table, argument string, owner resource) error {
	fallback, given, err := namedExchange(arguments, argument, owner)
	if !given {
		return err
	}
	return cmp.Or(a.check(auth.Read, owner), a.check(auth.Write, fallback))
}

// DeclareExchange makes an exchange, or checks that the one of that name is the same.
func (c *Client) DeclareExchange(spec ExchangeSpec) (created bool, err error) {
	b, err := c.begin()
	if err != nil {
		return false, err
	}
	spec.Name = lineBreaks.Replace(spec.Name)
	r := c.vhost.exchangeResource(spec.Name)
	if err := cmp.Or(spec.checkDeclarable(), c.check(auth.Configure, r)); err != nil {
		return false, err
	}
	if x := c.vhost.Exchange(spec.Name); x != nil {
		if x.durable && !strings.HasPrefix(x.name, "amq.") {
			b.awaitDefinitions()
		}
		return false, x.checkSame(spec)
	}
	err = b.change(c.vhost, func(change *Change) (err error) {
		if created, err = change.DeclareExchange(c.vhost, spec); created {
			return c.checkFallback(spec.Arguments, policy.AlternateExchange, r)
		}
		return err
	})
	return created && err == nil, err
}

// FindExchange is a passive declare.
func (c *Client) FindExchange(name string) error {
	if _, err := c.begin(); err != nil {
		return err
	}
	if name = lineBreaks.Replace(name); name == "" {
		return errDefaultExchange
	}
	if c.vhost.Exchange(name) == nil {
		return notFound(c.vhost.exchangeResource(name))
	}
	return nil
}

// DeleteExchange deletes an exchange, if there is one.
func (c *Client) DeleteExchange(name string, ifUnused bool) error {
	b, err := c.begin()
	if err != nil {
		return err
	}
	r := c.vhost.exchangeResource(lineBreaks.Replace(name))
	switch {
	case r.name == "":
		return errDefaultExchange
	case strings.HasPrefix(r.name, "amq."):
		return refusal.New(refusal.Forbidden, "deletion of system %s not allowed", r)
	}
	if err := c.check(auth.Configure, r); err != nil {
		return err
	}
	return b.change(c.vhost, func(change *Change) error {
		switch x := c.vhost.exchanges.draft[r.name]; {
		case x == nil:
			change.durable = true // someone else's deletion may not be on disk yet
		case ifUnused && x.outgoing.count > 0:
			return refusal.New(refusal.Precondition, "%s in use", r)
		default:
			change.deleteExchange(x, "")
		}
		return nil
	})
}

// QueueStatus answers a declare.
type QueueStatus struct {
	Name      string
	Messages  int
	Consumers int
	Created   bool
}

// DeclareQueue makes a queue, or checks that the one of that name is the same. Without a name it gets a new one.
func (c *Client) DeclareQueue(spec QueueSpec, exclusive bool) (QueueStatus, error) {
	if strings.HasPrefix(spec.Name, DirectReplyTo) {
		return c.FindQueue(spec.Name)
	}
	b, err := c.begin()
	if err != nil {
		return QueueStatus{}, err
	}
	if exclusive {
		spec.owner, spec.Durable = c, false
	}
	spec.Name = lineBreaks.Replace(spec.Name)
	if err := checkUnreserved(c.vhost.queueResource(spec.Name)); err != nil {
		return QueueStatus{}, err
	}
	serverNamed := spec.Name == ""
	if serverNamed {
		spec.Name = uniqueName(cmp.Or(spec.NamePrefix, "amq.gen-"))
	}
	if err := c.checkQueue(auth.Configure, spec.Name); err != nil {
		return QueueStatus{}, err
	}
	b.counters[QueuesDeclared]++
	q, err := c.vhost.redeclareQueue(spec)
	created := false
	switch {
	case q == nil:
		q, created, err = c.createQueue(b, spec, serverNamed)
	case q.durable:
		b.awaitDefinitions()
	}
	if err != nil {
		return QueueStatus{}, err
	}
	status, err := q.status(b)
	status.Created = created
	return status, err
}

// redeclareQueue returns the live queue of that name, if there is one, and how it differs.
func (v *VHost) redeclareQueue(spec QueueSpec) (*Queue, error) {
	v.topology.RLock()
	defer v.topology.RUnlock()
	q := v.queues.live[spec.Name]
	if q == nil {
		return nil, nil
	}
	spec.Arguments = v.liveMetadata.withQueueType(spec)
	return q, q.checkSame(spec)
}

func (c *Client) createQueue(b *batch, spec QueueSpec, serverNamed bool) (q *Queue, created bool, err error) {
	v := c.vhost
	err = b.change(v, func(change *Change) (err error) {
		if t := policy.TypeOf(v.metadata.withQueueType(spec)); serverNamed && t != policy.Classic {
			return refusal.New(refusal.Precondition, "Cannot declare a server-named queue for type rabbit_%s_queue", t)
		}
		if v.queues.draft[spec.Name] == nil {
			err = c.checkFallback(spec.Arguments, "x-dead-letter-exchange", v.queueResource(spec.Name))
		}
		if err == nil {
			q, created, err = change.DeclareQueue(v, spec)
		}
		return err
	})
	return q, created, err
}

// FindQueue is a passive declare.
func (c *Client) FindQueue(name string) (QueueStatus, error) {
	b, err := c.begin()
	if err != nil {
		return QueueStatus{}, err
	}
	name = lineBreaks.Replace(name)
	if name == DirectReplyTo || c.vhost.replyQueues.get(name) != nil {
		return QueueStatus{Name: name, Consumers: 1}, nil
	}
	q, err := c.queue(name)
	if err != nil {
		return QueueStatus{}, err
	}
	return q.status(b)
}

// status counts as a use of the queue. It is too late for that if the queue is being deleted.
func (q *Queue) status(b *batch) (QueueStatus, error) {
	q.Lock()
	defer q.Unlock()
	if q.condemned {
		return QueueStatus{}, b.later(1)
	}
	q.usedAt = b.now
	q.advance(b)
	return QueueStatus{Name: q.name, Messages: q.stored.Counts().Ready, Consumers: len(q.consumers)}, nil
}

// DeleteQueue deletes a queue, if there is one, and returns how many messages were ready or waiting.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (messages int, err error) {
	b, err := c.begin()
	if err != nil {
		return 0, err
	}
	name = lineBreaks.Replace(name)
	if err := c.checkQueue(auth.Configure, name); err != nil {
		return 0, err
	}
	err = b.change(c.vhost, func(change *Change) error {
		q := c.vhost.queues.draft[name]
		if q == nil {
			change.durable = true // someone else's deletion may not be on disk yet
			return nil
		}
		if err := c.checkOwner(q); err != nil {
			return err
		}
		return change.deleteQueueIf(q, func() error {
			backlog := q.backlog()
			switch messages = backlog.Ready + backlog.Waiting; {
			case ifEmpty && (messages > 0 || q.hasUnsent()):
				return refusal.New(refusal.Precondition, "%s not empty", q.label)
			case ifUnused && backlog.Consumers > 0:
				return refusal.New(refusal.Precondition, "%s in use", q.label)
			}
			return nil
		})
	})
	return messages, err
}

// hasUnsent reports whether a message that is not ready has yet to reach a consumer or a dead-letter queue.
func (q *Queue) hasUnsent() bool {
	return q.outbox != nil && len(q.outbox.fresh) > 0 ||
		slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return c.sent < len(c.inbox) })
}

// UpdateQueue changes a queue's arguments in place. A void value removes one.
func (c *Client) UpdateQueue(name string, changes proto.Table) error {
	b, err := c.begin()
	if err != nil {
		return err
	}
	return b.change(c.vhost, func(change *Change) error {
		q, arguments, err := c.checkUpdate(name, changes)
		if err != nil {
			return err
		}
		inForce := c.vhost.rules.Load().policies.Queue(name, arguments)
		change.setArguments(q, arguments)
		change.then(func() {
			change.note(audit.QueueUpdated, q.vhost, q.name, "arguments", arguments)
			q.configure(b, inForce)
			q.lockAndAdvance(b)
		})
		return inForce.Undecided
	})
}

// checkUpdate returns a queue, and the arguments that it would have after changes.
func (a *actor) checkUpdate(name string, changes proto.Table) (*Queue, proto.Table, error) {
	if err := a.checkQueue(auth.Configure, name); err != nil {
		return nil, nil, err
	}
	q, err := a.queue(name)
	if err != nil {
		return nil, nil, err
	}
	arguments, err := policy.ChangeArguments(q.resource(), q.Arguments(), changes)
	return q, arguments, cmp.Or(err, a.checkFallback(arguments, "x-dead-letter-exchange", q.resource()))
}

// Bind adds a binding.
func (c *Client) Bind(spec BindingSpec) error {
	b, err := c.beginBinding(&spec)
	if err != nil {
		return err
	}
	if existing := c.vhost.findBinding(spec); existing != nil {
		if existing.durable() {
			b.awaitDefinitions()
		}
		return cmp.Or(c.checkSource(existing.source, spec), c.checkOwner(existing.destination.queue))
	}
	return b.change(c.vhost, func(change *Change) error {
		if err := c.checkSource(c.vhost.exchanges.draft[spec.Source], spec); err != nil {
			return err
		}
		return cmp.Or(change.Bind(c.vhost, spec), c.checkDestination(spec))
	})
}

// findBinding returns a binding that exists, or nil if there is none or an administrator has the vhost.
func (v *VHost) findBinding(spec BindingSpec) *Binding {
	if !v.changes.gate.TryRLock() {
		return nil
	}
	defer v.changes.gate.RUnlock()
	v.changes.mu.RLock()
	defer v.changes.mu.RUnlock()
	if b, err := v.resolve(spec); err == nil && b.attached {
		return b
	}
	return nil
}

// Bindings returns those that are like spec, whatever their arguments.
func (c *Client) Bindings(spec BindingSpec) (found []BindingSpec, err error) {
	b, err := c.begin()
	if err != nil {
		return nil, err
	}
	v := c.vhost
	if !v.changes.gate.TryRLock() {
		return nil, c.later(1)
	}
	defer v.changes.gate.RUnlock()
	v.changes.mu.RLock()
	defer v.changes.mu.RUnlock()
	like, missing := v.resolve(spec)
	if missing != nil {
		return nil, nil //nolint:nilerr // what does not exist has no bindings
	}
	b.spend(len(like.destination.incoming) * costOfTarget)
	for _, binding := range like.destination.incoming {
		if binding.source == like.source && binding.routingKey == spec.RoutingKey {
			found = append(found, binding.spec())
		}
	}
	return found, nil
}

// Unbind removes a binding, if there is one.
func (c *Client) Unbind(spec BindingSpec) error {
	b, err := c.beginBinding(&spec)
	if err != nil {
		return err
	}
	return b.change(c.vhost, func(change *Change) error {
		if err := c.checkSource(c.vhost.exchanges.draft[spec.Source], spec); err != nil {
			return err
		}
		binding, missing := c.vhost.resolve(spec)
		if change.durable = missing == nil && binding.durable(); missing == nil && binding.attached {
			change.unbind(binding)
			return c.checkDestination(spec)
		}
		return nil
	})
}

// beginBinding cleans the names of a binding, and checks the rights that do not depend on what exists.
func (c *Client) beginBinding(spec *BindingSpec) (*batch, error) {
	b, err := c.begin()
	if err != nil {
		return nil, err
	}
	spec.Source, spec.Destination = lineBreaks.Replace(spec.Source), lineBreaks.Replace(spec.Destination)
	if err := c.check(auth.Write, spec.destination(c.vhost)); err != nil {
		return nil, err
	}
	if spec.joinsDefaultExchange() {
		return nil, errDefaultExchange
	}
	return b, c.check(auth.Read, c.vhost.exchangeResource(spec.Source))
}

func (c *Client) checkSource(source *Exchange, spec BindingSpec) error {
	if source == nil {
		return nil
	}
	if s, ok := subscriptionOf(spec.Source, spec.Arguments); ok {
		return c.checkTopic(auth.Read, source, topic.AppendKey(nil, s.Filter))
	}
	return c.checkTopic(auth.Read, source, []byte(spec.RoutingKey))
}

// checkDestination comes after the change that it may undo, because RabbitMQ reports other faults first.
func (c *Client) checkDestination(spec BindingSpec) error {
	if spec.ToExchange {
		return nil
	}
	return c.checkOwner(c.vhost.queues.draft[spec.Destination])
}
