package relay

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/broker"
)

// PausedKey is the key of a parameter that, when true, keeps its relays from connecting.
const PausedKey = "paused"

var errRedefined = errors.New("the parameter was set again meanwhile")

// SetPaused pauses or resumes what a parameter defines, and reports whether there is one. It keeps its owner, since
// what it does is still what the owner wrote.
func SetPaused(b *broker.Broker, v *broker.VHost, component, name string, paused bool, by audit.Actor) (found bool, err error) {
	for {
		p, found := FindParameter(v.Parameters(), component, name)
		if !found || b.VHost(v.Name()) != v {
			return false, nil
		}
		edited := p
		if edited.Value, err = withPaused(p.Value, paused); err != nil || bytes.Equal(edited.Value, p.Value) {
			return true, err
		}
		err = b.Administer(func(c *broker.Change) error {
			if !IsCurrent(c, v, p) {
				return errRedefined
			}
			c.By = by
			_, err := c.PutParameter(v, edited)
			return err
		})
		if !errors.Is(err, errRedefined) {
			return true, err
		}
	}
}

// withPaused returns value itself if it says so already, so that a running relay is not restarted.
func withPaused(value json.RawMessage, paused bool) (json.RawMessage, error) {
	f := ReadFields(value)
	if f.Flag(PausedKey) == paused || f.err != nil {
		return value, f.err
	}
	if paused {
		f.values[PausedKey] = json.RawMessage("true")
	}
	return json.Marshal(f.values)
}

// FindParameter returns one of a list of parameters.
func FindParameter(all []broker.Parameter, component, name string) (broker.Parameter, bool) {
	for _, p := range all {
		if p.Component == component && p.Name == name {
			return p, true
		}
	}
	return broker.Parameter{}, false
}

// IsCurrent reports whether p is still a parameter of v, and v still a vhost.
func IsCurrent(c *broker.Change, v *broker.VHost, p broker.Parameter) bool {
	return c.VHost(v.Name()) == v && bytes.Equal(c.Parameter(v, p.Component, p.Name), p.Value)
}

// SameParameter reports whether two parameters have one value and one owner.
func SameParameter(a, b broker.Parameter) bool {
	return a.Owner == b.Owner && bytes.Equal(a.Value, b.Value)
}
