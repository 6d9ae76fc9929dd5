// Package federation brings messages from other brokers to this one's exchanges and queues, as RabbitMQ's federation
// plugin does. A policy chooses upstreams for an exchange or a queue, and each pair is a link: the route of a [relay.Relay].
//
// What another broker's links need of this one as their upstream is in package broker: an exchange type, and consumer priorities.
package federation

import (
	"context"
	"log/slog"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

// Supervisor keeps a link running for each upstream of each federated exchange and queue.
type Supervisor struct {
	*relay.Supervisor[linkKey, *plan, *link]
}

// Start runs the broker's links until Close.
func Start(b *broker.Broker, logger *slog.Logger) *Supervisor {
	var saved []linkKey
	for _, name := range relay.SavedNames(b, savedComponent) {
		saved = append(saved, parseKey(name))
	}
	return &Supervisor{relay.Supervise(b, relay.Kind[linkKey, *plan, *link]{
		Wanted: func() map[linkKey]*plan { return planLinks(b) },
		New:    func(key linkKey, p *plan) *link { return newLink(b, logger, key, p) },
		CleanUp: func(ctx context.Context, key linkKey) {
			if key.kind == typeExchange {
				newExchangeLink(newLink(b, logger, key, &plan{})).cleanUp(ctx)
			}
		},
		Saved: saved,
	})}
}

// Statuses describes the links, in no order.
func (s *Supervisor) Statuses() (statuses []Status) {
	for _, l := range s.Tasks() {
		statuses = append(statuses, l.status())
	}
	return statuses
}

// Restart starts a link afresh, and reports whether the vhost has one with that id.
func (s *Supervisor) Restart(vhost, id string) (found bool) {
	for _, l := range s.Tasks() {
		if l.key.vhost == vhost && l.key.id() == id && s.RestartTask(l.key) {
			found = true
		}
	}
	return found
}
