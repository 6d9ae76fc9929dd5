package admin

import "github.com/leveretmq/leveret/internal/broker"

// change makes a change that needs no permissions beyond the route's rule.
func (s *Server) change(r *request, edit func(*broker.Change) error) error {
	return s.broker.Administer(func(c *broker.Change) error {
		if r.vhost != nil && c.VHost(r.vhost.Name()) != r.vhost { // deleted since the request was admitted
			return errNotFound
		}
		c.By = r.actor()
		return edit(c)
	})
}

// administer is change, and answers.
func (s *Server) administer(r *request, edit func(*broker.Change) (created bool, err error)) error {
	var created bool
	err := s.change(r, func(c *broker.Change) (err error) {
		created, err = edit(c)
		return err
	})
	return r.changed(created, err)
}

// found is the outcome of a deletion.
func found(existed bool) (created bool, err error) {
	if !existed {
		return false, errNotFound
	}
	return false, nil
}
