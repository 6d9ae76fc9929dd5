package policy

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/internal/pattern"
)

// The keys that choose upstreams for a queue or an exchange.
const (
	upstreamKey        = "federation-upstream"
	upstreamSetKey     = "federation-upstream-set"
	upstreamPatternKey = "federation-upstream-pattern"
)

var federationKeys = []string{upstreamKey, upstreamSetKey, upstreamPatternKey}

// Federation is a policy's choice of upstreams. At most one field is set.
type Federation struct {
	Set      string
	upstream string
	pattern  *pattern.Pattern
}

// ParseFederation reads the federation keys of a policy's definition.
func ParseFederation(definition map[string]json.RawMessage) (f Federation, err error) {
	for _, key := range federationKeys {
		if definition[key] == nil {
			continue
		}
		if f != (Federation{}) {
			return Federation{}, fmt.Errorf("a policy can have only one of %s", strings.Join(federationKeys, ", "))
		}
		text, isText := scalarValue(definition[key]).Text()
		if !isText {
			return Federation{}, fmt.Errorf("%s is not a valid value for '%s': it must be a string", definition[key], key)
		}
		switch key {
		case upstreamKey:
			f.upstream = text
		case upstreamSetKey:
			f.Set = text
		default:
			if f.pattern, err = pattern.Compile(text); err != nil {
				return Federation{}, fmt.Errorf("invalid %s '%s': %w", key, text, err)
			}
		}
	}
	return f, nil
}

// Names reports whether an upstream is chosen by its name.
func (f Federation) Names(upstream string) bool {
	if f.pattern == nil {
		return f.upstream == upstream
	}
	return f.pattern.MatchString(upstream)
}

// Federates reports whether the policy chooses upstreams. A nil policy does not.
func (p *Policy) Federates() bool { return p != nil && p.Federation != Federation{} }
