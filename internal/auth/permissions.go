package auth

import (
	"fmt"
	"regexp"
	"strings"
)

// Right is a kind of access to a queue or an exchange.
type Right string

const (
	Configure Right = "configure"
	Write     Right = "write"
	Read      Right = "read"
)

// Pattern is a regular expression that may match anywhere in a name. The empty one matches nothing.
type Pattern struct {
	text   string
	regexp *regexp.Regexp // nil if it matches everything or nothing
}

// Everything is the pattern ".*".
var Everything = Pattern{text: ".*"}

// ParsePattern compiles a pattern.
func ParsePattern(text string) (Pattern, error) {
	if text == "" || text == Everything.text {
		return Pattern{text: text}, nil
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid regular expression '%s': %w", text, err)
	}
	return Pattern{text, compiled}, nil
}

// Matches reports whether the pattern matches somewhere in name.
func (p Pattern) Matches(name string) bool {
	if p.regexp == nil {
		return p.text != ""
	}
	return p.regexp.MatchString(name)
}

func (p Pattern) String() string { return p.text }

func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePattern(string(text))
	return err
}

// Permissions says which names a user may use in one vhost.
type Permissions struct {
	Configure Pattern `json:"configure"`
	Write     Pattern `json:"write"`
	Read      Pattern `json:"read"`
}

// Allows reports whether the permissions give a right over a name. Nil ones give none.
func (p *Permissions) Allows(right Right, name string) bool {
	switch {
	case p == nil:
		return false
	case right == Configure:
		return p.Configure.Matches(name)
	case right == Write:
		return p.Write.Matches(name)
	}
	return p.Read.Matches(name)
}

// TopicPermissions says which routing keys a user may use with one topic exchange.
type TopicPermissions struct {
	Write Pattern `json:"write"`
	Read  Pattern `json:"read"`
}

// Expand fills in {username} and {vhost}, which stay plain text whatever they hold.
func (t TopicPermissions) Expand(username, vhost string) TopicPermissions {
	variables := strings.NewReplacer("{username}", regexp.QuoteMeta(username), "{vhost}", regexp.QuoteMeta(vhost))
	expand := func(p Pattern) Pattern {
		expanded, _ := ParsePattern(variables.Replace(p.text)) // one that no longer compiles matches nothing
		return expanded
	}
	return TopicPermissions{expand(t.Write), expand(t.Read)}
}
