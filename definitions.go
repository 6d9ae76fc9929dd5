package leveret

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

func (s *Server) readDefinitions() (err error) {
	if s.config.Definitions != "" {
		s.definitions, err = definitions.ReadPath(s.config.Definitions)
	}
	return err
}

func (s *Server) importDefinitions(change *broker.Change) error {
	for _, file := range s.definitions {
		report, err := file.Apply(change, "", "")
		if err != nil {
			return fmt.Errorf("definitions file %s: %w", file.Path, err)
		}
		change.Record(audit.Event{Kind: audit.DefinitionsImported, Name: file.Path}, "entries", report.Imported.String())
		for _, note := range report.Notes {
			s.config.Logger.Warn("part of the definitions has no effect", "note", note)
		}
	}
	return nil
}

// importedComponent is that of a global parameter with a digest of the definitions that a node imported last.
const importedComponent = "definitions-state"

// importAsLeader imports a node's definitions if it has just started, or if they are new to the cluster.
// A failover must not undo what has been changed since, nor fail for a file that no longer applies.
func (s *Server) importAsLeader() {
	if len(s.definitions) == 0 {
		return
	}
	digest := sha256.New()
	for _, file := range s.definitions {
		_ = json.NewEncoder(digest).Encode(file.Definitions) // it was read from JSON
	}
	value := json.RawMessage(fmt.Sprintf(`"%x"`, digest.Sum(nil)))
	err := s.broker.Administer(func(change *broker.Change) error {
		if s.node.Status().Elections > 1 && bytes.Equal(change.Parameter(nil, importedComponent, "digest"), value) {
			return nil
		}
		if _, err := change.PutParameter(nil, broker.Parameter{Component: importedComponent, Name: "digest", Value: value}); err != nil {
			return err
		}
		return s.importDefinitions(change)
	})
	if err != nil {
		s.config.Logger.Error("the definitions were not imported", "error", err)
	}
}
