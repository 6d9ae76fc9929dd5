package broker

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/leveretmq/leveret/internal/store"
)

// dedupKey is a digest, so that a key of any length takes the same room.
type dedupKey [16]byte

type sighting struct {
	key dedupKey
	ref store.Ref
	at  int64
}

// sightings is a first-in, first-out list that can be searched by key. A map took two more cache
// misses for each message: here the oldest leaves without a look at the table, which is rebuilt
// when the list is full.
type sightings struct {
	list  []sighting
	first int      // those before it have left
	slots []uint32 // open addressing: 0, or some bits of the key above 1 + an index of list
	salt  uint64   // so that no publisher can choose keys that crowd together
}

const slotIndexBits = 25 // enough for one and a half times maxCacheSize

func (s *sightings) count() int       { return len(s.list) - s.first }
func (s *sightings) oldest() sighting { return s.list[s.first] }
func (s *sightings) removeOldest()    { s.first++ }

// home returns where the search for a key starts, and the bits that its slot has above the index.
func (s *sightings) home(key *dedupKey) (slot int, tag uint32) {
	hash := binary.LittleEndian.Uint64(key[:]) * s.salt
	return int(hash >> bits.LeadingZeros64(uint64(len(s.slots)-1))), uint32(key[8]) << slotIndexBits
}

func (s *sightings) after(slot int) int { return (slot + 1) & (len(s.slots) - 1) }

// find returns when a key was last seen, and how many keys have been added since.
func (s *sightings) find(key *dedupKey) (at int64, newer int, found bool) {
	if s.count() == 0 {
		return 0, 0, false
	}
	for slot, tag := s.home(key); s.slots[slot] != 0; slot = s.after(slot) {
		if i := int(s.slots[slot]^tag) - 1; i >= s.first && i < len(s.list) && s.list[i].key == *key {
			at, newer, found = s.list[i].at, len(s.list)-1-i, true
		}
	}
	return at, newer, found
}

func (s *sightings) add(seen sighting) {
	if len(s.list) == cap(s.list) {
		s.rebuild()
	}
	s.list = append(s.list, seen)
	s.index(len(s.list) - 1)
}

func (s *sightings) index(i int) {
	slot, tag := s.home(&s.list[i].key)
	for s.slots[slot] != 0 {
		slot = s.after(slot)
	}
	s.slots[slot] = tag | uint32(i+1)
}

// removeNewest undoes an add.
func (s *sightings) removeNewest() {
	last := len(s.list) - 1
	slot, tag := s.home(&s.list[last].key)
	for s.slots[slot] != tag|uint32(last+1) {
		slot = s.after(slot)
	}
	s.slots[slot], s.list = 0, s.list[:last]
}

func (s *sightings) rebuild() {
	const spare = 8
	kept := s.list[s.first:]
	if room := len(kept) + len(kept)/2 + spare; room > cap(s.list)+cap(s.list)/8 || room < cap(s.list)/2 || s.first == 0 {
		s.list, s.slots, s.salt = make([]sighting, room), make([]uint32, 1<<bits.Len(uint(2*room))), rand.Uint64()|1
	} else {
		clear(s.slots)
	}
	s.list, s.first = s.list[:copy(s.list, kept)], 0
	for i := range s.list {
		s.index(i)
	}
}
