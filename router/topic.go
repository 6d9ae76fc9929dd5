package router

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// An automaton may take a fixed allowance and a share for each trie node, up
	// to a ceiling. Past that, keys that it does not cover walk the trie.
	automatonBaseBytes    = 256 << 10
	automatonBytesPerNode = 256
	maxAutomatonBytes     = 32 << 20

	// One miss in missesPerLesson extends the automaton. So frequent transitions
	// come first, and learning stays a small part of the cost of routing even if
	// bindings change so often that nothing learnt is ever used.
	missesPerLesson = 32

	// A pattern of up to usualWords is split on the stack.
	usualWords = 8
)

// Topic matches patterns of dot-separated words, where * stands for one word
// and # for any number. The empty key has no words; any other has one more than
// it has dots, even if some are empty. In a routing key, * and # are plain words.
type Topic[T comparable] struct {
	patterns *patterns[T] // nil when nothing is bound
}

// patterns routes by a trie, and by an automaton that remembers walks of it.
type patterns[T comparable] struct {
	trie      trie[T]
	automaton atomic.Pointer[automaton[T]] // dropped by a change that would make it wrong
	learning  atomic.Bool                  // a Route that finds it set carries on without learning
	frontiers sync.Pool

	maxBytes   int
	lessonMask uint32
}

// Bind routes the keys that match the pattern key to target.
func (t *Topic[T]) Bind(key string, target T) {
	if t.patterns == nil {
		t.patterns = &patterns[T]{maxBytes: maxAutomatonBytes, lessonMask: missesPerLesson - 1}
		t.patterns.frontiers.New = func() any { return new(frontier[T]) }
	}
	p := t.patterns
	n := p.trie.insert(canonicalPattern(make([]string, 0, usualWords), key), target)
	if n.targets.count() <= 2 { // states know which nodes have targets, and copy a sole one
		p.automaton.Store(nil)
	}
}

// Unbind undoes Bind.
func (t *Topic[T]) Unbind(key string, target T) {
	p := t.patterns
	if p == nil {
		return
	}
	n := p.trie.find(canonicalPattern(make([]string, 0, usualWords), key))
	if n == nil {
		return
	}
	p.trie.remove(n, target)
	if !n.targets.occupied {
		p.automaton.Store(nil)
	}
	if p.trie.empty() {
		t.patterns = nil
	}
}

// Route appends the targets whose pattern matches key.
func (t *Topic[T]) Route(dst []T, key []byte) []T {
	p := t.patterns
	if p == nil {
		return dst
	}
	a := p.automaton.Load()
	if a == nil {
		return p.walkFromRoot(dst, key)
	}
	s := a.start
	for at := firstWord(key); at <= len(key); {
		var text []byte
		text, at = readWord(key, at)
		next, learnable := a.next(&p.trie, s, text)
		if next == nil {
			f := p.frontiers.Get().(*frontier[T])
			f.reset(s.nodes[:s.loops], s.nodes[s.loops:])
			f.advance(&p.trie, text)
			if learnable && !a.full.Load() && p.beginLesson() {
				a.learn(&p.trie, s, text, f)
				p.learning.Store(false)
			}
			return p.walk(dst, f, key, at)
		}
		s = next
	}
	if s.hasSole {
		return append(dst, s.sole)
	}
	return appendTargets(dst, s.accepting)
}

func (p *patterns[T]) walkFromRoot(dst []T, key []byte) []T {
	f := p.frontiers.Get().(*frontier[T])
	f.reset(nil, []*node[T]{&p.trie.root})
	f.enterLoops()
	if p.beginLesson() {
		allowance := automatonBaseBytes + automatonBytesPerNode*p.trie.nodes
		p.automaton.CompareAndSwap(nil, newAutomaton(f, min(allowance, p.maxBytes)))
		p.learning.Store(false)
	}
	return p.walk(dst, f, key, firstWord(key))
}

// walk finishes a route in the trie, from key[at:], and returns f to the pool.
func (p *patterns[T]) walk(dst []T, f *frontier[T], key []byte, at int) []T {
	for at <= len(key) && len(f.loops)+len(f.passing) > 0 {
		var text []byte
		text, at = readWord(key, at)
		f.advance(&p.trie, text)
	}
	dst = appendTargets(dst, f.accepting())
	p.frontiers.Put(f)
	return dst
}

// beginLesson draws lots rather than counting, so that misses on different
// cores write nothing in common.
func (p *patterns[T]) beginLesson() bool {
	return rand.Uint32()&p.lessonMask == 0 && p.learning.CompareAndSwap(false, true)
}

// readWord returns the word at key[at:] and the offset of the next, which is
// past len(key) if there is none.
func readWord(key []byte, at int) (text []byte, next int) {
	text = key[at:]
	if dot := bytes.IndexByte(text, '.'); dot >= 0 {
		text = text[:dot]
	}
	return text, at + len(text) + 1
}

// firstWord returns the offset to start reading at: past the end of an empty key.
func firstWord(key []byte) int {
	if len(key) == 0 {
		return 1
	}
	return 0
}

func appendTargets[T comparable](dst []T, nodes []*node[T]) []T {
	for _, n := range nodes {
		dst = n.targets.appendTo(dst)
	}
	return dst
}

// canonicalPattern splits key and rewrites each run of wildcards as its stars
// and then at most one #, which matches the same keys with fewer live nodes.
// It builds the result in path, which is empty.
func canonicalPattern(path []string, key string) []string {
	if key == "" {
		return path
	}
	for label := range strings.SplitSeq(key, ".") {
		last := len(path) - 1
		afterHash := last >= 0 && path[last] == hash
		switch {
		case afterHash && label == hash:
		case afterHash && label == star:
			path = append(path[:last], star, hash)
		default:
			path = append(path, label)
		}
	}
	return path
}
