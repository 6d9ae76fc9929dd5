package shovel

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// A shovel whose destination leads back to its source would copy the same messages for ever. That is refused as
// early as it can be known: from the definition, once both ends have been found to be one vhost, or message by message.

var errLoop = errors.New("the destination leads back to the source, so every message would go round for ever")

// placement is where a shovel's two ends are.
type placement int

const (
	apart             placement = iota // in different vhosts or brokers, or it cannot be told
	togetherElsewhere                  // in one vhost of another broker
	togetherHere                       // in one vhost of this broker, which can be asked where a message would go
)

// loopGuard is the part of a shovel that looks for loops.
type loopGuard struct {
	placement placement
	vhost     string
	probed    map[[2]*relay.Address]placement
}

// namesLeadBack reports whether the definition is a loop whatever the bindings, if both ends are one vhost.
func (d *definition) namesLeadBack() bool {
	from, to := &d.source, &d.destination
	if from.queue != "" {
		toDefaultExchange := to.exchange != nil && len(to.exchange) == 0
		return to.queue == from.queue || toDefaultExchange && string(to.key) == from.queue
	}
	sameExchange := to.exchange == nil || bytes.Equal(to.exchange, from.exchange)
	sameKey := to.key == nil || bytes.Equal(to.key, from.key)
	return to.queue == "" && sameExchange && sameKey
}

// checkForLoop is called before messages flow between two addresses.
func (s *shovel) checkForLoop(ctx context.Context, from, to *relay.Address) error {
	s.loops.placement, s.loops.vhost = s.place(ctx, from, to), to.VHost
	d := &s.destination
	retracesRoute := d.queue == "" && d.exchange == nil && d.key == nil
	switch {
	case s.loops.placement == apart:
	case s.namesLeadBack(), s.loops.placement == togetherElsewhere && retracesRoute:
		return errLoop
	case s.routeIsFixed() && s.leadsBack(&amqpclient.Publication{Exchange: d.exchange, RoutingKey: d.key}):
		return errLoop
	}
	return nil
}

// routeIsFixed reports whether every message goes the same way through an exchange of this broker.
func (s *shovel) routeIsFixed() bool {
	v := s.relay.Broker.VHost(s.loops.vhost)
	if s.loops.placement != togetherHere || v == nil || len(s.destination.exchange) == 0 {
		return false
	}
	x := v.Exchange(string(s.destination.exchange))
	if x == nil {
		return false
	}
	kind := x.Info().Type
	return kind == "fanout" || s.destination.key != nil && (kind == "direct" || kind == "topic")
}

func (s *shovel) place(ctx context.Context, from, to *relay.Address) placement {
	switch {
	case from.VHost != to.VHost:
		return apart
	case from.Local() && to.Local():
		return togetherHere
	case s.destination.queue != "" && !s.namesLeadBack():
		return apart // not worth two more connections
	}
	pair := [2]*relay.Address{from, to}
	if known, found := s.loops.probed[pair]; found {
		return known
	}
	// A remote end goes first: if the other is local, it can be asked without an error in any broker's log.
	if from.Local() {
		from, to = to, from
	}
	found, err := s.probe(ctx, from, to)
	if err != nil {
		found, err = s.probe(ctx, to, from) // the other login may have the permission that this one lacks
	}
	if err != nil && from.SameAs(to) {
		return togetherElsewhere
	}
	if err == nil {
		s.loops.probed[pair] = found
	}
	return found
}

// probe declares an exclusive queue at one address, and looks for it at the other. That sees through aliases,
// proxies and the nodes of a cluster. It has connections of its own, since a refusal closes a channel.
func (s *shovel) probe(ctx context.Context, one, other *relay.Address) (placement, error) {
	declarer, err := s.relay.Open(ctx, one)
	if err != nil {
		return apart, err
	}
	defer declarer.Close()
	name, err := declarer.DeclareQueue(ctx, broker.QueueSpec{})
	if err != nil {
		return apart, err
	}
	together := togetherElsewhere
	if s.localQueue(one.VHost, name) != nil {
		together = togetherHere
	}
	finder, err := s.relay.Open(ctx, other)
	if err != nil {
		return apart, err
	}
	defer finder.Close()
	_, err = finder.FindQueue(ctx, name)
	switch {
	case err == nil || amqpclient.HasCode(err, proto.ResourceLocked):
		return together, nil
	case relay.IsNotFound(err):
		return apart, nil
	}
	return apart, err
}

// leadsBack reports whether a message, as it is about to be published, would reach the source's queue.
func (s *shovel) leadsBack(m *amqpclient.Publication) bool {
	g, queue := &s.loops, s.sourceQueue()
	toDefaultExchange := len(m.Exchange) == 0
	switch {
	case g.placement == apart:
		return false
	case toDefaultExchange && string(m.RoutingKey) == queue:
		return true
	case g.placement != togetherHere:
		return false
	}
	var properties proto.Properties
	var headers proto.Table
	if properties.Parse(m.Properties) == nil {
		headers = properties.Headers()
	}
	if _, copied := headers.Get("CC"); toDefaultExchange && !copied {
		return false
	}
	// Whatever keeps the route from being tested will also fail the publish, which says why.
	inspector, err := s.relay.Broker.Inspector(auth.Operator(), g.vhost)
	if err != nil {
		return false
	}
	queues, _ := inspector.TestRoute(string(m.Exchange), string(m.RoutingKey), headers)
	return slices.Contains(queues, queue)
}
