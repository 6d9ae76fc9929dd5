package admin

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

const maxFilterBytes = 1024

// nameFilter keeps the names that hold a text, or match a pattern, in either case.
type nameFilter struct {
	text    []byte // in lower case. With a pattern, it is what every match holds, which rules out most names sooner.
	pattern *regexp.Regexp
	lowered []byte
}

// newNameFilter returns nil for a filter that would keep everything.
func newNameFilter(text string, isPattern bool) (*nameFilter, error) {
	switch {
	case text == "":
		return nil, nil
	case len(text) > maxFilterBytes:
		return nil, fmt.Errorf("name is longer than %d bytes", maxFilterBytes)
	case !isPattern:
		return &nameFilter{text: []byte(strings.ToLower(text))}, nil
	}
	pattern, err := regexp.Compile("(?i)" + text)
	if err != nil {
		return nil, errors.New("name is not a regular expression: " + err.Error())
	}
	tree, _ := syntax.Parse(pattern.String(), syntax.Perl) // it has compiled
	return &nameFilter{text: []byte(strings.ToLower(longestLiteral(tree))), pattern: pattern}, nil
}

// longestLiteral returns a text that every match of an expression holds.
func longestLiteral(tree *syntax.Regexp) (longest string) {
	switch tree.Op {
	case syntax.OpLiteral:
		return string(tree.Rune)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range tree.Sub {
			if literal := longestLiteral(part); len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}

func (f *nameFilter) keeps(name string) bool {
	f.lowered = append(f.lowered[:0], name...)
	for i, c := range f.lowered {
		switch {
		case c >= utf8.RuneSelf && f.pattern != nil: // beyond ASCII, patterns fold case in a way of their own
			return f.pattern.MatchString(name)
		case c >= utf8.RuneSelf:
			return strings.Contains(strings.ToLower(name), string(f.text))
		case 'A' <= c && c <= 'Z':
			f.lowered[i] += 'a' - 'A'
		}
	}
	return bytes.Contains(f.lowered, f.text) && (f.pattern == nil || f.pattern.MatchString(name))
}
