package disktest

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Kill returns what the next process would find after kill -9, now or at the moment of Stop. The
// page cache is kept but is still unsynced, so a later PowerCut of the image can lose it.
// Pages that a failed sync left behind may have been evicted.
func (d *Disk) Kill() *Disk { return d.image((*Disk).killed) }

// PowerCut returns what the disk would hold if the power went, now or at the moment of Stop.
// Each unsynced sector has any of the contents it has had since its sync, each file any of the
// names it has had since the directory's, and an unsynced size is kept or lost.
func (d *Disk) PowerCut() *Disk { return d.image((*Disk).cut) }

func (d *Disk) image(of func(*Disk) *Disk) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.frozen != nil {
		return of(d.frozen)
	}
	return of(d)
}

// successor returns an empty image. It has the capacity and the skipped syncs, and no other fault.
func (d *Disk) successor() *Disk {
	next := New(d.random.Uint64())
	next.capacityBytes, next.sites = d.capacityBytes, d.sites
	return next
}

func (d *Disk) killed() *Disk {
	next := d.successor()
	twins := map[*inode]*inode{}
	twin := func(n *inode) *inode {
		if twins[n] == nil {
			twins[n] = n.killed(next.random)
		}
		return twins[n]
	}
	for _, name := range slices.Sorted(maps.Keys(d.stable)) {
		next.stable[name] = twin(d.stable[name])
	}
	next.names = maps.Clone(next.stable)
	for _, r := range d.renames {
		next.rename(rename{twin(r.file), r.from, r.to})
	}
	return next
}

func (n *inode) killed(random *rand.Rand) *inode {
	n.collectStores()
	twin := &inode{
		size: n.size, stable: slices.Clone(n.stable), stableSize: n.stableSize, writes: slices.Clone(n.writes),
		backed: slices.Clone(n.backed), backedSectors: n.backedSectors,
	}
	// Storing the same bytes again would dirty a real page but go unseen here, so mapped ones always go.
	if twin.forgotten = n.forgotten && n.seen == nil && random.IntN(2) == 0; twin.forgotten {
		twin.cache = n.contents()
		return twin
	}
	twin.cache = extended(slices.Clone(n.stable), n.size)
	for _, w := range n.writes {
		twin.cache = w.onto(twin.cache)
	}
	return twin
}

// fate returns a source of keep-or-lose decisions. Extremes find other bugs than even odds do.
func fate(random *rand.Rand) (keep func() bool) {
	odds := [...]float64{0, 0.2, 0.5, 0.8, 0.95, 1}[random.IntN(6)]
	return func() bool { return random.Float64() < odds }
}

func (d *Disk) cut() *Disk {
	next := d.successor()
	names, stuck, keep := maps.Clone(d.stable), map[*inode]bool{}, fate(next.random)
	for _, r := range d.renames {
		// A rename is atomic, so a file never has two names: once one is lost, so are its later ones.
		if stuck[r.file] = stuck[r.file] || !keep(); !stuck[r.file] {
			r.apply(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		next.names[name] = names[name].cut(next.random)
	}
	next.stable = maps.Clone(next.names)
	return next
}

func (n *inode) cut(random *rand.Rand) *inode {
	n.collectStores()
	size, keep, whole := n.stableSize, fate(random), random.IntN(2) == 0
	if random.IntN(2) == 0 {
		size = n.size
	}
	data := extended(slices.Clone(n.stable), n.size)
	for _, w := range n.writes {
		step := sectorBytes
		if whole {
			step = len(w.data)
		}
		for at := 0; at < len(w.data); at += step {
			if keep() {
				copy(data[w.offset+at:], w.data[at:at+step])
			}
		}
	}
	data = data[:sectors(size)*sectorBytes]
	clear(data[size:])
	twin := &inode{cache: slices.Clone(data), size: size, stable: data, stableSize: size}
	for i := range sectors(size) {
		// A hole that was punched but not synced may have its data back.
		hole := n.missingSectors(i*sectorBytes, i*sectorBytes+1) > 0 && [sectorBytes]byte(data[i*sectorBytes:]) == [sectorBytes]byte{}
		twin.setBacked(i, i+1, !hole)
	}
	return twin
}
