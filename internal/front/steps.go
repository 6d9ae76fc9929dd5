package front

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
)

// Steps is what is left to do of a packet that takes several operations, any of which may give
// [broker.ErrLater]. The packet stays in the input meanwhile. The zero value has nothing to do.
type Steps struct{ left []func() error }

// Add puts steps after all the others.
func (s *Steps) Add(steps ...func() error) { s.left = append(s.left, steps...) }

// AddNext is for a step that is running. It puts steps right after that one.
func (s *Steps) AddNext(steps ...func() error) { s.left = slices.Insert(s.left, 1, steps...) }

// Pending reports whether any are left.
func (s *Steps) Pending() bool { return len(s.left) > 0 }

// Run does them in order. A step that gives [broker.ErrLater] is the first of the next Run. Any other error drops the rest.
func (s *Steps) Run() (err error) {
	for s.Pending() && err == nil {
		err = s.left[0]()
		if errors.Is(err, broker.ErrLater) {
			return err
		}
		s.left = s.left[1:]
	}
	s.left = nil
	return err
}
