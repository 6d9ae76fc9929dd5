package broker

import (
	"errors"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

const (
	// eventExchange has its vhost's events. The one in allEventsVHost has the whole broker's, as in RabbitMQ.
	eventExchange  = "amq.rabbitmq.event"
	allEventsVHost = "/"
	maxEventBytes  = 8 << 20
)

// Audit returns the broker's events.
func (b *Broker) Audit() *audit.Trail { return b.trail }

// DroppedEvents returns how many events were only counted, or did not reach the event exchange.
func (b *Broker) DroppedEvents() uint64 { return b.trail.Dropped() + b.events.dropped.Load() }

// Shows reports whether an event is for the vhost's own users. One of an earlier vhost of its name is not.
func (v *VHost) Shows(e *audit.Event) bool {
	return e.VHost == v.name && !e.Kind.Private && !e.Time.Before(v.madeAt)
}

func (b *Broker) publishEvent(e *audit.Event) {
	b.VHost(allEventsVHost).publishEvent(e)
	if v := b.VHost(e.VHost); v != nil && v.name != allEventsVHost && v.Shows(e) {
		v.publishEvent(e)
	}
}

func (v *VHost) publishEvent(e *audit.Event) {
	if v == nil || !v.events.wasBound.Load() {
		return
	}
	v.broker.events.add(v.events, len(e.Details), func() message.Message {
		fields := proto.PropertyFields{
			Flags:   proto.FlagHeaders | proto.FlagDeliveryMode | proto.FlagTimestamp,
			Headers: e.Headers(), DeliveryMode: message.PersistentMode, Timestamp: uint64(e.Time.Unix()),
		}
		return message.Message{RoutingKey: []byte(e.Kind.Key), Properties: fields.Append(nil), Persistent: true}
	})
}

// checkEvents keeps users from forging events, and from reading those of vhosts that are not theirs.
func (a *actor) checkEvents(right auth.Right, r resource) error {
	switch user := a.access().User(); {
	case right == auth.Write:
		return refusal.New(refusal.Forbidden, "only the broker can send messages to internal %s", r)
	case right == auth.Read && r.vhost == allEventsVHost && !user.HasTag(auth.TagMonitoring, auth.TagAdministrator):
		return refusal.New(refusal.Forbidden, "read access to %s refused for user '%s': it has the events of every vhost, and needs the tag %s or %s",
			r, user.Name, auth.TagMonitoring, auth.TagAdministrator)
	}
	return nil
}

// Actor returns who the client is in events.
func (id Identity) Actor() audit.Actor {
	switch {
	case id.Peer != nil:
		protocol, _, _ := strings.Cut(strings.TrimPrefix(id.Peer.Protocol, "Web "), " ") // as its logins call it
		return audit.Actor{User: id.User.Name(), Peer: audit.PeerOf(id.Peer.Remote), Protocol: strings.ToLower(protocol)}
	case id.For != (audit.Actor{}):
		return id.For
	}
	return audit.Actor{User: id.User.Name(), Protocol: id.Service}
}

func (a *actor) note(kind *audit.Kind, name string, messages int, details ...any) {
	a.broker.trail.Record(audit.Event{Kind: kind, By: a.By, VHost: a.vhost.name, Name: name, Messages: messages}, details...)
}

func (c *Client) noteConnection(kind *audit.Kind) {
	if c.peer != nil {
		c.note(kind, c.Name(), 0)
	}
}

// RecordRefusal records an error that a user is given, if it is for want of a permission or at a limit, and
// reports whether it is. Front ends call it, because the core also makes checks whose outcome nobody hears.
func (b *Broker) RecordRefusal(by audit.Actor, vhost string, err error) bool {
	kind := kindOfRefusal(err)
	if kind != nil {
		b.trail.Record(audit.Event{Kind: kind, By: by, VHost: vhost}, "reason", err.Error())
	}
	return kind != nil
}

// IsRecorded reports whether an error from [Broker.Connect] is in the audit trail.
func IsRecorded(err error) bool { return kindOfRefusal(err) != nil }

func kindOfRefusal(err error) *audit.Kind {
	switch refused, _ := errors.AsType[*refusal.Error](err); {
	case refused == nil:
	case refused.Cause == refusal.AtLimit || refused.Kind == refusal.Exhausted:
		return audit.LimitReached
	case refused.Cause == refusal.NoVHost:
		return audit.VHostRefused
	case refused.Kind == refusal.Forbidden:
		return audit.AccessRefused
	}
	return nil
}

// RecordRefusal is the broker's for this client. A kick has been recorded already. Any goroutine may call it.
func (c *Client) RecordRefusal(err error) bool {
	if kicked := c.Kicked(); kicked != nil && errors.Is(err, kicked) {
		return kicked != errShutdown
	}
	return c.broker.RecordRefusal(c.By, c.vhost.name, err)
}

// RecordForcedClose records that a connection is closed against its will. Any goroutine may call it.
func (c *Client) RecordForcedClose(by audit.Actor, reason string) {
	e := audit.Event{Kind: audit.ConnectionForced, By: by, VHost: c.vhost.name, Name: c.Name()}
	c.broker.trail.Record(e, "owner", c.By.User, "reason", reason)
}

// recordAlarm records that a resource has run short, or that it no longer has.
func (b *Broker) recordAlarm(kind *audit.Kind, source string, details ...any) {
	b.trail.Record(audit.Event{Kind: kind, Name: source}, append(details, "node", b.NodeName())...)
}

// memoryWatch is the job that notices the memory alarm, which is a sum that every loop changes and nobody sets.
type memoryWatch struct {
	job job
	set bool
}

func (w *memoryWatch) step(b *batch) {
	set := b.broker.memory.Alarm()
	switch {
	case set && !w.set:
		b.broker.recordAlarm(audit.AlarmSet, "memory")
	case w.set && !set:
		b.broker.recordAlarm(audit.AlarmCleared, "memory")
	}
	w.set = set
	if !b.broker.memory.queuesFull() {
		b.broker.farewellEntries.Store(0)
	}
	b.broker.workers.schedule(&w.job, b.now+time.Second.Milliseconds())
}
