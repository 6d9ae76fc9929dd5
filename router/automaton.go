package router

import (
	"slices"
	"sync/atomic"
)

const (
	// A state of up to smallStateNodes nodes is cheap to advance in the trie.
	smallStateNodes = 8
	// A node with more than wideNodeLiterals children tells ids apart.
	wideNodeLiterals = 32

	// What is charged to the memory bound, with the slack of the tables.
	stateBytes      = 160
	memberBytes     = 8
	transitionBytes = 96

	initialSlots   = 8
	hashMultiplier = 0x9e3779b97f4a7c15
)

// automaton is the part of a trie's deterministic automaton that traffic has
// asked for. It only grows, by one learner at a time, and holds for as long as
// the trie keeps its shape.
type automaton[T comparable] struct {
	start *state[T]
	table atomic.Pointer[transitionTable[T]]
	full  atomic.Bool

	// Owned by the learner.
	states      map[uint64]*state[T] // by the hash of their nodes
	transitions int
	spareBytes  int
}

// state is a frozen frontier. Only other changes once it is published.
type state[T comparable] struct {
	other     atomic.Pointer[state[T]] // where a word leads if no node has an edge for it
	hash      uint64
	accepting []*node[T]
	nodes     []*node[T] // the loops, then the passing nodes
	loops     int32
	specific  bool // small, and reached through a wide node
}

// transitionTable is open-addressed, a power of two long and at most half full.
type transitionTable[T comparable] []transition[T]

type transition[T comparable] struct {
	from atomic.Pointer[state[T]] // stored last, which publishes the other fields
	word *word[T]
	to   *state[T]
}

func newAutomaton[T comparable](start *frontier[T], maxBytes int) *automaton[T] {
	a := &automaton[T]{states: make(map[uint64]*state[T]), spareBytes: maxBytes}
	table := make(transitionTable[T], initialSlots)
	a.table.Store(&table)
	a.start = a.intern(start)
	return a
}

// next returns the state after w, or nil if the trie must be walked instead.
// Then learnable says whether the transition deserves to be kept.
//
// Two kinds do not, because there are as many as states times words and a small
// state gains little from them: a word that leads where any other would, and a
// second id after a first.
func (a *automaton[T]) next(t *trie[T], s *state[T], w *word[T]) (to *state[T], learnable bool) {
	if w == nil {
		return s.other.Load(), true
	}
	if to := a.table.Load().lookup(s, w); to != nil || len(s.nodes) > smallStateNodes {
		return to, true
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

// learn records that w leads from s to the nodes of f.
func (a *automaton[T]) learn(t *trie[T], s *state[T], w *word[T], f *frontier[T]) {
	if known, _ := a.next(t, s, w); known != nil {
		return
	}
	// A node is listed at most twice: as a member, and as accepting.
	if a.spareBytes < transitionBytes+stateBytes+2*memberBytes*(len(f.loops)+len(f.passing)) {
		a.full.Store(true)
		return
	}
	to := a.intern(f)
	if w == nil || len(s.nodes) <= smallStateNodes && s.widestParent(t, w) == nil {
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
	table.insert(s, w, to)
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
	s := &state[T]{hash: sum, accepting: nodes[members:], nodes: nodes[:members], loops: int32(len(f.loops))}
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

func (s *state[T]) firstSlot(w *word[T]) int {
	return int((s.hash + uint64(w.serial)) * hashMultiplier >> 33)
}

func (table transitionTable[T]) lookup(s *state[T], w *word[T]) *state[T] {
	for i := s.firstSlot(w); ; i++ {
		slot := &table[i&(len(table)-1)]
		from := slot.from.Load()
		if from == nil {
			return nil
		}
		if from == s && slot.word == w {
			return slot.to
		}
	}
}

func (table transitionTable[T]) insert(s *state[T], w *word[T], to *state[T]) {
	for i := s.firstSlot(w); ; i++ {
		if slot := &table[i&(len(table)-1)]; slot.from.Load() == nil {
			slot.word, slot.to = w, to
			slot.from.Store(s)
			return
		}
	}
}

func (table transitionTable[T]) doubled() *transitionTable[T] {
	larger := make(transitionTable[T], 2*len(table))
	for i := range table {
		if from := table[i].from.Load(); from != nil {
			larger.insert(from, table[i].word, table[i].to)
		}
	}
	return &larger
}
