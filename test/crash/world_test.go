package crash

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/cluster"
)

const (
	storyLines      = 80
	reignsPerSeed   = 8
	clusterPatience = 2 * time.Minute
)

var (
	alarming   = regexp.MustCompile(`damaged data|is damaged|log is missing|not in the log|lacks entries|does not fit|after entry|malformed|after a panic`)
	rebuilding = regexp.MustCompile(`rebuilding it`)
)

// world is three nodes, the faults that they meet, and the actors that use whichever leads.
type world struct {
	*simulation
	tally    *clusterTally
	machines []*machine
	listed   map[string]string
	network  *network
	reigns   chan *reign
	failure  atomic.Pointer[error]
	tick     time.Duration
	rots     bool // damage is to be expected

	mu     sync.Mutex // guards chance and story
	story  []string   // the nodes' last lines, up to a failure
	chance *rand.Rand
	faults sync.WaitGroup
}

type clusterTally struct {
	tally
	reigns, wipes, partitions, oneWayPartitions, handovers, blackouts, snapshots, drops, delays, resets atomic.Int64
}

func (w *world) report(err error) { w.failure.CompareAndSwap(nil, &err) }

func (w *world) roll(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.chance.IntN(n)
}

func (w *world) pause(maxTicks int) { time.Sleep(time.Duration(w.roll(maxTicks)) * tick) }

func newWorld(seed uint64, tally *clusterTally) *world {
	w := &world{
		simulation: newSimulation(seed, &tally.tally), tally: tally, listed: map[string]string{}, reigns: make(chan *reign, 1<<12),
		tick: tick, chance: rand.New(rand.NewPCG(seed, 100)),
	}
	w.network = &network{
		tally: tally, random: rand.New(rand.NewPCG(seed, 101)), percent: [...]int{0, 2, 5, 15}[w.roll(4)],
		cuts: map[[2]string]int{}, handlers: map[string]func(net.Conn){},
	}
	for i := range uint64(3) {
		name := fmt.Sprint("n", i)
		w.machines, w.listed[name] = append(w.machines, &machine{name: name, home: w, disk: disktest.New(3*seed + i)}), name
	}
	return w
}

func simulateCluster(seed uint64, tally *clusterTally) error {
	w := newWorld(seed, tally)
	if m := w.machines[w.roll(3)]; seed%3 == 0 { // it begins as a single broker
		var err error
		if m.disk, err = w.live(m.disk); err != nil {
			return fmt.Errorf("as a single broker: %w", err)
		}
		m.disk.SetCapacity(ampleBytes)
	}
	for _, m := range w.machines {
		m.start()
	}
	done := make(chan struct{})
	w.faults.Go(func() { w.harass(done) })
	if err := w.rule(); err != nil {
		w.report(err)
	}
	close(done)
	w.faults.Wait()
	for _, m := range w.machines {
		m.halt(false)
	}
	if failure := w.failure.Load(); failure != nil {
		return fmt.Errorf("%w\n%s", *failure, strings.Join(w.story, "\n"))
	}
	return nil
}

// rule audits each leader, and has the actors work on it until a fault ends it.
func (w *world) rule() error {
	var term uint64
	for i := 0; i <= reignsPerSeed && w.failure.Load() == nil; {
		var r *reign
		select {
		case r = <-w.reigns:
		case <-time.After(clusterPatience):
			return wrong("no leader came after %d:\n%s", i, w.describe())
		}
		if r.inUse.Lock(); r.closed || r.term <= term {
			r.inUse.Unlock()
			continue
		}
		term, i = r.term, i+1
		w.tally.reigns.Add(1)
		if err := w.use(r); err != nil {
			return fmt.Errorf("leader %d, node %s in term %d: %w", i, r.machine.name, term, err)
		}
	}
	return nil
}

func (w *world) use(r *reign) error {
	defer r.inUse.Unlock()
	if err := w.auditImage(r.machine.name, r.image); err != nil {
		return err
	}
	early := w.roll(3) > 0
	if early {
		w.faults.Go(func() {
			w.pause(40)
			w.topple(r)
		})
	}
	err := w.work(&r.life)
	if !early {
		w.faults.Go(func() { w.topple(r) })
	}
	for !r.over() {
		time.Sleep(tick)
	}
	r.closed = true
	return r.blame(cmp.Or(err, w.end(&r.life)))
}

// topple strikes a leader until it is one no more.
func (w *world) topple(r *reign) {
	for !r.over() {
		w.strike(r.machine)
		time.Sleep(tick)
	}
}

