package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

func (s *Server) listVHostLimits(r *request) error {
	type limits struct {
		VHost string           `json:"vhost"`
		Value json.RawMessage  `json:"value"`
		Usage map[string]int64 `json:"usage"`
	}
	var all []limits
	for _, v := range s.vhosts(r, observer) {
		for _, p := range v.Parameters() {
			if p.Component == broker.ComponentLimits {
				all = append(all, limits{v.Name(), p.Value, v.Usage()})
			}
		}
	}
	return list(r, all, func(l limits) (string, string) { return "", l.VHost })
}

// limitAmong describes the route's limit, if it is set.
func (r *request) limitAmong(limits map[string]int64) []object {
	if value, set := limits[r.names["name"]]; set {
		return []object{{"value": value}}
	}
	return nil
}

func (s *Server) getVHostLimit(r *request) error {
	return firstVersioned(r, r.limitAmong(r.vhost.Limits()))
}

func (s *Server) getUserLimit(r *request) error {
	users, err := s.users(r)
	if err != nil {
		return err
	}
	return firstVersioned(r, r.limitAmong(users[0].Limits))
}

// limitEdit returns the edit that a PUT or DELETE asks for, of a vhost's or a user's limits.
func (r *request) limitEdit() (func(map[string]int64) error, error) {
	if r.Method == http.MethodDelete {
		return func(limits map[string]int64) error {
			delete(limits, r.names["name"])
			return nil
		}, nil
	}
	var body struct{ Value *definitions.Number }
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	if body.Value == nil {
		return nil, errors.New("value is missing")
	}
	return func(limits map[string]int64) error {
		if err := r.checkVersion(versionOfFirst(r.limitAmong(limits))); err != nil {
			return err
		}
		limits[r.names["name"]] = int64(*body.Value)
		return nil
	}, nil
}

func (s *Server) editVHostLimit(r *request) error {
	edit, err := r.limitEdit()
	if err != nil {
		return err
	}
	return s.administer(r, func(c *broker.Change) (bool, error) {
		var refused error
		err := definitions.EditLimits(c, r.vhost.Name(), func(limits map[string]int64) { refused = edit(limits) })
		return false, cmp.Or(refused, err)
	})
}

func (s *Server) listUserLimits(r *request) error {
	users, err := s.users(r)
	if err != nil {
		return err
	}
	users = slices.DeleteFunc(users, func(u *auth.User) bool { return len(u.Limits) == 0 })
	return sendUsers(r, users, func(u *auth.User) any {
		return object{"user": u.Name, "value": u.Limits, "usage": s.broker.UserUsage(u)}
	})
}

func (s *Server) editUserLimit(r *request) error {
	edit, err := r.limitEdit()
	if err != nil {
		return err
	}
	return s.editUser(r, func(user *auth.User) error { return edit(user.Limits) })
}
