package federation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// PurposeArgument marks the queues and exchanges that a link makes at its upstream.
const PurposeArgument = "x-internal-purpose"

// link is what the links of exchanges and of queues have in common. Its destination is always the vhost that it is in.
type link struct {
	key     linkKey
	plan    *plan
	address atomic.Pointer[relay.Address] // the one in use, or else the first
	relay   relay.Relay
	// origin starts the link's entry in each message's x-received-from.
	origin proto.Table
}

func newLink(b *broker.Broker, logger *slog.Logger, key linkKey, p *plan) *link {
	l := &link{key: key, plan: p}
	l.relay.Dialer = relay.Dialer{
		Broker: b, Logger: logger.With("upstream", key.upstream, "vhost", key.vhost, key.kind, key.name), Owner: p.parameter.Owner,
		Service: "federation link", ConnectionName: "Federation link (upstream: " + key.upstream + ")", Wake: amqpclient.NewSignal(),
	}
	l.relay.Progress.SetState(relay.StateStarting, "")
	if p.upstream != nil && len(p.addresses) > 0 {
		l.address.Store(p.addresses[0])
	}
	return l
}

// Follows implements relay.Task, as does Run.
func (l *link) Follows(p *plan) bool { return l.plan.sameAs(p) }

func (l *link) Run(ctx, lifetime context.Context) {
	r, p := &l.relay, l.plan
	r.Sources, r.Destinations = p.addresses, relay.Addresses{relay.Here(l.key.vhost)}
	r.ReconnectDelay, r.Remaining = p.reconnectDelay, relay.Unlimited
	switch {
	case p.err != nil:
		r.Report(p.err)
		return
	case l.key.name == l.key.upstreamName && r.Sources.Overlap(r.Destinations):
		r.Report(l.errOwnUpstream())
		return
	case p.paused:
		r.Progress.SetState(relay.StatePaused, "")
		return
	case p.queue != nil:
		r.Route, r.DestinationQueue = newQueueLink(l), l.key.name
		defer p.queue.WatchDemand(r.Wake)()
	default:
		x := newExchangeLink(l)
		x.restore(ctx)
		r.Route = x
		defer p.exchange.WatchBindings(x)()
	}
	r.Run(ctx, lifetime)
}

func (l *link) errOwnUpstream() error {
	return errors.New("the " + l.key.kind + " is its own upstream")
}

func (l *link) tag() string {
	return cmp.Or(l.plan.consumerTag, broker.QueueName("federation-link-", l.key.upstream, ""))
}

// PrepareDestination implements relay.Route, as do the other exported methods of each type of link.
func (*link) PrepareDestination(context.Context, relay.Link) error { return nil }

func (l *link) Connected() {
	from := l.relay.From.Address
	l.address.Store(from)
	l.origin = proto.Table(nil).Append("uri", proto.String(from.Shown)).Append(l.key.kind, proto.String(l.key.upstreamName))
}

func (l *link) Take(wanted bool) (amqpclient.Events, bool) { return l.relay.From.Poll(wanted) }

func (*link) Moved(*amqpclient.Message) {}

func (*link) CountsDeliveries() bool { return true }

// stamp records in a message's properties that it has come over the link. more is what the type of link adds.
func (l *link) stamp(p *proto.PropertyFields, m *amqpclient.Message, more proto.Table) {
	entry := append(slices.Clip(l.origin), more...).Append("redelivered", proto.Bool(m.Redelivered))
	p.Headers = relay.Prepend(p.Headers, message.ReceivedFromHeader, entry)
	if !l.plan.trustUserID {
		p.Flags &^= proto.FlagUserID
	}
}
