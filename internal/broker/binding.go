package broker

import (
	"iter"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// endpoint is what queues and exchanges have in common: a binding can lead to either.
type endpoint struct {
	vhost   *VHost
	name    string
	durable bool

	// One of these is the endpoint itself.
	queue    *Queue
	exchange *Exchange

	incoming []*Binding // guarded by the vhost's draft
}

// Name returns the name of the queue or exchange.
func (e *endpoint) Name() string { return e.name }

// VHost returns the vhost that it is in.
func (e *endpoint) VHost() *VHost { return e.vhost }

func (e *endpoint) resource() resource {
	if e.queue != nil {
		return e.vhost.queueResource(e.name)
	}
	return e.vhost.exchangeResource(e.name)
}

// BindingSpec names a binding.
type BindingSpec struct {
	Source      string
	Destination string
	ToExchange  bool
	RoutingKey  string
	Arguments   proto.Table
}

func (s BindingSpec) destination(v *VHost) resource {
	if s.ToExchange {
		return v.exchangeResource(s.Destination)
	}
	return v.queueResource(s.Destination)
}

func (s BindingSpec) joinsDefaultExchange() bool {
	return s.Source == "" || s.ToExchange && s.Destination == ""
}

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	bindingKey
	keyHash  uint64
	sameHash *Binding // the next in its chain of source.outgoing
	source   *Exchange
	ref      store.Ref
	slot     int32 // its index in destination.incoming
	attached bool
}

func (b *Binding) spec() BindingSpec {
	return BindingSpec{b.source.name, b.destination.name, b.destination.queue == nil, b.routingKey, proto.Table(b.arguments)}
}

// attach and detach edit the draft. The matcher is the live side.
func (b *Binding) attach() {
	b.source.outgoing.add(b)
	b.countMember(1)
	b.source.wasBound.Store(true)
	b.joinDestination()
}

func (b *Binding) detach() {
	b.source.outgoing.remove(b)
	b.countMember(-1)
	b.leaveDestination()
}

func (b *Binding) joinDestination() {
	b.slot, b.attached = int32(len(b.destination.incoming)), true
	b.destination.incoming = append(b.destination.incoming, b)
}

func (b *Binding) leaveDestination() {
	incoming := b.destination.incoming
	last := len(incoming) - 1
	incoming[b.slot] = incoming[last]
	incoming[b.slot].slot = b.slot
	incoming[last] = nil
	b.destination.incoming, b.attached = incoming[:last], false
}

// resolve returns the binding that spec describes, which need not be attached.
func (v *VHost) resolve(spec BindingSpec) (*Binding, error) {
	if spec.joinsDefaultExchange() {
		return nil, errDefaultExchange
	}
	b := Binding{source: v.exchanges.draft[spec.Source]}
	if b.source == nil {
		return nil, notFound(v.exchangeResource(spec.Source))
	}
	if spec.ToExchange {
		if x := v.exchanges.draft[spec.Destination]; x != nil {
			b.destination = &x.endpoint
		}
	} else if q := v.queues.draft[spec.Destination]; q != nil {
		b.destination = &q.endpoint
	}
	if b.destination == nil {
		return nil, notFound(spec.destination(v))
	}
	b.routingKey, b.arguments = spec.RoutingKey, string(spec.Arguments.Sorted())
	b.keyHash = b.hash()
	if existing := b.source.outgoing.find(&b); existing != nil {
		return existing, nil
	}
	return new(b), nil
}

func (b *Binding) durable() bool { return b.source.durable && b.destination.durable }

// Bind adds a binding, unless it is there already.
func (c *Change) Bind(v *VHost, spec BindingSpec) error {
	c.enter(v)
	b, err := v.resolve(spec)
	if err != nil {
		return err
	}
	if c.durable = c.durable || b.durable(); b.attached {
		return nil
	}
	if len(spec.RoutingKey) > MaxNameBytes {
		return refusal.New(refusal.Precondition, "the routing key has %d bytes, and the limit is %d", len(spec.RoutingKey), MaxNameBytes)
	}
	if err := b.source.matcher.validate(b); err != nil {
		return err
	}
	b.attach()
	c.undo = append(c.undo, b.detach)
	c.show(&v.topology, func() { b.source.matcher.bind(b) })
	c.then(func() {
		c.noteBinding(audit.BindingCreated, b)
		b.source.watchers.wake()
	})
	if b.durable() {
		c.save(&b.ref, newRecord().withText("vhost", v.name).withText("source", spec.Source).
			withText("destination", spec.Destination).withFlag("to_exchange", spec.ToExchange).
			withText("key", spec.RoutingKey).withTable("arguments", proto.Table(b.arguments)).as(definesBinding))
	}
	return nil
}

