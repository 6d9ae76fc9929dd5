package mqtt

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
)

// retainedMark, and a filter's digest, says that its subscription has yet to get all its retained messages.
const retainedMark = "retained-"

// pendingCopy is a subscription's retained messages, some of which wait for room in its queue or the store.
// The client goes on meanwhile, and so can make that room.
type pendingCopy struct {
	*broker.RetainedCopy
	marked bool
}

// digest stands for a text of any length in a mark or a key.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (s *Session) startCopy(filter string) error {
	fresh, err := s.link.CopyRetained(s.queue, filter)
	switch old := s.copies[filter]; {
	case err != nil:
		return err
	case old != nil:
		old.RetainedCopy = fresh
	case s.copies == nil:
		s.copies = map[string]*pendingCopy{filter: {RetainedCopy: fresh}}
	default:
		s.copies[filter] = &pendingCopy{RetainedCopy: fresh}
	}
	return nil
}

// advanceCopy marks a copy that is left unfinished, so that the session's next connection starts it again.
func (s *Session) advanceCopy(filter string) error {
	const pollMillis = 250
	c := s.copies[filter]
	if c == nil {
		return nil
	}
	if err := c.Advance(); err != nil {
		return err
	}
	if c.Done() {
		return s.endCopy(filter)
	}
	s.link.WakeBy(s.link.Now() + pollMillis)
	if c.marked || !s.durable {
		return nil
	}
	err := s.link.Mark(s.queue, retainedMark+digest(filter))
	c.marked = err == nil
	return err
}

func (s *Session) endCopy(filter string) error {
	if c := s.copies[filter]; c != nil && c.marked {
		if err := s.link.Unmark(s.queue, retainedMark+digest(filter)); err != nil {
			return err
		}
	}
	delete(s.copies, filter)
	if len(s.copies) == 0 {
		s.copies = nil
	}
	return nil
}

// advanceCopies goes on until one has to wait.
func (s *Session) advanceCopies() error {
	for filter := range s.copies {
		err := s.advanceCopy(filter)
		if errors.Is(err, broker.ErrLater) {
			return nil
		}
		if err != nil || s.copies[filter] != nil {
			return err
		}
	}
	return nil
}

// restoreCopy is a step for each subscription of a resumed session that has the mark.
func (s *Session) restoreCopy(filter string) func() error {
	return func() error {
		if err := s.startCopy(filter); err != nil {
			return err
		}
		s.copies[filter].marked = true
		s.conn.Wake()
		return nil
	}
}
