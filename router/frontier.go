package router

import "slices"

// frontier is the set of trie nodes that the words read so far lead to. A node
// is in it at most once, so a word costs at most one visit to each node however
// the wildcards are nested.
type frontier[T comparable] struct {
	loops   []*node[T] // # nodes, which never leave; sorted by serial
	passing []*node[T] // the others, which last for one word
	spare   []*node[T]
}

func (f *frontier[T]) reset(loops, passing []*node[T]) {
	f.loops = append(f.loops[:0], loops...)
	f.passing = append(f.passing[:0], passing...)
}

// advance reads one word.
func (f *frontier[T]) advance(t *trie[T], text []byte) {
	var w *word[T]
	if f.filter()&filterBit(text) != 0 {
		w = t.words[string(text)]
	}
	next := t.appendChildren(f.spare[:0], f.loops, w)
	next = t.appendChildren(next, f.passing, w)
	f.passing, f.spare = next, f.passing
	f.enterLoops()
}

func (f *frontier[T]) filter() (union uint32) {
	for _, n := range f.loops {
		union |= n.filter
	}
	for _, n := range f.passing {
		union |= n.filter
	}
	return union
}

// enterLoops lets # match no words. One pass is enough because no # follows
// another in a canonical pattern.
func (f *frontier[T]) enterLoops() {
	for _, n := range f.passing {
		if n.hash == nil {
			continue
		}
		if i, found := slices.BinarySearchFunc(f.loops, n.hash, bySerial); !found {
			f.loops = slices.Insert(f.loops, i, n.hash)
		}
	}
}

// accepting returns the nodes that have targets, sorted by serial. The result
// is valid until the next call on f.
func (f *frontier[T]) accepting() []*node[T] {
	f.spare = f.spare[:0]
	for _, nodes := range [...][]*node[T]{f.loops, f.passing} {
		for _, n := range nodes {
			if n.targets.occupied {
				f.spare = append(f.spare, n)
			}
		}
	}
	if len(f.spare) > 1 {
		slices.SortFunc(f.spare, bySerial)
	}
	return f.spare
}

func (t *trie[T]) appendChildren(dst, nodes []*node[T], w *word[T]) []*node[T] {
	for _, n := range nodes {
		if n.star != nil {
			dst = append(dst, n.star)
		}
		if w == nil {
			continue
		}
		if child := t.follow(n, w); child != nil {
			dst = append(dst, child)
		}
	}
	return dst
}
