package router

import (
	"cmp"
	"strings"
)

// The labels of wildcard edges: one word, and any number of words.
const (
	star = "*"
	hash = "#"
)

// trie holds paths of interned words and wildcards, with targets at their ends.
// Every node but the root leads to a target, and every word labels an edge.
type trie[T comparable] struct {
	root       node[T]
	words      map[string]*word[T]
	edges      map[edge[T]]*node[T] // the literal edges that no word.child holds
	nodes      int
	lastSerial uint64
}

type node[T comparable] struct {
	parent     *node[T]
	word       *word[T] // labels the edge from parent; nil for a wildcard
	star, hash *node[T]
	serial     uint64 // orders nodes by creation
	literals   uint32 // children other than star and hash
	filter     uint32 // has the filterBit of each of their words, and perhaps of former ones
	targets    targets[T]
}

// word keeps one of its edges inline: in a large trie most words are ids that
// label only one, and those need no second map.
type word[T comparable] struct {
	text     string
	child    *node[T]
	serial   uint64
	overflow int // this word's entries in trie.edges
}

type edge[T comparable] struct {
	parent *node[T]
	word   *word[T]
}

func bySerial[T comparable](a, b *node[T]) int { return cmp.Compare(a.serial, b.serial) }

// filterBit sorts words by initial and length, which rules most of a key's words
// out without hashing them. Ids of one kind share a few bits, however many there are.
func filterBit[S string | []byte](text S) uint32 {
	if len(text) == 0 {
		return 1
	}
	return 1 << ((int(text[0]) + len(text)) & 31)
}

// follow returns the child of n along w, or nil.
func (t *trie[T]) follow(n *node[T], w *word[T]) *node[T] {
	if n.literals == 0 {
		return nil
	}
	if w.child != nil && w.child.parent == n {
		return w.child
	}
	if w.overflow == 0 {
		return nil
	}
	return t.edges[edge[T]{n, w}]
}

func (t *trie[T]) child(n *node[T], label string) *node[T] {
	switch label {
	case star:
		return n.star
	case hash:
		return n.hash
	}
	if w := t.words[label]; w != nil {
		return t.follow(n, w)
	}
	return nil
}

// find returns the node at the end of path, or nil.
func (t *trie[T]) find(path []string) *node[T] {
	n := &t.root
	for i := 0; i < len(path) && n != nil; i++ {
		n = t.child(n, path[i])
	}
	return n
}

// insert adds target at the end of path and returns the node there.
func (t *trie[T]) insert(path []string, target T) *node[T] {
	n := &t.root
	for _, label := range path {
		next := t.child(n, label)
		if next == nil {
			next = t.attach(n, label)
		}
		n = next
	}
	n.targets.add(target)
	return n
}

// remove takes target from n and frees the nodes and words that only it needed.
func (t *trie[T]) remove(n *node[T], target T) {
	n.targets.remove(target)
	for n.parent != nil && !n.targets.occupied && n.literals == 0 && n.star == nil && n.hash == nil {
		t.detach(n)
		n = n.parent
	}
}

func (t *trie[T]) empty() bool { return t.nodes == 0 && !t.root.targets.occupied }

func (t *trie[T]) attach(parent *node[T], label string) *node[T] {
	t.nodes++
	t.lastSerial++
	n := &node[T]{parent: parent, serial: t.lastSerial}
	switch label {
	case star:
		parent.star = n
	case hash:
		parent.hash = n
	default:
		parent.literals++
		parent.filter |= filterBit(label)
		n.word = t.intern(label)
		if n.word.child == nil {
			n.word.child = n
		} else {
			n.word.overflow++
			t.edges[edge[T]{parent, n.word}] = n
		}
	}
	return n
}

func (t *trie[T]) intern(text string) *word[T] {
	if t.words == nil {
		t.words, t.edges = make(map[string]*word[T]), make(map[edge[T]]*node[T])
	}
	w := t.words[text]
	if w == nil {
		// The clone keeps a shared word from pinning the whole key that brought it.
		w = &word[T]{text: strings.Clone(text), serial: t.lastSerial}
		t.words[w.text] = w
	}
	return w
}

func (t *trie[T]) detach(n *node[T]) {
	t.nodes--
	switch parent, w := n.parent, n.word; n {
	case parent.star:
		parent.star = nil
	case parent.hash:
		parent.hash = nil
	default:
		parent.literals--
		if w.child == n {
			w.child = nil
		} else {
			w.overflow--
			delete(t.edges, edge[T]{parent, w})
		}
		if w.child == nil && w.overflow == 0 {
			delete(t.words, w.text)
		}
	}
}
