package federation

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

var purpose = proto.Table(nil).Append(PurposeArgument, proto.String("federation"))

// exchangeLink has a durable queue at the upstream, which gathers what this exchange's bindings would match:
//
//	the upstream's exchange --(copies of the bindings)--> a gate --> the queue --> the link --> this exchange
//
// The gate is an internal exchange that stops messages which have come too far, or have been here before.
type exchangeLink struct {
	*link
	saved savedLink
	disk  relay.Saved
	name  []byte // of this exchange
	// plainGate is set once the upstream has turned out to lack the gate's type. A fanout exchange then stands in.
	plainGate bool

	// These are of the present connection.
	here, there message.Place
	thereEntry  proto.Table // there, as a message's path has it
	bound       map[binding]bool
	renewAt     time.Time

	bindingsChanged atomic.Bool
}

func newExchangeLink(l *link) *exchangeLink {
	disk := relay.Saved{Broker: l.relay.Broker, Logger: l.relay.Logger, Component: savedComponent, Name: l.key.String()}
	return &exchangeLink{link: l, disk: disk, name: []byte(l.key.name)}
}

func (x *exchangeLink) PrepareSource(ctx context.Context, l relay.Link) error {
	x.here = message.Place{Cluster: x.relay.Broker.ClusterName(), VHost: x.key.vhost}
	x.there = message.Place{Cluster: l.ClusterName(), VHost: l.Address.VHost}
	x.thereEntry = x.there.Entry()
	if err := x.refuseItself(ctx, l); err != nil {
		return err
	}
	if x.here == x.there && x.plan.maxHops > 1 && !l.Address.Local() {
		return fmt.Errorf("both brokers are named '%s', so a message's second hop would be taken for a circle; rename one with set_cluster_name", x.here.Cluster)
	}
	if err := x.claimQueue(); err != nil {
		return err
	}
	for _, step := range []func(context.Context, relay.End) error{x.ensureExchange, x.ensureQueue, x.replaceGate} {
		if err := step(ctx, l); err != nil {
			return err
		}
	}
	return l.Consume(ctx, broker.ConsumerSpec{Queue: x.saved.Queue, Tag: x.tag()}, x.plan.prefetch.At(l.Address))
}

// refuseItself fails if the upstream is this very exchange under a host's name, which would give each message twice.
// Two brokers may have one name, so it declares an exchange there and looks for it here.
func (x *exchangeLink) refuseItself(ctx context.Context, e relay.End) error {
	if x.here != x.there || x.key.name != x.key.upstreamName {
		return nil
	}
	probe := broker.ExchangeSpec{Name: "federation: probe " + rand.Text(), Type: "fanout", Internal: true, Arguments: purpose}
	if err := e.DeclareExchange(ctx, probe); err != nil {
		return err
	}
	v := x.relay.Broker.VHost(x.key.vhost)
	itself := v != nil && v.Exchange(probe.Name) != nil
	if err := e.DeleteExchange(ctx, probe.Name); err != nil || !itself {
		return err
	}
	return x.errOwnUpstream()
}

func (x *exchangeLink) ensureExchange(ctx context.Context, e relay.End) error {
	spec := x.plan.exchange.Info().ExchangeSpec
	spec.Name = x.key.upstreamName
	if err := e.FindExchange(ctx, spec.Name); !relay.IsNotFound(err) {
		return err
	}
	return e.DeclareExchange(ctx, spec)
}

// ensureQueue keeps a queue that was declared with other arguments, since it may have messages.
func (x *exchangeLink) ensureQueue(ctx context.Context, e relay.End) error {
	u := x.plan.upstream
	arguments := purpose.With("x-queue-type", proto.String(u.queueType))
	if u.expires != unset {
		arguments = arguments.Append("x-expires", proto.Int64(u.expires))
	}
	if u.messageTTL != unset {
		arguments = arguments.Append("x-message-ttl", proto.Int64(u.messageTTL))
	}
	if u.queueType == "quorum" { // or a link that fails often enough would lose messages; RabbitMQ 3 refuses -1
		arguments = arguments.Append("x-delivery-limit", proto.Int64(math.MaxInt32))
	}
	_, err := e.DeclareQueue(ctx, broker.QueueSpec{Name: x.saved.Queue, Durable: true, Arguments: arguments})
	if !amqpclient.HasCode(err, proto.PreconditionFailed) {
		return err
	}
	if _, missing := e.FindQueue(ctx, x.saved.Queue); missing != nil {
		return err
	}
	x.relay.Logger.Warn("a link's queue at the upstream keeps the arguments that it was made with; delete it for the new ones", "reason", err)
	return nil
}

// replaceGate binds a new gate before it deletes the old one. That drops the bindings which were removed
// while the link was away, and at no moment is a message missed.
func (x *exchangeLink) replaceGate(ctx context.Context, e relay.End) error {
	old, gate := x.saved.gates()
	if err := e.DeleteExchange(ctx, gate); err != nil {
		return err
	}
	if err := x.declareGate(ctx, e, gate); err != nil {
		return err
	}
	x.bound = nil
	x.renewLater()
	if err := x.copyBindings(ctx, e, gate); err != nil {
		return err
	}
	if err := e.Bind(ctx, broker.BindingSpec{Source: gate, Destination: x.saved.Queue}); err != nil {
		return err
	}
	saved := x.saved
	saved.SecondGate = !saved.SecondGate
	if err := x.disk.Save(&saved); err != nil {
		return err
	}
	x.saved = saved
	return e.DeleteExchange(ctx, old)
}

func (x *exchangeLink) declareGate(ctx context.Context, e relay.End, name string) error {
	plain := broker.ExchangeSpec{Name: name, Type: "fanout", Durable: true, AutoDelete: true, Internal: true, Arguments: purpose}
	if !x.plainGate {
		gate := plain
		gate.Type, gate.Arguments = broker.GateType, append(x.limit().Arguments(), purpose...)
		err := e.DeclareExchange(ctx, gate)
		// RabbitMQ 3 ends the connection for an unknown type, so there it is the next attempt that succeeds.
		x.plainGate = amqpclient.HasCode(err, proto.PreconditionFailed) || amqpclient.HasCode(err, proto.CommandInvalid)
		if !x.plainGate {
			return err
		}
	}
	return e.DeclareExchange(ctx, plain)
}

func (x *exchangeLink) limit() message.HopLimit {
	return message.HopLimit{MaxHops: x.plan.maxHops, Next: x.here}
}

// Address applies the gate's rule again, for a plain gate and for what has passed an earlier one.
func (x *exchangeLink) Address(m *amqpclient.Message, p *amqpclient.Publication) (err error) {
	admitted := true
	p.Exchange = x.name
	p.Properties, err = relay.EditProperties(m.Properties, func(fields *proto.PropertyFields) {
		admitted = x.limit().Admits(fields.Headers)
		x.stamp(fields, m, x.thereEntry)
	})
	if !admitted {
		return relay.ErrSkip
	}
	return err
}
