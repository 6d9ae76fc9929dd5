package relay

import (
	"context"
	"sync"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
)

// Task is a shovel or a federation link, made from a definition of type D.
type Task[D any] interface {
	// Run works until ctx ends, or less long. lifetime ends when the broker is stopping.
	Run(ctx, lifetime context.Context)
	// Follows reports whether the task may stay as it is under a definition. Any goroutine may call it.
	Follows(D) bool
}

// Kind tells a Supervisor about its tasks, which have keys of type K.
type Kind[K comparable, D any, T Task[D]] struct {
	// Wanted returns the definitions that are in force.
	Wanted func() map[K]D
	New    func(K, D) T
	// CleanUp removes what is left of a task that is no longer wanted.
	CleanUp func(context.Context, K)
	// Saved is the tasks that may have left something before the broker started.
	Saved []K
}

// Supervisor keeps a task running for each definition. It follows the broker's parameters on a goroutine of its own.
type Supervisor[K comparable, D any, T Task[D]] struct {
	kind    Kind[K, D, T]
	changed amqpclient.Signal
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	slots map[K]*slot[D, T]
}

// slot is one goroutine: a task's, or the one that cleans up after it.
type slot[D, T any] struct {
	cleansUp   bool
	definition D
	task       T
	stop       context.CancelFunc
	stopped    chan struct{}
}

// Supervise runs tasks until Close.
func Supervise[K comparable, D any, T Task[D]](b *broker.Broker, kind Kind[K, D, T]) *Supervisor[K, D, T] {
	s := &Supervisor[K, D, T]{kind: kind, changed: amqpclient.NewSignal(), slots: make(map[K]*slot[D, T])}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	unwatch := b.WatchParameters(s.changed)
	s.reconcile(kind.Saved...)
	s.running.Go(func() {
		defer unwatch()
		for {
			select {
			case <-s.changed:
				s.reconcile()
			case <-s.ctx.Done():
				return
			}
		}
	})
	return s
}

// Close stops every task, after a moment for confirms that are on their way. It comes before the broker's Shutdown.
func (s *Supervisor[K, D, T]) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}

// Tasks returns the tasks, in no order.
func (s *Supervisor[K, D, T]) Tasks() (tasks []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.slots {
		if !each.cleansUp {
			tasks = append(tasks, each.task)
		}
	}
	return tasks
}

// RestartTask starts a task afresh, and reports whether there is one.
func (s *Supervisor[K, D, T]) RestartTask(key K) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.slots[key]
	if old == nil || old.cleansUp || s.ctx.Err() != nil {
		return false
	}
	s.launch(key, old.definition)
	return true
}

// reconcile brings the tasks into line with the definitions. It cleans up after those in saved that have none.
func (s *Supervisor[K, D, T]) reconcile(saved ...K) {
	wanted := s.kind.Wanted()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	for key, definition := range wanted {
		if old := s.slots[key]; old == nil || old.cleansUp || !old.task.Follows(definition) {
			s.launch(key, definition)
		}
	}
	for key, old := range s.slots {
		if _, stays := wanted[key]; !stays && !old.cleansUp {
			s.cleanUp(key)
		}
	}
	for _, key := range saved {
		if _, stays := wanted[key]; !stays {
			s.cleanUp(key)
		}
	}
}

func (s *Supervisor[K, D, T]) launch(key K, definition D) {
	task := s.kind.New(key, definition)
	s.replace(key, &slot[D, T]{definition: definition, task: task}, func(ctx context.Context) {
		task.Run(ctx, s.ctx)
		if !task.Follows(definition) { // it has finished, and the same definition may have been set again already
			s.changed.Wake()
		}
	})
}

func (s *Supervisor[K, D, T]) cleanUp(key K) {
	cleaner := &slot[D, T]{cleansUp: true}
	s.replace(key, cleaner, func(context.Context) {
		s.kind.CleanUp(s.ctx, key) // a new task of the same key waits for this, and does not cut it short
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.slots[key] == cleaner {
			delete(s.slots, key)
		}
	})
}

// replace starts work once the slot's old task has given back its messages, which keeps their order.
func (s *Supervisor[K, D, T]) replace(key K, fresh *slot[D, T], work func(context.Context)) {
	ctx, stop := context.WithCancel(s.ctx)
	fresh.stop, fresh.stopped = stop, make(chan struct{})
	old := s.slots[key]
	s.slots[key] = fresh
	s.running.Go(func() {
		defer close(fresh.stopped)
		defer stop()
		if old != nil {
			old.stop()
			<-old.stopped
		}
		work(ctx)
	})
}
