package router

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	// A state of up to smallStateNodes nodes is cheap to advance in the trie.
	smallStateNodes = 8
	// A node with more than wideNodeLiterals children tells ids apart.
	wideNodeLiterals = 32

	// What is charged to the memory bound, with the slack of the tables.
	stateBytes      = 176
	memberBytes     = 8
	transitionBytes = 96

	maxPackedBytes = 7
	initialSlots   = 8
	hashMultiplier = 0x9e3779b97f4a7c15
)

// automaton is the part of a trie's deterministic automaton that traffic has
// asked for. It only grows, by one learner at a time, and holds for as long as
// no pattern gains its first or second target or loses its last.
type automaton[T comparable] struct {
	start *state[T]
	table atomic.Pointer[transitionTable[T]]
	full  atomic.Bool

	// Owned by the learner.
	states      map[uint64]*state[T] // by the hash of their nodes
	transitions int
	spareBytes  int
}

// state is a frozen frontier. Once it is published, nothing in it changes but the field other.
type state[T comparable] struct {
	other     atomic.Pointer[state[T]] // where a word leads if no node has an edge for it
	hash      uint64
	filter    uint32 // the union of its nodes' filters
	hasSole   bool   // the accepting nodes have just one target between them
	specific  bool   // small, and reached through a wide node
	sole      T      // a copy of that target, which saves two cache misses
	accepting []*node[T]
	nodes     []*node[T] // the loops, then the passing nodes
	loops     int
}

// transitionTable is open-addressed, a power of two long and at most half full.
type transitionTable[T comparable] []transition[T]

type transition[T comparable] struct {
	from   atomic.Pointer[state[T]] // stored last, which publishes the other fields
	symbol uint64
	to     *state[T]
}

func newAutomaton[T comparable](start *frontier[T], maxBytes int) *automaton[T] {
	a := &automaton[T]{states: make(map[uint64]*state[T]), spareBytes: maxBytes}
	table := make(transitionTable[T], initialSlots)
	a.table.Store(&table)
	a.start = a.intern(start)
	return a
}

// symbol returns a number that only this word has. A short word is its own
// symbol, so following its transition needs no look-up in the vocabulary. Long
// words that no pattern names share one symbol, which no transition has.
func (t *trie[T]) symbol(text []byte) uint64 {
	if len(text) > maxPackedBytes {
		if w := t.words[string(text)]; w != nil {
			return 1<<63 | w.serial
		}
		return 0
	}
	packed := uint64(1)
	for _, c := range text {
		packed = packed<<8 | uint64(c)
	}
	return packed
}

// next returns the state after a word, or nil if the trie must be walked instead.
// Then learnable says whether the transition deserves to be kept.
//
// Two kinds do not, because there are as many as states times words and a small
// state gains little from them: a word that leads where any other would, and a
// second id after a first.
func (a *automaton[T]) next(t *trie[T], s *state[T], text []byte) (to *state[T], learnable bool) {
	if s.filter&filterBit(text) == 0 {
		return s.other.Load(), true
	}
	if to := a.table.Load().lookup(s, t.symbol(text)); to != nil {
		return to, true
	}
	w := t.words[string(text)]
	if w == nil {
		return s.other.Load(), true
	}
	if len(s.nodes) > smallStateNodes {
		return nil, true
	}
	if parent := s.widestParent(t, w); parent != nil {
		return nil, !s.specific || parent.literals <= wideNodeLiterals
	}
	return s.other.Load(), true
}

// widestParent returns the node with most children among those that have an
// edge for w, or nil.
func (s *state[T]) widestParent(t *trie[T], w *word[T]) (widest *node[T]) {
	for _, n := range s.nodes {
		if t.follow(n, w) != nil && (widest == nil || n.literals > widest.literals) {
			widest = n
		}
	}
	return widest
}

// learn records that a word leads from s to the nodes of f.
func (a *automaton[T]) learn(t *trie[T], s *state[T], text []byte, f *frontier[T]) {
	if known, _ := a.next(t, s, text); known != nil {
		return
	}
	// A node is listed at most twice: as a member, and as accepting.
	if a.spareBytes < transitionBytes+stateBytes+2*memberBytes*(len(f.loops)+len(f.passing)) {
		a.full.Store(true)
		return
	}
	to := a.intern(f)
	w := t.words[string(text)]
	if w == nil || s.filter&filterBit(text) == 0 || len(s.nodes) <= smallStateNodes && s.widestParent(t, w) == nil {
		s.other.Store(to)
		return
	}
	a.spareBytes -= transitionBytes
	a.transitions++
	table := a.table.Load()
	if 2*a.transitions > len(*table) {
		table = table.doubled()
		a.table.Store(table)
	}
	table.insert(s, t.symbol(text), to)
}

// intern returns the state for the nodes of f. Of two whose hashes collide the
// older is forgotten, which at worst makes a duplicate later.
func (a *automaton[T]) intern(f *frontier[T]) *state[T] {
	slices.SortFunc(f.passing, bySerial)
	members := len(f.loops) + len(f.passing)
	nodes := slices.Concat(f.loops, f.passing, f.accepting())
	var sum uint64
	for _, n := range nodes {
		sum = (sum + n.serial + 1) * hashMultiplier
		sum ^= sum >> 32
	}
	if s := a.states[sum]; s != nil && slices.Equal(s.nodes, nodes[:members]) {
		return s
	}
	s := &state[T]{hash: sum, accepting: nodes[members:], nodes: nodes[:members], loops: len(f.loops), filter: f.filter()}
	if len(s.accepting) == 1 && s.accepting[0].targets.count() == 1 {
		s.sole, s.hasSole = s.accepting[0].targets.first, true
	}
	s.specific = members <= smallStateNodes && slices.ContainsFunc(s.nodes, (*node[T]).belowWideNode)
	a.states[sum] = s
	a.spareBytes -= stateBytes + memberBytes*len(nodes)
	return s
}

func (n *node[T]) belowWideNode() bool {
	for ; n.parent != nil; n = n.parent {
		if n.word != nil && n.parent.literals > wideNodeLiterals {
			return true
		}
	}
	return false
}

func (s *state[T]) firstSlot(symbol uint64) int {
	high, low := bits.Mul64(s.hash^symbol, hashMultiplier)
	return int((high ^ low) >> 33)
}

func (table transitionTable[T]) lookup(s *state[T], symbol uint64) *state[T] {
	for i := s.firstSlot(symbol); ; i++ {
		slot := &table[i&(len(table)-1)]
		from := slot.from.Load()
		if from == nil {
			return nil
		}
		if from == s && slot.symbol == symbol {
			return slot.to
		}
	}
}

func (table transitionTable[T]) insert(s *state[T], symbol uint64, to *state[T]) {
	for i := s.firstSlot(symbol); ; i++ {
		if slot := &table[i&(len(table)-1)]; slot.from.Load() == nil {
			slot.symbol, slot.to = symbol, to
			slot.from.Store(s)
			return
		}
	}
}

func (table transitionTable[T]) doubled() *transitionTable[T] {
	larger := make(transitionTable[T], 2*len(table))
	for i := range table {
		if from := table[i].from.Load(); from != nil {
			larger.insert(from, table[i].symbol, table[i].to)
		}
	}
	return &larger
}
