// Package shovel moves messages between the queues and exchanges of this broker and of others. Each
// shovel is defined by a vhost's parameter, with RabbitMQ's keys, and is the route of a [relay.Relay].
package shovel

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

// Component is the component of the vhost parameters that define shovels.
const Component = "shovel"

// Supervisor keeps a shovel running for each parameter.
type Supervisor struct {
	*relay.Supervisor[shovelKey, setting, *shovel]
}

type shovelKey struct{ vhost, name string }

// setting is a shovel's parameter, and the vhost that has it.
type setting struct {
	vhost     *broker.VHost
	parameter broker.Parameter
}

// Start runs the broker's shovels until Close.
func Start(b *broker.Broker, logger *slog.Logger) *Supervisor {
	return &Supervisor{relay.Supervise(b, relay.Kind[shovelKey, setting, *shovel]{
		Wanted:  func() map[shovelKey]setting { return settings(b) },
		New:     func(key shovelKey, s setting) *shovel { return newShovel(b, logger, key, s) },
		CleanUp: func(ctx context.Context, key shovelKey) { newShovel(b, logger, key, setting{}).cleanUp(ctx) },
		Saved:   savedKeys(b),
	})}
}

func settings(b *broker.Broker) map[shovelKey]setting {
	all := make(map[shovelKey]setting)
	for _, v := range b.VHosts() {
		for _, p := range v.Parameters() {
			if p.Component == Component {
				all[shovelKey{v.Name(), p.Name}] = setting{v, p}
			}
		}
	}
	return all
}

// Statuses describes the shovels, by vhost and name.
func (s *Supervisor) Statuses() (statuses []Status) {
	for _, each := range s.Tasks() {
		statuses = append(statuses, each.status())
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return statuses
}

// Restart starts a shovel afresh, and reports whether there is one.
func (s *Supervisor) Restart(vhost, name string) bool { return s.RestartTask(shovelKey{vhost, name}) }
