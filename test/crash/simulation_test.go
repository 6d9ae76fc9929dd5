package crash

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	segmentBytes   = 8 << 10
	ampleBytes     = 1 << 30
	crashesPerSeed = 8
	stepsPerLife   = 200
	everything     = 1 << 15
)

// An actor works on queues of its own, and knows what a crash may leave of them.
type actor interface {
	// audit compares the model with a copy of a recovered broker, which it may empty, and adopts what it finds.
	audit(*client) error
	attach(*life, *client) error
	step() error
	// detach is called when the broker has been closed.
	detach(stoppedInOrder bool)
}

// simulation is one data directory through its crashes.
type simulation struct {
	random     *rand.Rand
	actors     []actor
	concurrent bool
	losesIndex bool
	tally      *tally
}

// tally shows that the simulations reach what they are meant to.
type tally struct {
	powerCuts, kills, diskErrors, orderlyStops, failedStarts, checkpoints, compactedBytes, confirms atomic.Int64
}

// life is one run of the broker.
type life struct {
	disk    *disktest.Disk
	failed  *atomic.Bool
	deposed func() bool // nil unless it leads a cluster
	broker  *broker.Broker
	clients []*client // of the actors that have been attached
}

func (l *life) over() bool { return l.disk.Stopped() || l.deposed != nil && l.deposed() }

func (l *life) troubled() bool { return l.failed.Load() || l.over() }

// blame returns err unless the disk's failure accounts for it.
func (l *life) blame(err error) error {
	if l.troubled() && !errors.Is(err, errWrong) {
		return nil
	}
	return err
}

func newSimulation(seed uint64, tally *tally) *simulation {
	source := func(n int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(n))) }
	sim := &simulation{random: source(1), concurrent: seed%2 == 0, losesIndex: seed%7 == 0, tally: tally}
	sim.actors = append(sim.actors, newWorkflow(source(2)))
	for i, r := range routes {
		if sim.random.IntN(3) == 0 {
			sim.actors = append(sim.actors, &feed{route: r, random: source(3 + i), offsets: map[int]int{}})
		}
	}
	return sim
}

func simulate(seed uint64, d *disktest.Disk, tally *tally) (err error) {
	sim := newSimulation(seed, tally)
	if seed%3 == 0 {
		d = sim.killFirstStart(d)
	}
	for i := range crashesPerSeed {
		if d, err = sim.live(d); err != nil {
			return fmt.Errorf("life %d: %w", i, err)
		}
	}
	return sim.audit(d)
}

// killFirstStart leaves a first segment that is only partly made, which chance alone seldom does.
func (sim *simulation) killFirstStart(d *disktest.Disk) *disktest.Disk {
	d.StopAt(disktest.Sync, 1+sim.random.IntN(3))
	if b, err := sim.open(d); err == nil {
		_ = b.Close() // the disk has stopped
	}
	return d.Kill()
}

func brokerOptions() broker.Options {
	return broker.Options{
		Store: store.Options{Logger: slog.New(slog.DiscardHandler), SegmentBytes: segmentBytes, MaxEntries: 1 << 14, Manual: true},
		Seed: func(c *broker.Change) error {
			_, err := c.PutVHost(vhost, func(*broker.VHostMetadata) {})
			return err
		},
	}
}

func (sim *simulation) open(dir disk.Dir) (*broker.Broker, error) {
	b, err := broker.Open(dir, brokerOptions())
	if err != nil {
		return nil, err
	}
	if r := b.Store().Recovery(); r.Damaged || r.Rebuilt && !sim.losesIndex {
		return nil, errors.Join(wrong("nothing was damaged, but recovery reports %+v", r), b.Close())
	}
	return b, nil
}

func (sim *simulation) audit(image *disktest.Disk) error {
	image.SetCapacity(ampleBytes)
	b, err := sim.open(image)
	if err != nil {
		return wrong("the broker does not start: %v", err)
	}
	defer b.Close()
	defer image.Stop() // which spares Close its work
	return sim.auditBroker(b)
}

func (sim *simulation) auditBroker(b *broker.Broker) error {
	c, err := connect(b)
	for i := 0; i < len(sim.actors) && err == nil; i++ {
		err = sim.actors[i].audit(c)
	}
	if err != nil && !errors.Is(err, errWrong) {
		return wrong("the recovered broker fails: %v", err)
	}
	return err
}

