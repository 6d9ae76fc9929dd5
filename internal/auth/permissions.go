package auth

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/pattern"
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
	text     string
	compiled *compiled // nil if it matches everything or nothing
}

type compiled struct {
	*pattern.Pattern
	// expansion is shared by a user's connections, so that connecting again gives a slow pattern no more time.
	expansion atomic.Pointer[Pattern]
}

// Everything is the pattern ".*".
var Everything = Pattern{text: ".*"}

// ParsePattern compiles a pattern.
func ParsePattern(text string) (Pattern, error) {
	if text == "" || text == Everything.text {
		return Pattern{text: text}, nil
	}
	parsed, err := pattern.Compile(text)
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid regular expression '%s': %w", text, err)
	}
	return Pattern{text, &compiled{Pattern: parsed}}, nil
}

// Matches reports whether the pattern matches somewhere in name. One that times out does not.
func (p Pattern) Matches(name string) bool {
	if p.compiled == nil {
		return p.text != ""
	}
	return p.compiled.MatchString(name)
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

// Expand fills in {username}, {vhost} and, if there is one, {client_id}. They stay plain text whatever they hold.
func (t TopicPermissions) Expand(username, vhost, clientID string) TopicPermissions {
	values := []string{"{username}", regexp.QuoteMeta(username), "{vhost}", regexp.QuoteMeta(vhost)}
	if clientID != "" {
		values = append(values, "{client_id}", regexp.QuoteMeta(clientID))
	}
	variables := strings.NewReplacer(values...)
	return TopicPermissions{t.Write.expand(variables), t.Read.expand(variables)}
}

func (p Pattern) expand(variables *strings.Replacer) Pattern {
	text := variables.Replace(p.text)
	if text == p.text {
		return p
	}
	if last := p.compiled.expansion.Load(); last != nil && last.text == text {
		return *last
	}
	expanded, _ := ParsePattern(text) // one that no longer compiles matches nothing
	p.compiled.expansion.Store(&expanded)
	return expanded
}
