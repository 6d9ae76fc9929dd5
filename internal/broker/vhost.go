package broker

import (
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// MaxNameBytes is the longest name that AMQP can carry.
const MaxNameBytes = 255

// VHost is a namespace of exchanges and queues. It shares no lock with another.
type VHost struct {
	broker *Broker
	name   string
	madeAt time.Time // or loaded

	events, traces *Exchange
	tracing        atomic.Bool

	changes       draftLock // guards the drafts, and the fields below
	enteredBy     *Change   // guarded by Broker.administering
	ref           store.Ref
	metadata      VHostMetadata
	deleted       bool
	members       map[string]int // how many subscriptions each group's queue has
	lastArguments proto.Table    // of the last queue that was made

	topology     liveLock // guards the live side
	liveMetadata VHostMetadata
	exchanges    registry[string, *Exchange]
	queues       registry[string, *Queue]
	queueList    []*Queue                 // the live queues, roughly as they lie in memory, which makes a walk of many twice as fast
	replyQueues  registry[string, *Queue] // of direct reply-to, which no list shows
	parameters   parameters

	keyed [keyedRoles]atomic.Pointer[keyedQueue]
	rules atomic.Pointer[rules]
	job   job // applies the rules again
	quota quota

	connections int // guarded by Broker.clientsMu
	totals      atomicCounters
}

// VHostMetadata is what an operator has said about a vhost.
type VHostMetadata struct {
	Description           string   `json:"description"`
	Tags                  []string `json:"tags"`
	DefaultQueueType      string   `json:"default_queue_type"`
	ProtectedFromDeletion bool     `json:"protected_from_deletion"`
}

func newVHost(b *Broker, name string) *VHost {
	v := &VHost{broker: b, name: name, madeAt: time.Now()}
	v.exchanges, v.parameters = newRegistry[string, *Exchange](&v.topology), newParameters(&v.topology)
	v.queues, v.replyQueues = newRegistry[string, *Queue](&v.topology), newRegistry[string, *Queue](&v.topology)
	v.job.work, v.quota.job.work, v.quota.vhost = v, &v.quota, v
	v.quota.limit.Store(policy.Unlimited)
	v.compileRules()
	for _, spec := range []ExchangeSpec{
		{Name: "", Type: "direct"},
		{Name: "amq.direct", Type: "direct"},
		{Name: "amq.fanout", Type: "fanout"},
		{Name: "amq.headers", Type: "headers"},
		{Name: "amq.match", Type: "headers"},
		{Name: eventExchange, Type: "topic", Internal: true},
		{Name: traceExchange, Type: "topic", Internal: true},
		{Name: "amq.topic", Type: "topic"},
	} {
		spec.Durable = true
		v.exchanges.load(spec.Name, newExchange(v, spec))
	}
	v.events, v.traces = v.exchanges.live[eventExchange], v.exchanges.live[traceExchange]
	return v
}

func (v *VHost) record() []byte {
	return newRecord().withText("name", v.name).withJSON(v.metadata).as(definesVHost)
}

// VHost returns a vhost as the change has left it so far, or nil.
func (c *Change) VHost(name string) *VHost { return c.broker.vhosts.draft[name] }

// PutVHost makes a vhost if there is none, lets edit change its metadata, and reports whether it is new.
func (c *Change) PutVHost(name string, edit func(*VHostMetadata)) (created bool, err error) {
	if name == "" || len(name) > MaxNameBytes {
		return false, refusal.New(refusal.Precondition, "a vhost's name must have 1 to %d bytes", MaxNameBytes)
	}
	v := c.VHost(name)
	if created = v == nil; created {
		v = newVHost(c.broker, name)
		c.broker.vhosts.put(c, name, v)
	}
	c.enter(v)
	old, metadata := v.metadata, v.metadata
	edit(&metadata)
	if _, known := policy.ParseQueueType(metadata.DefaultQueueType); !known && metadata.DefaultQueueType != "" {
		return false, refusal.New(refusal.Precondition, "unsupported default queue type '%s'", metadata.DefaultQueueType)
	}
	set(c, &v.metadata, metadata)
	c.show(&v.topology, func() { v.liveMetadata = metadata })
	c.then(func() { c.noteVHost(v, created, old, metadata) })
	c.save(&v.ref, v.record())
	return created, nil
}

// DeleteVHost removes a vhost with everything in it, and closes its connections.
func (c *Change) DeleteVHost(v *VHost) error {
	c.enter(v)
	if v.metadata.ProtectedFromDeletion {
		return refusal.New(refusal.Precondition, "vhost '%s' is protected from deletion", v.name)
	}
	c.broker.vhosts.remove(c, v.name)
	for _, x := range v.exchanges.draft { // before the queues, so that a publisher is refused and not confirmed
		c.deleteExchange(x, "")
	}
	for _, q := range v.queues.draft {
		c.deleteQueue(q)
	}
	for _, q := range v.appendKeyedQueues(nil) {
		c.forget(&q.ref)
		c.dropMessages(q)
	}
	for _, p := range v.parameters.draft {
		c.forget(&p.ref)
	}
	for _, user := range c.broker.users.draft {
		if user.Permissions[v.name] != nil || user.TopicPermissions[v.name] != nil {
			user = user.Clone()
			delete(user.Permissions, v.name)
			delete(user.TopicPermissions, v.name)
			c.saveUser(user)
		}
	}
	c.forget(&v.ref)
	set(c, &v.deleted, true)
	c.then(func() { c.noteDeletedVHost(v) })
	c.reviews = true
	c.then(c.broker.parameterWatchers.wake)
	return nil
}

// VHosts returns the vhosts, in no order. Like every method below, it does not see a change that is being made.
func (b *Broker) VHosts() []*VHost { return b.vhosts.appendTo(nil) }

// VHost returns a vhost, or nil.
func (b *Broker) VHost(name string) *VHost { return b.vhosts.get(name) }

// Name returns the vhost's name.
func (v *VHost) Name() string { return v.name }

// Metadata returns what an operator has said about the vhost.
func (v *VHost) Metadata() VHostMetadata {
	return read(&v.topology, func() VHostMetadata { return v.liveMetadata })
}

// Totals returns what the vhost's clients have done since the broker started.
func (v *VHost) Totals() Counters { return v.totals.load() }

// Queues returns the vhost's queues, in no order.
func (v *VHost) Queues() []*Queue { return v.appendQueues(nil) }

func (v *VHost) appendQueues(list []*Queue) []*Queue {
	return read(&v.topology, func() []*Queue { return append(list, v.queueList...) })
}

// Queue returns a queue, or nil.
func (v *VHost) Queue(name string) *Queue { return v.queues.get(name) }

// Exchanges returns the vhost's exchanges, in no order.
func (v *VHost) Exchanges() []*Exchange { return v.exchanges.appendTo(nil) }

// Exchange returns an exchange, or nil.
func (v *VHost) Exchange(name string) *Exchange { return v.exchanges.get(name) }

// Version changes whenever the vhost's queues, exchanges or bindings do.
func (v *VHost) Version() uint64 { return v.topology.version.Load() }