// harass strikes nodes at random, and restarts those whose disks have stopped.
func (w *world) harass(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(time.Duration(w.roll(120)) * tick):
			m := w.machines[w.roll(3)]
			w.faults.Go(func() { w.strike(m) })
		}
	}
}

// strike returns when its fault is over.
func (w *world) strike(m *machine) {
	switch n := w.roll(20); {
	case n < 4:
		w.tally.partitions.Add(1)
		defer w.isolate(m, true, true)()
		w.pause(60)
	case n < 7:
		w.tally.oneWayPartitions.Add(1)
		defer w.isolate(m, n == 4, n != 4)()
		w.pause(60)
	case n < 8:
		w.tally.oneWayPartitions.Add(1)
		defer w.network.cut(m.name, w.machines[w.roll(3)].name)()
		w.pause(200)
	case n < 10:
		if node := m.node.Load(); node != nil {
			if _, err := node.HandOver(""); err == nil {
				w.tally.handovers.Add(1)
			}
		}
	case n < 11:
		w.blackout()
	default:
		if m.mu.TryLock() {
			defer m.mu.Unlock()
			w.crash(m)
		}
	}
}

func (w *world) isolate(m *machine, outgoing, incoming bool) (heal func()) {
	var heals []func()
	for _, other := range w.machines {
		if outgoing {
			heals = append(heals, w.network.cut(m.name, other.name))
		}
		if incoming {
			heals = append(heals, w.network.cut(other.name, m.name))
		}
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

// armDisk plans a fault of the disk for one of its next operations.
func (w *world) armDisk(d *disktest.Disk) {
	kinds, at := disktest.AnyOp, 1+w.roll(60)
	if w.roll(2) == 0 {
		kinds, at = disktest.Sync, 1+at/4
	}
	switch w.roll(4) {
	case 0:
		d.SetCapacity(d.UsedBytes() + int64(w.roll(3*segmentBytes)))
		w.tally.diskErrors.Add(1)
	case 1:
		d.FailAt(kinds, at)
		w.tally.diskErrors.Add(1)
	default:
		d.StopAt(kinds, at)
	}
}

// crash is for whoever holds the machine's lock.
func (w *world) crash(m *machine) {
	for again := true; again; {
		orderly := w.roll(6) == 0
		if !orderly && w.roll(2) == 0 {
			w.armDisk(m.disk)
			w.pause(30)
		}
		m.halt(orderly)
		switch {
		case orderly:
			w.tally.orderlyStops.Add(1)
			m.disk = m.disk.Kill()
		case w.roll(3) == 0 && w.mayWipe(m):
			w.tally.wipes.Add(1)
			m.disk = disktest.New(uint64(w.roll(1 << 30)))
		case w.roll(3) == 0:
			w.tally.kills.Add(1)
			m.disk = m.disk.Kill()
		default:
			w.tally.powerCuts.Add(1)
			m.disk = m.disk.PowerCut()
		}
		w.pause(40)
		if again = w.roll(4) == 0; again { // while it starts, or catches up
			w.armDisk(w.prepare(m))
			if m.start() {
				w.pause(30)
			}
		}
	}
	w.prepare(m)
	m.start()
}

func (w *world) prepare(m *machine) *disktest.Disk {
	m.disk.SetCapacity(ampleBytes)
	if w.losesIndex && w.roll(3) == 0 {
		_ = disk.RemoveIfPresent(m.disk, "index") // the disk has no fault yet
	}
	return m.disk
}

// mayWipe reports whether the other two nodes have their data and their votes, and no wipe is under way.
func (w *world) mayWipe(m *machine) bool {
	for _, other := range w.machines {
		if other == m {
			continue
		}
		if !other.mu.TryLock() {
			return false
		}
		defer other.mu.Unlock()
		node := other.node.Load()
		if node == nil || node.Status().Cluster == "" || slices.ContainsFunc(node.Status().Nodes, func(n cluster.NodeStatus) bool { return !n.Votes || n.Problem != "" }) {
			return false
		}
	}
	return true
}

// blackout cuts the power of all three at once.
func (w *world) blackout() {
	for _, m := range w.machines {
		m.mu.Lock()
		defer m.mu.Unlock()
	}
	w.tally.blackouts.Add(1)
	for _, m := range w.machines {
		m.disk.Stop()
	}
	for _, m := range w.machines {
		m.halt(false)
		m.disk = m.disk.PowerCut()
	}
	for _, m := range w.machines {
		w.prepare(m)
		m.start()
	}
}

func (w *world) describe() (text string) {
	for _, m := range w.machines {
		if node := m.node.Load(); node != nil {
			text += fmt.Sprintf("%+v\n", node.Status())
		}
	}
	return text
}
