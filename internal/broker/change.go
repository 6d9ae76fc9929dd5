package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/store"
)

// Change is an all-or-nothing change to the definitions. It is made in memory under the topology
// lock, written as one batch, and undone if any step or the write fails. It is valid only during
// the call that it is passed to.
type Change struct {
	broker *Broker
	batch  *batch

	records [][]byte
	owners  []*store.Ref // where each record's ref goes once it is written
	saved   map[*store.Ref]int
	removed []store.Ref
	// durable is set when the answer is about something stored, whether or not this change stored it.
	durable bool

	reconfigured []*VHost // those whose parameters have changed

	undo  []func()
	after []func() // what cannot be undone, such as dropping messages, waits for the write
}

// Administer makes a change with no user's permissions in the way, and waits until it is on disk.
func (b *Broker) Administer(edit func(*Change) error) error {
	var barrier store.Position
	var err error
	b.work(func(w *batch) {
		err = w.change(edit)
		barrier = w.barrier
	})
	if err == nil {
		if err = b.store.Await(barrier); err != nil {
			return storeError(err)
		}
	}
	return err
}

func (b *batch) change(edit func(*Change) error) error {
	b.flush()
	defer b.flush()
	b.broker.topology.Lock()
	defer b.broker.topology.Unlock()

	c := &b.broker.change
	c.broker, c.batch = b.broker, b
	defer c.reset()
	err := edit(c)
	if err == nil {
		err = c.write()
	}
	if err != nil {
		for _, undo := range slices.Backward(c.undo) {
			undo()
		}
		return err
	}
	for _, finish := range c.after {
		finish()
	}
	if c.durable {
		b.barrier = max(b.barrier, b.broker.definedAt)
	}
	return nil
}

// reset keeps the buffers of a small change. Beside a million bindings, garbage is what costs most.
func (c *Change) reset() {
	const maxKept = 64
	if max(cap(c.records), cap(c.removed), cap(c.undo), cap(c.after)) > maxKept {
		*c = Change{}
		return
	}
	clear(c.saved)
	*c = Change{saved: c.saved, records: emptied(c.records), owners: emptied(c.owners), removed: c.removed[:0], undo: emptied(c.undo), after: emptied(c.after)}
}

func emptied[T any](list []T) []T { return slices.Delete(list, 0, len(list)) }

func (c *Change) write() error {
	if len(c.records) == 0 && len(c.removed) == 0 {
		return nil
	}
	slices.Sort(c.removed) // neighbours are logged as one range
	refs, end, err := c.batch.writer.Define(c.records, c.removed)
	if err != nil {
		return storeError(err)
	}
	for i, ref := range refs {
		*c.owners[i] = ref
	}
	c.broker.definedAt = max(c.broker.definedAt, end)
	return nil
}

// save stores a definition in place of the one that ref names, if any.
func (c *Change) save(ref *store.Ref, record []byte) {
	if i, again := c.saved[ref]; again {
		c.records[i] = record
		return
	}
	c.forget(ref)
	if c.saved == nil {
		c.saved = make(map[*store.Ref]int)
	}
	c.saved[ref] = len(c.records)
	c.records, c.owners, c.durable = append(c.records, record), append(c.owners, ref), true
}

// forget removes the stored definition that ref names, if any.
func (c *Change) forget(ref *store.Ref) {
	if i, unwritten := c.saved[ref]; unwritten {
		last := len(c.records) - 1
		c.records[i], c.owners[i] = c.records[last], c.owners[last]
		c.saved[c.owners[i]] = i
		c.records, c.owners = c.records[:last], c.owners[:last]
		delete(c.saved, ref)
	} else if *ref != 0 {
		c.removed, c.durable = append(c.removed, *ref), true
	}
}

// put sets a map's entry as part of a change.
func put[K comparable, V any](c *Change, m map[K]V, key K, value V) {
	remove(c, m, key)
	m[key] = value
	c.undo = append(c.undo, func() { delete(m, key) })
}

// remove deletes a map's entry as part of a change.
func remove[K comparable, V any](c *Change, m map[K]V, key K) {
	if old, ok := m[key]; ok {
		delete(m, key)
		c.undo = append(c.undo, func() { m[key] = old })
	}
}

// set assigns to a variable as part of a change.
func set[V any](c *Change, variable *V, value V) {
	old := *variable
	*variable = value
	c.undo = append(c.undo, func() { *variable = old })
}
