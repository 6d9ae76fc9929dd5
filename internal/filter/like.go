package filter

import (
	"errors"
	"unicode/utf8"
)

const noEscape rune = -1

// likePattern follows every way of matching at once, so that no pattern makes it backtrack. A set of
// states has bit i if the text so far matches the first i steps: a step is a byte, or the wildcard _.
type likePattern struct {
	words    int      // in a set of states
	steps    int      // the state that matches the whole pattern
	enters   []uint64 // for each byte, the states that it leads to from the one before
	stays    []uint64 // the states that a % follows
	finishes []uint64 // those, and the ones in which _ takes the rest of a character
	states   []uint64
	wildcard bool // it has a _
}

func compileLike(pattern string, escape rune) (*likePattern, error) {
	words := len(pattern)/64 + 1
	p := &likePattern{words: words, enters: make([]uint64, 256*words)}
	p.stays, p.finishes, p.states = make([]uint64, words), make([]uint64, words), make([]uint64, words)
	escaped := false
	for _, r := range pattern {
		switch {
		case r == escape && !escaped:
			escaped = true
		case r == '%' && !escaped:
			p.mark(p.stays)
			p.mark(p.finishes)
		case r == '_' && !escaped:
			p.addWildcard()
		default:
			if err := checkPrintable(string(r)); err != nil {
				return nil, err
			}
			for _, b := range []byte(string(r)) {
				p.steps++
				p.mark(p.entered(b))
			}
			escaped = false
		}
	}
	if escaped {
		return nil, errors.New("a pattern ends with its escape character")
	}
	return p, nil
}

func (p *likePattern) addWildcard() {
	p.steps, p.wildcard = p.steps+1, true
	p.mark(p.finishes)
	for b := range 256 {
		if utf8.RuneStart(byte(b)) {
			p.mark(p.entered(byte(b)))
		}
	}
}

// mark adds the last state so far to a set.
func (p *likePattern) mark(set []uint64) { set[p.steps/64] |= 1 << (p.steps % 64) }

func (p *likePattern) entered(b byte) []uint64 { return p.enters[int(b)*p.words:][:p.words] }

// match is unknown if the pattern counts characters and the subject is not UTF-8.
func (p *likePattern) match(subject []byte) value {
	if p.wildcard && !utf8.Valid(subject) {
		return value{}
	}
	clear(p.states)
	p.states[0] = 1
	for _, b := range subject {
		stays := p.stays
		if !utf8.RuneStart(b) {
			stays = p.finishes
		}
		var carry, alive uint64
		for i, enters := range p.entered(b) {
			states := p.states[i]
			p.states[i] = (states<<1|carry)&enters | states&stays[i]
			carry, alive = states>>63, alive|p.states[i]
		}
		if alive == 0 {
			break
		}
	}
	return truth(p.states[p.steps/64]>>(p.steps%64)&1 != 0)
}
