package crash

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/store"
)

// tick is 25 times shorter than a real node's.
const tick = 2 * time.Millisecond

// machine is one node of a simulated cluster, through its crashes.
type machine struct {
	name string
	home *world

	mu   sync.Mutex // held for the whole of an outage
	disk *disktest.Disk
	node atomic.Pointer[cluster.Node] // nil while it is down
}

// reign is one leader's broker.
type reign struct {
	life
	machine *machine
	term    uint64
	image   *disktest.Disk // what a power cut would have left at its start
	inUse   sync.Mutex
	stopped atomic.Bool
	closed  bool
}

// close is for whoever holds inUse.
func (r *reign) close() {
	if !r.closed {
		r.closed = true
		_ = r.broker.Close() // a leader's broker leaves the store open, which is all that could fail
	}
}

// start reports whether the node came up, which a fault of the disk may prevent.
func (m *machine) start() bool {
	w, d, failed := m.home, m.disk, new(atomic.Bool)
	started := make(chan struct{})
	var node *cluster.Node
	options := cluster.Options{
		Name: m.name, Listed: w.listed, Dir: watchedDir{d, failed}, Store: brokerOptions().Store, Tick: w.tick, Dial: w.network.dialer(m.name),
		Lead: func(replica *store.Store) (stop func(), err error) {
			<-started
			r := &reign{life: life{disk: d, failed: failed}, machine: m, term: node.Status().Term}
			if r.broker, err = broker.Lead(replica, brokerOptions()); err != nil {
				return nil, err
			}
			r.image = d.PowerCut()
			r.deposed = func() bool { return r.stopped.Load() || replica.Err() != nil }
			w.reigns <- r
			return func() {
				r.stopped.Store(true)
				r.inUse.Lock()
				defer r.inUse.Unlock()
				r.close()
			}, nil
		},
	}
	options.Store.Logger = slog.New(&witness{w, m.name, slog.DiscardHandler})
	node, err := cluster.Start(options)
	if close(started); err != nil {
		if !failed.Load() {
			w.report(wrong("node %s does not start: %v", m.name, err))
		}
		return false
	}
	m.node.Store(node)
	w.network.attach(m.name, node.Serve)
	return true
}

// halt ends the node. Unless it is orderly, nothing that it does from now on is stored or heard.
func (m *machine) halt(orderly bool) {
	if !orderly {
		m.disk.Stop()
		defer m.home.isolate(m, true, true)()
	}
	if node := m.node.Swap(nil); node != nil {
		node.Close()
	}
	m.home.network.attach(m.name, nil)
	m.disk.Stop()
}

// witness reads a node's log, for what no fault here should lead to.
type witness struct {
	world *world
	node  string
	slog.Handler
}

func (h *witness) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h *witness) Handle(_ context.Context, record slog.Record) error {
	w, text := h.world, record.Message
	record.Attrs(func(a slog.Attr) bool {
		text += " " + a.String()
		return true
	})
	switch {
	case alarming.MatchString(text) && !w.rots, rebuilding.MatchString(text) && !w.losesIndex:
		w.report(wrong("node %s says: %s", h.node, text))
	case record.Message == "receiving a snapshot":
		w.tally.snapshots.Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure.Load() == nil {
		w.story = append(w.story[max(0, len(w.story)-storyLines):], h.node+": "+text)
	}
	return nil
}

// auditImage revives a copy of a node's disk, with that node's own index, and holds it to the models.
func (sim *simulation) auditImage(name string, image *disktest.Disk) error {
	image.SetCapacity(ampleBytes)
	options := brokerOptions()
	survivor, err := cluster.OpenSurvivor(image, options.Store)
	if err == nil {
		err = survivor.Revive(true)
	}
	if err != nil {
		return wrong("node %s cannot be revived: %v", name, err)
	}
	if sim.random.IntN(4) == 0 {
		if err := cluster.CheckSingle(image); err != nil {
			return wrong("node %s does not become a single broker: %v", name, err)
		}
		return (&simulation{actors: sim.actors, losesIndex: true}).audit(image)
	}
	verdict := make(chan error, 1)
	node, err := cluster.Start(cluster.Options{
		Name: name, Listed: map[string]string{name: name}, Dir: disk.Dir(image), Store: options.Store, Tick: time.Second,
		Lead: func(replica *store.Store) (func(), error) {
			b, err := broker.Lead(replica, options)
			switch {
			case err != nil:
				verdict <- wrong("the broker does not start: %v", err)
				return nil, err
			case replica.Recovery().Damaged:
				verdict <- wrong("nothing was damaged, but recovery reports %+v", replica.Recovery())
			default:
				verdict <- sim.auditBroker(b)
			}
			return func() { _ = b.Close() }, nil
		},
	})
	if err != nil {
		return wrong("the revived node %s does not start: %v", name, err)
	}
	defer node.Close()
	defer image.Stop() // which spares Close its work
	select {
	case err = <-verdict:
	case <-time.After(clusterPatience):
		err = errors.Join(errWrong, fmt.Errorf("the revived node %s does not lead: %s", name, node.Status().Problem))
	}
	return err
}
