package admin

import (
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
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

// grantVersion is the version of the permission that a save would replace. The user may be nil.
func grantVersion[T any](user *auth.User, of func(*auth.User) []T, replaced func(T) bool) version {
	if user == nil {
		return absent
	}
	return versionOfFirst(slices.DeleteFunc(of(user), func(grant T) bool { return !replaced(grant) }))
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
	return firstVersioned(r, all)
}

func (s *Server) putPermission(r *request) error {
	var p definitions.Permission
	if err := r.decode(&p); err != nil {
		return err
	}
	p.User, p.VHost = r.names["user"], r.vhost.Name()
	return s.save(r, func(c *broker.Change) version {
		return grantVersion(c.User(p.User), definitions.PermissionsOf, func(old definitions.Permission) bool { return old.VHost == p.VHost })
	}, p.Put)
}

func (s *Server) deletePermission(r *request) error {
	return s.editUser(r, func(user *auth.User) error {
		if user.Permissions[r.vhost.Name()] == nil {
			return errNotFound
		}
		delete(user.Permissions, r.vhost.Name())
		return nil
	})
}

func identifyTopicPermission(p definitions.TopicPermission) (vhost, name string) {
	return p.VHost, p.User + "\x00" + p.Exchange
}

func (s *Server) listTopicPermissions(r *request) error {
	all, err := grants(s, r, definitions.TopicPermissionsOf, identifyTopicPermission)
	if err != nil {
		return err
	}
	return list(r, all, identifyTopicPermission)
}

func (s *Server) getTopicPermission(r *request) error {
	all, _ := grants(s, r, definitions.TopicPermissionsOf, identifyTopicPermission) // it fails only for finding none
	return firstVersioned(r, slices.DeleteFunc(all, func(p definitions.TopicPermission) bool { return !r.wants("name", p.Exchange) }))
}

func (s *Server) putTopicPermission(r *request) error {
	var p definitions.TopicPermission
	if err := r.decode(&p); err != nil {
		return err
	}
	p.User, p.VHost = r.names["user"], r.vhost.Name()
	if exchange, given := r.names["name"]; given {
		p.Exchange = exchange
	}
	return s.save(r, func(c *broker.Change) version {
		return grantVersion(c.User(p.User), definitions.TopicPermissionsOf, func(old definitions.TopicPermission) bool {
			return old.VHost == p.VHost && old.Exchange == p.Exchange
		})
	}, p.Put)
}

func (s *Server) deleteTopicPermissions(r *request) error {
	return s.editUser(r, func(user *auth.User) error {
		old := user.TopicPermissions[r.vhost.Name()]
		kept := maps.Clone(old)
		maps.DeleteFunc(kept, func(exchange string, _ auth.TopicPermissions) bool { return r.wants("name", exchange) })
		user.TopicPermissions[r.vhost.Name()] = kept
		if len(kept) == 0 {
			delete(user.TopicPermissions, r.vhost.Name())
		}
		_, err := found(len(kept) < len(old))
		return err
	})
}
