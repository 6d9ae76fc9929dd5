package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

const (
	DefaultMaxMessageBytes = 16 << 20
	// MaxMessageBytes is the most that Options.MaxMessageBytes may be.
	MaxMessageBytes   = 128 << 20
	DefaultAckTimeout = 30 * time.Minute
	// MaxFrameBytes is the largest frame that a client can agree to.
	MaxFrameBytes = message.MaxFrameBytes

	// workSlots is how many clients inside the process, and inspectors, can be in a step at once.
	workSlots = 4
)

// Options configures a broker. Only Store.Logger is required.
type Options struct {
	Store           store.Options
	MaxMessageBytes int
	// AckTimeout is how long a delivery may stay unacknowledged before its channel is closed.
	AckTimeout time.Duration
	// MemoryLimitBytes is the clients' part of the [Memory] budget. 0 means no bound.
	MemoryLimitBytes int64
	// Node and Cluster are a cluster's names for this node and for itself. A single broker has neither.
	Node, Cluster string
	// Seed makes the first vhost and user. It is called once in a data directory's life.
	Seed func(*Change) error
}

// Broker is one node.
type Broker struct {
	options Options
	logger  *slog.Logger
	store   *store.Store
	memory  Memory
	clock   *clock

	batches   *batchPool
	workers   *workers
	workSlots chan struct{}

	administering sync.Mutex // guards the drafts below, and what follows them
	catalog       liveLock
	vhosts        registry[string, *VHost]
	users         registry[string, *auth.User]
	globals       parameters
	userRefs      map[string]*store.Ref
	seeded        store.Ref
	format        store.Ref
	stale         []store.Ref // loaded definitions that are to be removed at the start

	definedAt atomic.Uint64 // a Position at which every live definition is safe

	farewellBytes   atomic.Int64 // what leaving clients have asked to store during this disk alarm
	farewellEntries atomic.Int64 // and to add to queues that are short of memory

	clientsMu sync.Mutex
	clients   map[*Client]struct{}
	usage     map[string]*userUsage // by user, while they have clients
	noClients chan struct{}         // set by Shutdown, and closed when the last client leaves

	parameterWatchers watchers

	trail          *audit.Trail
	events, traces *feed
	nodeHeader     proto.Table // of traces
	memoryWatch    memoryWatch

	totals   atomicCounters
	stopping atomic.Bool
	sizes    atomicSizes
	started  bool
	leads    bool
}