// arm plans a life's fault, and returns the directory to run on.
func (sim *simulation) arm(l *life) disk.Dir {
	kinds, at := disktest.AnyOp, 1+sim.random.IntN([...]int{16, 150, 500}[sim.random.IntN(3)])
	if sim.random.IntN(2) == 0 {
		kinds, at = disktest.Sync, 1+at/4
	}
	l.disk.SetCapacity(ampleBytes)
	switch sim.random.IntN(6) {
	case 0:
		l.disk.SetCapacity(l.disk.UsedBytes() + sim.random.Int64N(3*segmentBytes))
	case 1:
		l.disk.FailAt(kinds, at)
	default:
		l.disk.StopAt(kinds, at)
		return l.disk
	}
	return watchedDir{l.disk, l.failed}
}

// live runs the broker until it crashes, and returns the disk that the next one finds.
func (sim *simulation) live(d *disktest.Disk) (next *disktest.Disk, err error) {
	if sim.losesIndex && sim.random.IntN(3) == 0 {
		if err := disk.RemoveIfPresent(d, "index"); err != nil {
			return nil, err
		}
	}
	l := &life{disk: d, failed: new(atomic.Bool)}
	if l.broker, err = sim.open(sim.arm(l)); err != nil {
		sim.tally.failedStarts.Add(1)
	} else {
		// What a started broker has recovered must be on disk, so the audit reads it from a power cut.
		if err = sim.audit(d.PowerCut()); err == nil {
			err = sim.work(l)
		}
		err = errors.Join(err, sim.end(l))
	}
	if err = l.blame(err); err != nil {
		return nil, err
	}
	if l.failed.Load() {
		sim.tally.diskErrors.Add(1)
	}
	if sim.random.IntN(3) == 0 {
		sim.tally.kills.Add(1)
		return d.Kill(), nil
	}
	sim.tally.powerCuts.Add(1)
	return d.PowerCut(), nil
}

func (sim *simulation) work(l *life) error {
	for _, a := range sim.actors {
		c, err := connect(l.broker)
		if err != nil {
			return err
		}
		l.clients = append(l.clients, c)
		if err := a.attach(l, c); err != nil {
			return err
		}
	}
	if !sim.concurrent {
		return l.repeat(stepsPerLife, func() error {
			if sim.random.IntN(15) == 0 {
				return sim.maintain(l)
			}
			// The workflow, which is first, takes most of the steps.
			return sim.actors[sim.random.IntN(2)*sim.random.IntN(len(sim.actors))].step()
		})
	}
	var workers sync.WaitGroup
	errs := make([]error, len(sim.actors))
	for i, a := range sim.actors {
		workers.Go(func() { errs[i] = l.repeat(stepsPerLife/[...]int{2, 5}[min(i, 1)], a.step) })
	}
	err := l.repeat(stepsPerLife/15, func() error { return sim.maintain(l) })
	workers.Wait()
	return errors.Join(append(errs, err)...)
}

// repeat goes on past the disk's errors, but not past the machine's end.
func (l *life) repeat(steps int, step func() error) (err error) {
	for ; steps > 0 && err == nil && !l.over(); steps-- {
		err = l.blame(step())
	}
	return err
}

func (sim *simulation) maintain(l *life) error {
	if sim.random.IntN(3) == 0 {
		return l.broker.Store().Checkpoint()
	}
	return l.broker.Store().Reclaim()
}

// end leaves the clients open: closing one would requeue its messages, which a crash does not do.
func (sim *simulation) end(l *life) error {
	if l.deposed == nil && sim.random.IntN(3) > 0 {
		l.disk.Stop()
	}
	for _, c := range l.clients {
		c.poll() // even a confirm that comes now must hold
	}
	stats := l.broker.Store().Stats()
	sim.tally.checkpoints.Add(stats.Checkpoints)
	sim.tally.compactedBytes.Add(stats.CompactedBytes)
	sim.tally.confirms.Add(int64(l.broker.Totals()[broker.Confirmed]))
	err := l.broker.Close()
	inOrder := !l.troubled()
	if inOrder {
		sim.tally.orderlyStops.Add(1)
	}
	for _, a := range sim.actors[:len(l.clients)] {
		a.detach(inOrder)
	}
	return err
}
