package admin

import (
	"maps"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/definitions"
)

// grants returns the permissions, of either kind, that the route asks for.
func grants[T any](s *Server, r *request, of func(*auth.User) []T, identify func(T) (vhost, name string)) (all []T, err error) {
	users, err := s.users(r)
	for _, user := range users {
		for _, grant := range of(user) {
			if vhost, _ := identify(grant); r.wants("vhost", vhost) {
				all = append(all, grant)
			}
		}
	}
	if r.vhost != nil && r.names["user"] != "" && len(all) == 0 {
		return nil, errNotFound
	}
	return all, err
}

func identifyPermission(p definitions.Permission) (vhost, name string) { return p.VHost, p.User }

func (s *Server) listPermissions(r *request) error {
	all, err := grants(s, r, definitions.PermissionsOf, identifyPermission)
	if err != nil {
		return err
	}
	return list(r, all, identifyPermission)
}

func (s *Server) getPermission(r *request) error {
	all, _ := grants(s, r, definitions.PermissionsOf, identifyPermission) // it fails only for finding none
	return first(r, all)
}

func (s *Server) putPermission(r *request) error {
	var p definitions.Permission
	if err := r.decode(&p); err != nil {
		return err
	}
	p.User, p.VHost = r.names["user"], r.vhost.Name()
	return s.administer(r, p.Put)
}

func (s *Server) deletePermission(r *request) error {
	return s.editUser(r, func(user *auth.User) bool {
		existed := user.Permissions[r.vhost.Name()] != nil
		delete(user.Permissions, r.vhost.Name())
		return existed
	})
}

func (s *Server) listTopicPermissions(r *request) error {
	identify := func(p definitions.TopicPermission) (string, string) { return p.VHost, p.User + "\x00" + p.Exchange }
	all, err := grants(s, r, definitions.TopicPermissionsOf, identify)
	if err != nil {
		return err
	}
	return list(r, all, identify)
}

func (s *Server) putTopicPermission(r *request) error {
	var p definitions.TopicPermission
	if err := r.decode(&p); err != nil {
		return err
	}
	p.User, p.VHost = r.names["user"], r.vhost.Name()
	return s.administer(r, p.Put)
}

func (s *Server) deleteTopicPermissions(r *request) error {
	return s.editUser(r, func(user *auth.User) bool {
		old := user.TopicPermissions[r.vhost.Name()]
		kept := maps.Clone(old)
		maps.DeleteFunc(kept, func(exchange string, _ auth.TopicPermissions) bool { return r.wants("name", exchange) })
		if user.TopicPermissions[r.vhost.Name()] = kept; len(kept) == 0 {
			delete(user.TopicPermissions, r.vhost.Name())
		}
		return len(kept) < len(old)
	})
}
