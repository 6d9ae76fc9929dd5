package router

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
)

// Hash gives each key to one of its targets, in proportion to their weights. The choice depends
// only on the targets' names and weights, so it is the same after a restart, and adding or
// removing a target moves no key between the others. It is rendezvous hashing.
type Hash[T comparable] struct {
	members []hashMember[T] // by weight, then seed
}

type hashMember[T comparable] struct {
	weight float64
	seed   uint64
	target T
}

// Bind adds a target under a name that stays the same from run to run. weight is positive.
func (h *Hash[T]) Bind(name string, weight int64, target T) {
	member := hashMember[T]{float64(weight), stableHash([]byte(name)), target}
	i, _ := slices.BinarySearchFunc(h.members, member, func(a, b hashMember[T]) int {
		return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.seed, b.seed))
	})
	h.members = slices.Insert(h.members, i, member)
}

// Unbind removes a target.
func (h *Hash[T]) Unbind(target T) {
	h.members = slices.DeleteFunc(h.members, func(m hashMember[T]) bool { return m.target == target })
}

// Route appends the target for key, if there is any.
func (h *Hash[T]) Route(dst []T, key []byte) []T {
	hashed, winner, best := stableHash(key), -1, 0.0
	// Among equal weights the highest draw wins, so the logarithm is taken once for each weight.
	leader, highest := 0, uint64(0)
	for i, m := range h.members {
		if draw := mix(hashed ^ m.seed); draw >= highest {
			leader, highest = i, draw
		}
		if i+1 < len(h.members) && h.members[i+1].weight == m.weight {
			continue
		}
		if score := m.weight / -math.Log((float64(highest>>12)+0.5)/(1<<52)); score > best {
			winner, best = leader, score
		}
		highest = 0
	}
	if winner < 0 {
		return dst
	}
	return append(dst, h.members[winner].target)
}

// stableHash is FNV-1a, mixed. It must never change: users' keys would move between queues.
func stableHash(data []byte) uint64 {
	h := fnv.New64a()
	h.Write(data)
	return mix(h.Sum64())
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
