package shovel

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

// savedComponent is the component of the global parameters that hold savedSources.
const savedComponent = "shovel-state"

// savedSource is what a shovel keeps on disk about its source, so that a restart skips nothing.
type savedSource struct {
	// Definition and Owner are the shovel's parameter. They outlive it until Queue has been removed.
	Definition json.RawMessage `json:"definition"`
	Owner      []byte          `json:"owner"` // not always UTF-8
	// Queue is the queue that the shovel has made to read its src-exchange through.
	Queue  string         `json:"queue,omitempty"`
	Stream streamPosition `json:"stream"`
}

func (k shovelKey) savedName() string { return url.PathEscape(k.vhost) + "/" + k.name }

// savedKeys returns the shovels that have a savedSource.
func savedKeys(b *broker.Broker) (keys []shovelKey) {
	for _, saved := range relay.SavedNames(b, savedComponent) {
		escaped, name, _ := strings.Cut(saved, "/")
		vhost, _ := url.PathUnescape(escaped) // savedName escaped it
		keys = append(keys, shovelKey{vhost, name})
	}
	return keys
}

// load reads s.saved, and returns the definition that it was saved under, or nil if there is none.
func (s *shovel) load() (before *definition) {
	var saved savedSource
	usable := s.disk.Load(&saved, func() (err error) {
		before, err = parseDefinition(broker.Parameter{Value: saved.Definition, Owner: string(saved.Owner)})
		return err
	})
	if usable {
		s.saved = saved
	}
	return before
}

func (s *shovel) save() error {
	s.saved.Definition, s.saved.Owner = s.parameter.Value, []byte(s.parameter.Owner)
	return s.disk.Save(&s.saved)
}

// saveOrWarn is for a change that the shovel can go on without: an older state only repeats messages.
func (s *shovel) saveOrWarn() {
	if err := s.save(); err != nil {
		s.relay.Logger.Warn("a shovel's state was not saved", "error", err)
	}
}
