package federation

import (
	"context"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

const (
	// boundFromArgument lists the links that a binding has been copied over, the last first.
	boundFromArgument = "x-bound-from"

	// An upstream says nothing when its exchange is deleted and made again, and the copies go with it.
	// So they are made again, this many at a time.
	renewInterval      = 30 * time.Second
	bindingsPerRenewal = 1000
)

// binding is a copy at the upstream. Those of several queues may come to one.
type binding struct{ key, arguments string }

// Wake is called when the exchange's bindings have changed.
func (x *exchangeLink) Wake() {
	x.bindingsChanged.Store(true)
	x.relay.Wake.Wake()
}

func (x *exchangeLink) Tend(ctx context.Context) error {
	gate, _ := x.saved.gates()
	if x.bindingsChanged.Load() {
		if err := x.copyBindings(ctx, x.relay.From, gate); err != nil {
			return err
		}
	}
	if time.Now().Before(x.renewAt) {
		return nil
	}
	x.renewLater()
	var some []broker.BindingSpec
	for b := range x.bound { // a map starts anywhere, so each has its turn
		some = append(some, x.bindingSpec(b, gate))
		if len(some) == bindingsPerRenewal {
			break
		}
	}
	return x.relay.From.Bind(ctx, some...)
}

func (x *exchangeLink) renewLater() {
	x.renewAt = time.Now().Add(renewInterval)
	time.AfterFunc(renewInterval, x.relay.Wake.Wake)
}

// copyBindings brings the gate's bindings into line with the exchange's.
func (x *exchangeLink) copyBindings(ctx context.Context, e relay.End, gate string) error {
	x.bindingsChanged.Store(false)
	wanted := make(map[binding]bool, len(x.bound))
	var added []broker.BindingSpec
	for spec := range x.plan.exchange.Outgoing() {
		arguments, goesOn := x.upstreamArguments(spec.Arguments)
		b := binding{spec.RoutingKey, string(arguments)}
		if !goesOn || wanted[b] {
			continue
		}
		wanted[b] = true
		if !x.bound[b] {
			added = append(added, x.bindingSpec(b, gate))
		}
	}
	if err := e.Bind(ctx, added...); err != nil {
		return err
	}
	for b := range x.bound {
		if !wanted[b] {
			if err := e.Unbind(ctx, x.bindingSpec(b, gate)); err != nil {
				return err
			}
		}
	}
	x.bound = wanted
	return nil
}

func (x *exchangeLink) bindingSpec(b binding, gate string) broker.BindingSpec {
	return broker.BindingSpec{Source: x.key.upstreamName, Destination: gate, ToExchange: true, RoutingKey: b.key, Arguments: proto.Table(b.arguments)}
}

// upstreamArguments returns the arguments of a binding's copy, unless no message from there could reach the binding's queue.
// A copy has a count of the hops that are left to it, which is the least that any link on its way allows.
func (x *exchangeLink) upstreamArguments(arguments proto.Table) (_ proto.Table, goesOn bool) {
	hops := x.plan.maxHops
	path, _ := field.Get(arguments, boundFromArgument).Array()
	for last := range path.All() {
		entry, _ := last.Table()
		hops = min(hops, field.Int(entry, "hops")-1)
		break
	}
	if hops <= 0 || x.there.IsIn(path) {
		return nil, false
	}
	// No message has the argument that is added here, so the copy must not ask for it. This exchange matches again.
	if field.Text(arguments, "x-match") == "all-with-x" {
		arguments = arguments.With("x-match", proto.String("all"))
	}
	entry := x.here.Entry().Append("exchange", proto.String(x.key.vhost+":"+x.key.name)).Append("hops", proto.Int32(int32(hops)))
	return relay.Prepend(broker.WithoutGroup(arguments), boundFromArgument, entry), true
}
