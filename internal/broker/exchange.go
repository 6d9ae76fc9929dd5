package broker

import (
	"cmp"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// ExchangeSpec is what an exchange is declared with.
type ExchangeSpec struct {
	Name       string
	Type       string
	Durable    bool
	AutoDelete bool
	Internal   bool
	Arguments  proto.Table
}

// Exchange routes messages to queues and other exchanges.
type Exchange struct {
	endpoint
	spec ExchangeSpec
	held *Queue // of a delayed exchange: the messages that are not yet due

	// Guarded by the vhost's draft.
	ref      store.Ref
	outgoing bindingSet

	// Changed under both the vhost's locks.
	matcher  matcher
	settings policy.ExchangeSettings

	watchers watchers // of its bindings

	publishedIn, publishedOut atomic.Uint64
	wasBound                  atomic.Bool // until then the broker need make no message of its own for it
}

func newExchange(v *VHost, spec ExchangeSpec) *Exchange {
	x := &Exchange{spec: spec, settings: v.rules.Load().policies.Exchange(spec.Name, spec.Arguments)}
	x.endpoint = endpoint{vhost: v, name: spec.Name, durable: spec.Durable, exchange: x}
	x.matcher = x.newMatcher()
	return x
}

func (x *Exchange) newMatcher() matcher { return exchangeTypes[x.spec.routesBy()](x) }

// routesBy returns the type whose rules the exchange follows.
func (s *ExchangeSpec) routesBy() string {
	if s.Type == delayedType {
		return field.Text(s.Arguments, delayedTypeArgument)
	}
	return s.Type
}

func (x *Exchange) record() []byte {
	r := newRecord()
	if x.held != nil {
		r = r.with("id", proto.Int64(int64(x.held.stored.ID())))
	}
	return r.withText("vhost", x.vhost.name).withText("name", x.name).withText("type", x.spec.Type).
		withFlag("auto_delete", x.spec.AutoDelete).withFlag("internal", x.spec.Internal).
		withTable("arguments", x.spec.Arguments).as(definesExchange)
}

func (b *Broker) loadExchange(r record, ref store.Ref) {
	v := b.loadedVHost(r.text("vhost"))
	x := newExchange(v, ExchangeSpec{
		Name: r.text("name"), Type: r.text("type"), Durable: true,
		AutoDelete: r.flag("auto_delete"), Internal: r.flag("internal"), Arguments: r.table("arguments"),
	})
	if id, delayed := r.get("id").Int(); delayed {
		x.holdIn(b.store.Claim(uint64(id)))
	}
	if old := v.exchanges.draft[x.name]; old != nil {
		x.ref = old.ref
	}
	b.supersede(&x.ref, ref)
	v.exchanges.load(x.name, x)
}

var errDefaultExchange = refusal.New(refusal.Forbidden, "operation not permitted on the default exchange")

// checkDeclarable finds the faults that RabbitMQ reports even before a lack of permission.
func (s *ExchangeSpec) checkDeclarable() error {
	switch {
	case exchangeTypes[s.Type] == nil && s.Type != delayedType:
		return refusal.New(refusal.Precondition, "unknown exchange type '%s'", s.Type)
	case s.Name == "":
		return errDefaultExchange
	}
	return nil
}

// namedExchange returns the exchange that an argument names, if it is given.
func namedExchange(arguments proto.Table, argument string, owner resource) (r resource, given bool, err error) {
	v, given := arguments.Get(argument)
	if given && v.Kind != proto.KindString {
		return r, false, refusal.New(refusal.Precondition, "invalid type '%s' for arg '%s' in %s", v.Kind, argument, owner)
	}
	return resource{"exchange", string(v.Data), owner.vhost}, given, nil
}

// DeclareExchange makes an exchange, or checks that the one of that name is the same.
func (c *Change) DeclareExchange(v *VHost, spec ExchangeSpec) (created bool, err error) {
	c.enter(v)
	r := v.exchangeResource(spec.Name)
	if err := spec.checkDeclarable(); err != nil {
		return false, err
	}
	if x := v.exchanges.draft[spec.Name]; x != nil {
		c.durable = c.durable || x.ref != 0
		return false, x.checkSame(spec)
	}
	_, _, err = namedExchange(spec.Arguments, policy.AlternateExchange, r)
	if err = cmp.Or(checkUnreserved(r), v.checkNew(r), err, checkDelayedType(spec), checkHashArguments(spec), checkGateArguments(spec)); err != nil {
		return false, err
	}
	x := newExchange(v, spec)
	if x.settings.Undecided != nil {
		return false, x.settings.Undecided
	}
	v.exchanges.put(c, x.name, x)
	c.then(func() {
		c.noteNewExchange(x)
		c.broker.noteFederated(x.settings.Policy)
	})
	if spec.Type == delayedType {
		x.holdIn(c.broker.store.NewQueue(x.durable))
		c.undo = append(c.undo, func() { c.broker.store.Drop(x.held.stored) })
	}
	if x.durable {
		c.save(&x.ref, x.record())
	}
	return true, nil
}

func (c *Change) deleteExchange(x *Exchange, cause string) {
	if x.vhost.exchanges.draft[x.name] != x {
		return
	}
	x.vhost.exchanges.remove(c, x.name)
	c.then(func() {
		c.noteDeletedExchange(x, cause)
		c.broker.noteFederated(x.settings.Policy)
	})
	c.forget(&x.ref)
	c.unbindOutgoing(x)
	c.unbindIncoming(&x.endpoint)
	if x.held != nil {
		c.dropMessages(x.held)
	}
}

// ExchangeInfo is an exchange at one moment.
type ExchangeInfo struct {
	ExchangeSpec
	Policy *policy.Policy
	// Alternate is where unroutable messages go, by argument or policy, if HasAlternate.
	Alternate    string
	HasAlternate bool
	// PublishedIn counts the messages published to it, and PublishedOut their copies in queues.
	PublishedIn, PublishedOut uint64
	// Delayed is how many messages wait in a delayed exchange.
	Delayed int
}

// Info describes the exchange.
func (x *Exchange) Info() ExchangeInfo {
	var delayed int
	if x.held != nil {
		delayed = x.held.Backlog().Live
	}
	return read(&x.vhost.topology, func() ExchangeInfo {
		return ExchangeInfo{x.spec, x.settings.Policy, x.settings.Alternate, x.settings.HasAlternate, x.publishedIn.Load(), x.publishedOut.Load(), delayed}
	})
}