func (b *Broker) loadBinding(r record, ref store.Ref) {
	v := b.loadedVHost(r.text("vhost"))
	binding, err := v.resolve(BindingSpec{r.text("source"), r.text("destination"), r.flag("to_exchange"), r.text("key"), r.table("arguments")})
	if err != nil {
		b.logger.Error("a binding was dropped because one of its ends was lost to damage", "error", err)
		b.stale = append(b.stale, ref)
		return
	}
	if b.supersede(&binding.ref, ref); !binding.attached {
		binding.attach()
		binding.source.matcher.bind(binding)
	}
}

// unbind removes a binding at somebody's wish.
func (c *Change) unbind(b *Binding) {
	if b.durable() {
		c.removeBinding(b, audit.BindingDeleted)
	} else {
		c.removeBinding(b, audit.BindingLapsed)
	}
}

// removeBinding takes an attached binding. It also deletes an auto-delete exchange that it leaves without bindings.
func (c *Change) removeBinding(b *Binding, event *audit.Kind) {
	b.detach()
	c.undo = append(c.undo, b.attach)
	c.show(&b.source.vhost.topology, func() { b.source.matcher.unbind(b) })
	c.then(func() {
		c.noteBinding(event, b)
		b.source.watchers.wake()
	})
	c.forget(&b.ref)
	if s, _ := b.subscription(); s.Group != "" {
		c.deleteIfDisbanded(b.source.vhost.queues.draft[s.GroupQueue()])
	}
	if b.source.spec.AutoDelete && b.source.outgoing.count == 0 {
		c.deleteExchange(b.source, causeAutoDelete)
	}
}

func (c *Change) unbindIncoming(e *endpoint) {
	for len(e.incoming) > 0 {
		c.removeBinding(e.incoming[len(e.incoming)-1], audit.BindingLapsed)
	}
}

// unbindOutgoing replaces the matcher, which costs far less than emptying it.
func (c *Change) unbindOutgoing(x *Exchange) {
	bindings := x.outgoing.appendTo(nil)
	for _, b := range bindings {
		b.leaveDestination()
		c.forget(&b.ref)
	}
	c.undo = append(c.undo, func() {
		for _, b := range bindings {
			b.joinDestination()
		}
	})
	c.then(func() {
		for _, b := range bindings {
			c.noteBinding(audit.BindingLapsed, b)
		}
	})
	set(c, &x.outgoing, bindingSet{})
	c.show(&x.vhost.topology, func() { x.matcher = x.newMatcher() })
}

// Incoming returns the bindings that lead to the queue or exchange, in no order. The default
// exchange's binding to each queue is implied, and not listed.
func (e *endpoint) Incoming() (specs []BindingSpec) {
	var bindings []*Binding
	e.vhost.changes.hold(func() { bindings = slices.Clone(e.incoming) })
	for _, b := range bindings {
		specs = append(specs, b.spec())
	}
	return specs
}

var bindingLists = sync.Pool{New: func() any { return new([]*Binding) }}

// Outgoing yields the bindings whose source is the exchange, in no order, and with no lock held.
func (x *Exchange) Outgoing() iter.Seq[BindingSpec] {
	return func(yield func(BindingSpec) bool) {
		list, gate := bindingLists.Get().(*[]*Binding), &x.vhost.changes.gate
		gate.Lock() // there may be a million
		*list = x.outgoing.appendTo(*list)
		gate.Unlock()
		for _, b := range *list {
			if !yield(b.spec()) {
				break
			}
		}
		*list = emptied(*list)
		bindingLists.Put(list)
	}
}
