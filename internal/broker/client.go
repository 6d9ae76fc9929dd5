package broker

import (
	"crypto/tls"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/few"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// Output is where a client's messages and notices go. It is called only within the client's turn,
// perhaps with locks held: it copies what it needs, and the client refuses to be called from it.
type Output interface {
	// Full reports whether deliveries should stop. Once there is room the owner runs another turn.
	Full() bool
	Deliver(*Delivery)
	// Return gives back a mandatory message that reached no queue.
	Return(*Delivery)
	Confirm(Confirm)
	// Cancelled says that the broker has ended a consumer.
	Cancelled(channel uint16, consumerTag string)
}

// Waker asks a client's owner for a turn. Wake must not block, and any goroutine may call it.
type Waker = store.Waker

// Identity is what is known about a client when it connects.
type Identity struct {
	User  auth.Principal
	VHost string
	// Peer describes a network client, which counts towards the connection limits and is listed.
	Peer *Peer
	// Service names a client inside the process instead, such as a shovel.
	Service string
	// For is whom the service works for, if that is somebody with an address.
	For audit.Actor
}

// Peer describes a network connection.
type Peer struct {
	Protocol      string // as RabbitMQ shows it, such as "AMQP 0-9-1"
	Local, Remote net.Addr
	TLS           *tls.ConnectionState
	Mechanism     string
	Properties    proto.Table
	FrameMax      int
	ChannelMax    int
	Heartbeat     time.Duration
	Traffic       interface {
		BytesIn() uint64
		BytesOut() uint64
	}
	// FrontEnd is the protocol's own state, if it has some to show. See [Client.BetweenTurns].
	FrontEnd any
}

// Client is one connection's share of the broker. Its methods, and those of its channels, work only
// within [Client.Turn], unless they say that any goroutine may call them.
type Client struct {
	actor
	peer        *Peer   // nil for a service
	connectedAt int64   // in Unix nanoseconds
	output      Output  // guarded by turnLock
	tracer      *tracer // likewise. It is the output while the vhost is traced.
	waker       Waker
	usage       *userUsage
	account     Account

	kicked  atomic.Pointer[refusal.Error]
	blocked atomic.Bool // its last publish was held back by an alarm
	inTurn  atomic.Bool
	now     atomic.Int64

	turnLock sync.Mutex // guards turnState
	turnState

	mailMu    sync.Mutex
	mail      []*Consumer // those that have been given something to send
	exclusive few.Map[*Queue, Queue]
}

type turnState struct {
	batch     *batch // nil between turns
	batchSlot int
	tasks     []task
	tasksAt   Position // what they have written is safe there

	next    store.Runner // another client that this turn has given something to send
	syncTo  Position     // how far this turn's publishes need the log committed
	awaited Position     // what Committed last asked to be woken for
	retry   *time.Timer
	retryAt int64
	expiry  *time.Timer // of the login

	channels    few.Map[uint16, Channel]
	confirming  []*Channel
	sending     []*Consumer // those with something to send, next first
	outstanding share
	reviewed    *login // what the consumers were last checked against

	source   unique.Handle[Source] // made at its first publish or, for a service, at once
	heldBy   *Queue                // the queue for whose want of memory it is blocked
	farewell int32                 // how many more bytes it may publish in spite of an alarm
	leaving  bool

	answersAhead, removedAhead bool // see [Client.AnswerAhead]
	inOutput, closed           bool
}

// Connect admits a client to a vhost. Whenever waker is woken, the owner runs a turn.
// It records a network client's refusal itself.
func (b *Broker) Connect(identity Identity, output Output, waker Waker) (_ *Client, err error) {
	if identity.Peer != nil {
		defer func() { b.RecordRefusal(identity.Actor(), identity.VHost, err) }()
	}
	if output == nil || waker == nil || (identity.Peer == nil) == (identity.Service == "") {
		return nil, refusal.New(refusal.Internal, "a client needs an output, a waker, and either a peer or a service")
	}
	c := &Client{peer: identity.Peer, connectedAt: time.Now().UnixNano(), output: output, waker: waker}
	c.account.client, c.outstanding.memory = c, &b.memory
	if c.peer == nil {
		c.source = unique.Make(Source{Connection: identity.Service, User: identity.User.Name()})
	}
	c.now.Store(b.clock.now())
	c.By = identity.Actor()

	// Held until the client is registered, so that a change of its user either precedes it or finds it.
	b.catalog.RLock()
	defer b.catalog.RUnlock()
	if err := c.enter(b, identity.User, identity.VHost); err != nil {
		return nil, err
	}
	if err := b.register(c); err != nil {
		return nil, err
	}
	c.reviewed = c.login.Load()
	c.watchExpiry(identity.User)
	c.noteConnection(audit.ConnectionOpened)
	return c, nil
}

// Leave says that the client has asked to close. Its consumers get nothing more, because it would
// discard that. What it has already sent is stored in spite of an alarm, because it will not send it again.
// Only an overdrawn vhost makes that wait.
func (c *Client) Leave() {
	b, err := c.turnBatch()
	if err != nil || c.leaving {
		return
	}
	c.leaving, c.farewell = true, int32(min(c.account.Used()+maxStagedBytes, math.MaxInt32))
	b.flush()
	for ch := range c.channels.Values() {
		ch.stopConsumers(b)
	}
}

// Close closes the client's channels and deletes its exclusive queues. The workers finish whatever
// of that does not fit in the turn.
func (c *Client) Close() {
	b, err := c.turnBatch()
	if err != nil {
		return
	}
	defer c.release()
	b.answers.mayWait = false // there is no next turn
	c.Leave()                 // all consumers stop first, so that nothing is handed from one channel to another
	for _, ch := range c.sortedChannels() {
		ch.Close()
	}
	for _, q := range c.exclusiveQueues() {
		c.carryOut(q.orphan)
	}
}

func (c *Client) release() {
	c.closed = true
	for _, timer := range [...]*time.Timer{c.retry, c.expiry} {
		if timer != nil {
			timer.Stop()
		}
	}
	if len(c.tasks) > 0 { // before it leaves the list, for which a shutdown waits
		c.broker.workers.finishTasks(c.tasks)
		c.tasks = nil
	}
	c.account.close()
	c.noteConnection(audit.ConnectionClosed)
	c.broker.unregister(c)
}

// Account returns the client's part of the memory budget. Any goroutine may call it.
func (c *Client) Account() *Account { return &c.account }

// Memory returns the whole budget. Any goroutine may call it.
func (c *Client) Memory() *Memory { return &c.broker.memory }

// Kick asks the client's owner to close it. Any goroutine may call it.
func (c *Client) Kick(reason *refusal.Error) { c.KickFor(audit.Actor{}, reason) }

// KickFor is Kick at somebody's wish.
func (c *Client) KickFor(by audit.Actor, reason *refusal.Error) {
	if !c.kicked.CompareAndSwap(nil, reason) {
		return
	}
	if c.peer != nil && reason != errShutdown {
		c.RecordForcedClose(by, reason.Reason)
	}
	c.waker.Wake()
}

// Kicked returns why the client is to be closed, or nil. Any goroutine may call it.
func (c *Client) Kicked() *refusal.Error { return c.kicked.Load() }

// VHost returns the vhost that the client is in. Any goroutine may call it.
func (c *Client) VHost() *VHost { return c.vhost }

// Identity returns who the client is. Any goroutine may call it.
func (c *Client) Identity() Identity {
	identity := Identity{User: c.login.Load().principal, VHost: c.vhost.name, Peer: c.peer}
	if c.peer == nil {
		identity.Service, identity.For = c.Name(), c.By
	}
	return identity
}

// Name returns the name of a network client, as RabbitMQ makes it, or of a service. Any goroutine may call it.
func (c *Client) Name() string {
	if c.peer != nil {
		return c.peer.Remote.String() + " -> " + c.peer.Local.String()
	}
	return c.source.Value().Connection
}
