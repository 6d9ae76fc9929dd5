package relay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/leveretmq/leveret/internal/broker"
)

// Saved is the place on disk for a task's state: a global parameter that has a component. The API and exports show
// only those without one. A vhost's parameter would not do, since it goes with its vhost and the source may not.
type Saved struct {
	Broker          *broker.Broker
	Logger          *slog.Logger
	Component, Name string
	onDisk          json.RawMessage
}

// SavedNames returns the names under which a component has saved something.
func SavedNames(b *broker.Broker, component string) (names []string) {
	for _, p := range b.GlobalParameters() {
		if p.Component == component {
			names = append(names, p.Name)
		}
	}
	return names
}

// Load reads the state, and reports whether there is one that check accepts. One that cannot be used is deleted.
func (s *Saved) Load(state any, check func() error) bool {
	p, found := FindParameter(s.Broker.GlobalParameters(), s.Component, s.Name)
	if !found {
		return false
	}
	s.onDisk = p.Value
	err := json.Unmarshal(p.Value, state)
	if err == nil {
		err = check()
	}
	if err != nil {
		s.Logger.Warn("the saved state cannot be used", "error", err)
		s.Delete()
	}
	return err == nil
}

// Save writes the state if it has changed, and waits for the disk.
func (s *Saved) Save(state any) error {
	value, err := json.Marshal(state)
	if err != nil || bytes.Equal(value, s.onDisk) {
		return err
	}
	err = s.Broker.Administer(func(c *broker.Change) error {
		_, err := c.PutParameter(nil, broker.Parameter{Component: s.Component, Name: s.Name, Value: value})
		return err
	})
	if err != nil {
		return fmt.Errorf("saving its state: %w", err)
	}
	s.onDisk = value
	return nil
}

// Delete removes the state that was loaded or saved, if any.
func (s *Saved) Delete() {
	if s.onDisk == nil {
		return
	}
	s.onDisk = nil
	err := s.Broker.Administer(func(c *broker.Change) error {
		c.DeleteParameter(nil, s.Component, s.Name)
		return nil
	})
	if err != nil {
		s.Logger.Warn("the saved state was not deleted", "error", err)
	}
}