// Open recovers the broker in dir, or makes a new one.
func Open(dir disk.Dir, options Options) (*Broker, error) {
	b := newBroker(options)
	var err error
	if b.store, err = store.Open(dir, b.options.Store); err != nil {
		return nil, err
	}
	if err := b.start(); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Lead makes a broker of a replica whose node has been elected. Of options.Store it uses the Logger.
// Close then leaves the store's files open, for the cluster.
func Lead(replica *store.Store, options Options) (*Broker, error) {
	b := newBroker(options)
	b.store, b.leads = replica, true
	if err := replica.Lead(b.options.Store.OnDiskLow); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if err := b.start(); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func newBroker(options Options) *Broker {
	options.MaxMessageBytes = cmp.Or(options.MaxMessageBytes, DefaultMaxMessageBytes)
	options.Node = cmp.Or(options.Node, singleNodeName())
	options.AckTimeout = cmp.Or(options.AckTimeout, DefaultAckTimeout)
	b := &Broker{
		options:   options,
		logger:    options.Store.Logger,
		memory:    Memory{limit: options.MemoryLimitBytes},
		clock:     newClock(),
		userRefs:  make(map[string]*store.Ref),
		workSlots: make(chan struct{}, workSlots),
		clients:   make(map[*Client]struct{}),
		usage:     make(map[string]*userUsage),
	}
	b.options.Store.OnDiskLow = func(low bool, freeBytes, reserveBytes int64) {
		kind := audit.DiskBack
		if low {
			kind = audit.DiskLow
		}
		b.farewellBytes.Store(0)
		b.recordAlarm(kind, "disk", "free_bytes", freeBytes, "reserve_bytes", reserveBytes)
		b.eachClient(func(c *Client) { c.waker.Wake() })
	}
	b.trail, b.nodeHeader = audit.New(b.logger, b.publishEvent), proto.Table{}.Append("node", proto.String(b.NodeName()))
	b.events, b.traces = newFeed(b, "the audit trail", maxEventBytes), newFeed(b, "tracing", maxTraceBytes)
	b.memoryWatch.job.work = &b.memoryWatch
	b.batches, b.workers = newBatchPool(), newWorkers(b)
	b.vhosts, b.users, b.globals = newRegistry[string, *VHost](&b.catalog), newRegistry[string, *auth.User](&b.catalog), newParameters(&b.catalog)
	return b
}

func (b *Broker) start() error {
	if err := b.load(); err != nil {
		return err
	}
	orphans := b.claimOrphans()
	if err := b.store.Start(); err != nil {
		return err
	}
	restoring := b.prepareQueues()
	err := b.Administer(func(c *Change) error {
		if err := c.upgrade(); err != nil {
			return fmt.Errorf("upgrading the definitions: %w", err)
		}
		if err := c.seed(); err != nil {
			return fmt.Errorf("making the first vhost and user: %w", err)
		}
		c.adopt(orphans)
		// Only now may anything expire: its dead letters need every queue and binding in place.
		for _, v := range b.vhosts.draft {
			c.reconfigure(v)
			v.noteSessions()
			for _, q := range v.queues.draft { // a group's subscriptions may all have been transient
				c.deleteIfDisbanded(q)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.restoreDeadlines(restoring)
	b.workers.schedule(&b.clock.job, b.clock.now()+clockCheckMillis)
	b.workers.schedule(&b.memoryWatch.job, b.clock.now()+clockCheckMillis)
	b.workers.start()
	b.started = true
	return nil
}

// Shutdown tells every client to leave, and returns a channel that is closed when they have.
func (b *Broker) Shutdown() <-chan struct{} {
	b.stopping.Store(true)
	b.eachClient(func(c *Client) { c.Kick(errShutdown) })
	b.clientsMu.Lock()
	defer b.clientsMu.Unlock()
	done := make(chan struct{})
	if len(b.clients) == 0 {
		close(done)
	} else {
		b.noClients = done
	}
	return done
}

var errShutdown = refusal.New(refusal.Dismissed, "broker forced connection closure with reason 'shutdown'")

// Close syncs and releases the data directory. Every client must be closed first.
func (b *Broker) Close() error {
	b.stopping.Store(true)
	b.workers.stop()
	defer b.trail.Close()
	if b.started {
		b.storeSkew()
	}
	b.batches.stop()
	if b.leads {
		b.store.Stop()
		return nil
	}
	return b.store.Close()
}

// allQueues includes the hidden ones.
func (b *Broker) allQueues() (queues []*Queue) {
	for _, v := range b.VHosts() {
		queues = v.withHiddenQueues(v.queues.appendTo(queues))
	}
	return queues
}

func (v *VHost) withHiddenQueues(queues []*Queue) []*Queue {
	queues = v.appendKeyedQueues(queues)
	for _, x := range v.Exchanges() {
		if x.held != nil {
			queues = append(queues, x.held)
		}
	}
	return queues
}

// committed returns how far the log is safe. Confirms, replies and stream reads all go by it.
func (b *Broker) committed() Position { return b.store.Synced() }

// await blocks until the log is committed up to a position.
func (b *Broker) await(position Position) error {
	if err := b.store.Await(position); err != nil {
		return storeError(err)
	}
	return nil
}

// Store returns the broker's store, for monitoring.
func (b *Broker) Store() *store.Store { return b.store }

// Memory returns the budget for what use makes the broker hold.
func (b *Broker) Memory() *Memory { return &b.memory }

// MaxMessageBytes returns the size of the largest body that may be published.
func (b *Broker) MaxMessageBytes() int { return b.options.MaxMessageBytes }

// Totals returns what has happened since the broker started.
func (b *Broker) Totals() Counters { return b.totals.load() }

// storeError is what a client is told when its change could not be written.
func storeError(err error) *refusal.Error {
	if store.IsDiskFull(err) {
		return refusal.New(refusal.Exhausted, "the broker's disk is full")
	}
	if errors.Is(err, store.ErrDeposed) {
		return refusal.New(refusal.Dismissed, "%v", err)
	}
	return refusal.New(refusal.Internal, "the broker cannot write to its log: %v", err)
}
