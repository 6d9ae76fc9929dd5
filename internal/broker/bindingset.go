package broker

import (
	"hash/maphash"
	"slices"
)

// bindingKey tells the bindings of one source apart.
type bindingKey struct {
	destination *endpoint
	routingKey  string
	arguments   string // a table, sorted
}

// bindingSet holds the bindings of one source. A map by bindingKey takes three times the memory,
// which the collector must scan, and reads every key again as it grows.
type bindingSet struct {
	byHash map[uint64]*Binding // the first of a chain
	count  int
}

var bindingSeed = maphash.MakeSeed()

func (k bindingKey) hash() uint64 { return maphash.Comparable(bindingSeed, k) }

// find returns the member that has b's key, or nil.
func (s *bindingSet) find(b *Binding) *Binding {
	member := s.byHash[b.keyHash]
	for member != nil && member.bindingKey != b.bindingKey {
		member = member.sameHash
	}
	return member
}

func (s *bindingSet) add(b *Binding) {
	if s.byHash == nil {
		s.byHash = make(map[uint64]*Binding)
	}
	b.sameHash, s.byHash[b.keyHash] = s.byHash[b.keyHash], b
	s.count++
}

// remove takes out a member.
func (s *bindingSet) remove(b *Binding) {
	first := s.byHash[b.keyHash]
	link := &first
	for *link != b {
		link = &(*link).sameHash
	}
	if *link = b.sameHash; first == nil {
		delete(s.byHash, b.keyHash)
	} else {
		s.byHash[b.keyHash] = first
	}
	s.count--
}

func (s *bindingSet) appendTo(list []*Binding) []*Binding {
	list = slices.Grow(list, s.count)
	for _, b := range s.byHash {
		for ; b != nil; b = b.sameHash {
			list = append(list, b)
		}
	}
	return list
}
