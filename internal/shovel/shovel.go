package shovel

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// shovel is the [relay.Route] that one parameter defines.
type shovel struct {
	key shovelKey
	setting
	finished atomic.Bool // it has moved its share, and deleted its parameter

	mu    sync.Mutex
	shown Status // without the relay's progress

	// The rest belongs to the shovel's goroutine.
	*definition
	relay        relay.Relay
	stream       streamReader
	loops        loopGuard
	saved        savedSource
	disk         relay.Saved
	forwardEntry proto.Table // for the x-shovelled header
}

func newShovel(b *broker.Broker, logger *slog.Logger, key shovelKey, setting setting) *shovel {
	logger = logger.With("shovel", key.name, "vhost", key.vhost)
	s := &shovel{key: key, setting: setting, shown: Status{VHost: key.vhost, Name: key.name, Type: "dynamic"}}
	s.disk = relay.Saved{Broker: b, Logger: logger, Component: savedComponent, Name: key.savedName()}
	s.loops.probed = make(map[[2]*relay.Address]placement)
	s.relay.Dialer = relay.Dialer{
		Broker: b, Logger: logger, Owner: setting.parameter.Owner, Service: "shovel", ConnectionName: "Shovel " + key.name, Wake: amqpclient.NewSignal(),
	}
	s.relay.Progress.SetState(relay.StateStarting, "")
	s.relay.Progress.Count(0, 0, relay.Unlimited)
	return s
}

// Follows implements relay.Task, as does Run.
func (s *shovel) Follows(other setting) bool {
	return !s.finished.Load() && s.vhost == other.vhost && relay.SameParameter(s.parameter, other.parameter)
}

func (s *shovel) Run(ctx, lifetime context.Context) {
	r := &s.relay
	var err error
	if s.definition, err = parseDefinition(s.parameter); err != nil {
		r.Report(err)
		return
	}
	r.Route, r.Sources, r.Destinations = s, s.source.addresses, s.destination.addresses
	r.DestinationQueue, r.ReconnectDelay, r.Remaining = s.destination.queue, s.reconnectDelay, s.deleteAfter
	r.Progress.Count(0, 0, r.Remaining)
	s.showRoute(r.Sources[0], r.Destinations[0])
	s.restoreSource(ctx)
	s.show(func(status *Status) { status.SrcExchangeQueue = s.saved.Queue })
	if s.paused {
		r.Progress.SetState(relay.StatePaused, "")
		return
	}
	finished := r.Run(ctx, lifetime)
	s.savePosition()
	if finished {
		s.finish(ctx)
	}
}

// PrepareDestination implements relay.Route, as do the shovel's other exported methods.
func (s *shovel) PrepareDestination(ctx context.Context, l relay.Link) error {
	s.savePosition()
	if s.relay.From.Connected() {
		if err := s.checkForLoop(ctx, s.relay.From.Address, l.Address); err != nil {
			return err
		}
	}
	to := &s.destination
	if to.queue == "" {
		return nil
	}
	_, missing, err := relay.EnsureQueue(ctx, l, to.queueSpec(to.queue), to.predeclared)
	if missing && err == nil {
		s.relay.Logger.Warn("shovel created its destination queue, which did not exist", "queue", to.queue)
		s.show(func(status *Status) { status.DestQueueCreated = true })
	}
	return err
}

func (s *shovel) Connected() {
	s.showRoute(s.relay.From.Address, s.relay.To.Address)
	s.forwardEntry = s.describeForwarding()
}

// localQueue returns a queue of this broker, or nil.
func (s *shovel) localQueue(vhost, name string) *broker.Queue {
	if v := s.relay.Broker.VHost(vhost); v != nil {
		return v.Queue(name)
	}
	return nil
}

// finish deletes a shovel that has moved its share, unless it has been redefined meanwhile.
func (s *shovel) finish(ctx context.Context) {
	s.releaseSource(context.WithoutCancel(ctx), &s.source, true) // or a restart would move its share again
	err := s.relay.Broker.Administer(func(c *broker.Change) error {
		if relay.IsCurrent(c, s.vhost, s.parameter) {
			c.By = s.relay.Identity(s.key.vhost).Actor()
			c.DeleteParameter(s.vhost, Component, s.key.name)
		}
		return nil
	})
	if err != nil {
		s.relay.Report(fmt.Errorf("it has finished, but could not be deleted: %w", err))
		return
	}
	s.finished.Store(true)
	s.relay.Logger.Info("shovel finished")
}
