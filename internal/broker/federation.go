package broker

import (
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// GateType is the type of the exchange that another broker's federation link declares here, in front of its queue.
const GateType = "x-federation-upstream"

// gateMatcher is a fanout for the messages that may make another hop.
type gateMatcher struct {
	fanoutMatcher
	limit message.HopLimit
}

func newGateMatcher(x *Exchange) matcher {
	return &gateMatcher{limit: message.ReadHopLimit(x.spec.Arguments)}
}

func checkGateArguments(spec ExchangeSpec) error {
	if spec.routesBy() == GateType && field.Int(spec.Arguments, message.MaxHopsArgument) < 1 {
		return refusal.New(refusal.Precondition, "Argument %s must be a whole number from 1", message.MaxHopsArgument)
	}
	return nil
}

func (m *gateMatcher) match(dst []*Binding, r *routing) []*Binding {
	if !m.limit.Admits(r.allProperties().Headers()) {
		return dst
	}
	return m.fanoutMatcher.match(dst, r)
}

// WithoutGroup returns the arguments for a copy of a binding at an upstream, where it is no member of an MQTT group.
func WithoutGroup(arguments proto.Table) proto.Table {
	return arguments.Without(groupArgument, optionsArgument)
}

// noteFederated is called when a queue or an exchange under a policy has been made or deleted.
func (b *Broker) noteFederated(p *policy.Policy) {
	if p.Federates() {
		b.parameterWatchers.wake()
	}
}

// Policy returns the policy that applies to the queue, or nil.
func (q *Queue) Policy() *policy.Policy { return q.settings.Load().Policy }

// WatchBindings has w woken after the bindings from the exchange change, until stop is called.
func (x *Exchange) WatchBindings(w Waker) (stop func()) { return x.watchers.add(w) }

// demand is a federated queue's last answer to HasDemand, and who wants to hear when that changes.
type demand struct {
	watchers
	present bool
}

// WatchDemand has w woken when HasDemand changes, until stop is called.
func (q *Queue) WatchDemand(w Waker) (stop func()) {
	q.Lock()
	defer q.Unlock()
	if q.demand == nil {
		q.demand = &demand{present: q.hasDemand()}
	}
	return q.demand.add(w)
}

// HasDemand reports whether a consumer is waiting for a message that the queue does not have. It follows WatchDemand.
// A consumer with a negative priority, such as another broker's link, does not count.
func (q *Queue) HasDemand() bool {
	q.Lock()
	defer q.Unlock()
	return q.demand.present
}

func (q *Queue) hasDemand() bool {
	if !q.awaited {
		return false
	}
	for c := range q.rotation.all() {
		if c.priority >= 0 && c.credit() > 0 {
			return true
		}
	}
	return false
}

// reviewDemand is called with the queue's lock held.
func (q *Queue) reviewDemand() {
	if present := q.hasDemand(); present != q.demand.present {
		q.demand.present = present
		q.demand.wake()
	}
}
