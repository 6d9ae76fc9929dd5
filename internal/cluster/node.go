// Package cluster keeps a store on several nodes, with etcd's Raft. docs/cluster.md describes it.
//
// The store's log is Raft's log: an entry is the stretch between two seals. One node leads and runs
// the broker, whose writes are sealed and sent at each group commit. The others only apply them.
//
// A [Node] goes through one replica after another, each an opening of the store with a Raft state
// machine. Whatever needs the store afresh ends one: losing the lead, a snapshot, entries to drop.
// That is the same as a restart, so nothing ever has to be undone in memory.
//
// Node.mu guards Raft and all else that is not atomic. It is taken before the log's locks.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
)

// Times are counted in ticks, so that a simulation can speed them all up.
const (
	defaultTick = 50 * time.Millisecond
	// electionTicks is the least silence after which a follower stands. It takes up to twice that.
	electionTicks = 12
	// restTicks is the pause after a failure, in which the others elect a leader without this node.
	restTicks = 4 * electionTicks
)

// Options says what a node is. Tick and Relayed may be left out.
type Options struct {
	Name string
	// Listed has the address of each node that the operator has named, this one too.
	Listed  map[string]string
	Version string
	Dir     disk.Dir
	Store   store.Options
	// Dial returns a connection to another node, on which both have proved the secret.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Lead starts a broker when this node has been elected. stop is called when it no longer leads.
	Lead func(*store.Store) (stop func(), err error)
	// Relayed is given the socket of each client that another node passes on.
	Relayed func(protocol string, socket net.Conn)
	Tick    time.Duration
}

// Node is one member of a cluster.
type Node struct {
	options Options
	logger  *slog.Logger
	view    atomic.Pointer[view]
	status  atomic.Pointer[Status]
	flags   atomic.Uint32 // sent with each message

	closing, closed context.Context // closed ends the connections, which a handover still needs
	close, cutOff   context.CancelFunc
	running         sync.WaitGroup
	workers         sync.WaitGroup

	mu            sync.Mutex
	state         state
	unsaved       bool      // the disk may not have all of state
	holdsBroker   bool      // the directory is a single broker's
	founders      members   // set when this node is to found the cluster
	replica       *replica  // nil between two
	receiving     bool      // a snapshot is being unpacked
	failure       error     // why the last replica could not go on
	halted        bool      // it takes no more part until it is restarted
	claimedBy     string    // a node whose cluster has this one as a member, while this has no log
	fullSince     time.Time // when it began to lack the room to catch up
	loggedProblem string
	age           int // in ticks
	elections     uint64
	electedIn     uint64 // the term of the last of them
	peers         map[string]*peer
	visitors      map[*hello]bool
	// identity ends, and takes the connections with it, when what this node said in its hellos no longer holds.
	identity    context.Context
	endIdentity context.CancelFunc
}

// Start runs a node. It does not wait for the others.
func Start(options Options) (*Node, error) {
	options.Tick = cmp.Or(options.Tick, defaultTick)
	n := &Node{options: options, logger: options.Store.Logger, peers: make(map[string]*peer), visitors: make(map[*hello]bool)}
	if err := n.loadState(); err != nil {
		return nil, err
	}
	n.closing, n.close = context.WithCancel(context.Background())
	n.closed, n.cutOff = context.WithCancel(context.Background())
	n.identity, n.endIdentity = context.WithCancel(n.closed)
	n.view.Store(newView())
	first, err := n.open(0)
	if err != nil {
		n.close()
		n.cutOff()
		return nil, err
	}
	n.tick()
	n.running.Go(func() { n.run(first) })
	n.workers.Go(n.watchDirectory)
	n.workers.Go(func() {
		for ticks := time.Tick(options.Tick); n.closed.Err() == nil; n.tick() {
			select {
			case <-ticks:
			case <-n.closed.Done():
			}
		}
	})
	return n, nil
}

// Close hands the lead over, if this node has it, and releases the store.
func (n *Node) Close() {
	n.close()
	n.running.Wait()
	n.mu.Lock()
	n.cutOff()
	n.mu.Unlock()
	n.workers.Wait()
}

func (n *Node) ticks(count int) time.Duration { return time.Duration(count) * n.options.Tick }

// sleep reports whether the time passed before ctx was done.
func (n *Node) sleep(ctx context.Context, ticks int) bool {
	select {
	case <-time.After(n.ticks(ticks)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *Node) run(r *replica) {
	for {
		var cut store.Position
		if r != nil {
			n.noteFailure(r.live())
			cut = r.cut
		}
		n.mu.Lock()
		halted := n.halted
		n.mu.Unlock()
		if halted || n.closing.Err() != nil {
			return
		}
		var err error
		if r, err = n.open(cut); err != nil {
			n.noteFailure(err)
		}
	}
}

// errReopen ends a replica in the ordinary course of things.
var errReopen = errors.New("the store is to be opened again")

func (n *Node) noteFailure(err error) {
	if errors.Is(err, errReopen) || errors.Is(err, store.ErrDeposed) || n.closing.Err() != nil {
		return
	}
	n.mu.Lock()
	if !n.halted && (n.failure == nil || n.failure.Error() != err.Error()) {
		n.logger.Error("this node takes no part in the cluster for now, and will try again", "error", err)
		n.failure = err
		n.changeIdentity()
	}
	n.mu.Unlock()
	n.sleep(n.closing, restTicks)
}

// halt takes this node out of the cluster until an operator has seen to it.
func (n *Node) halt(cause error) {
	if n.halted {
		return
	}
	n.logger.Error("this node takes no more part in the cluster", "reason", cause)
	if n.halted, n.failure = true, cause; n.replica != nil {
		n.replica.end(errReopen)
	}
	n.changeIdentity()
}

var errEmptied = errors.New("its directory was emptied while it ran; restart it")

// watchDirectory halts a node that would go on acknowledging into files that no longer have a name.
func (n *Node) watchDirectory() {
	for n.sleep(n.closed, restTicks) {
		n.mu.Lock()
		hasLog := n.state.hasLog()
		n.mu.Unlock()
		if exists, err := stateFile(n.options.Dir).Exists(); hasLog && err == nil && !exists {
			n.mu.Lock()
			n.halt(errEmptied)
			n.mu.Unlock()
		}
	}
}

func (n *Node) tick() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.age++
	n.keepPeers()
	if r := n.replica; r != nil {
		r.tick()
	}
	if !n.state.hasLog() {
		n.considerFounding()
	}
	n.publishStatus()
	n.logProblem()
}

// changeIdentity has every other node hear a new hello.
func (n *Node) changeIdentity() {
	n.endIdentity()
	n.identity, n.endIdentity = context.WithCancel(n.closed)
}
