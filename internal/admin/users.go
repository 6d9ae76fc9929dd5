package admin

import (
	"errors"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

// users returns the route's user or, if it has none, all.
func (s *Server) users(r *request) ([]*auth.User, error) {
	name, given := r.names["user"]
	if !given {
		return s.broker.Users(), nil
	}
	if user := s.broker.User(name); user != nil {
		return []*auth.User{user}, nil
	}
	return nil, errNotFound
}

func sendUsers(r *request, users []*auth.User, describe func(*auth.User) any) error {
	return listing[*auth.User]{identify: func(u *auth.User) (string, string) { return "", u.Name }, describe: describe}.send(r, slices.Values(users))
}

func describeUser(u *auth.User) any { return definitions.UserOf(u) }

func (s *Server) listUsers(r *request) error { return sendUsers(r, s.broker.Users(), describeUser) }

func (s *Server) listUsersWithoutPermissions(r *request) error {
	return sendUsers(r, slices.DeleteFunc(s.broker.Users(), func(u *auth.User) bool { return len(u.Permissions) > 0 }), describeUser)
}

func (s *Server) getUser(r *request) error {
	users, err := s.users(r)
	if err != nil {
		return err
	}
	return r.reply(describeUser(users[0]))
}

func (s *Server) putUser(r *request) error {
	var user definitions.User
	if err := r.decode(&user); err != nil {
		return err
	}
	if user.Tags == nil && user.Password == nil && user.PasswordHash == nil {
		return errors.New("give tags, and a password or password_hash")
	}
	if err := user.Hash(); err != nil {
		return err
	}
	user.Name = r.names["user"]
	return s.administer(r, user.Put)
}

func (s *Server) deleteUser(r *request) error {
	return s.administer(r, func(c *broker.Change) (bool, error) { return found(c.DeleteUser(r.names["user"])) })
}

func (s *Server) deleteUsers(r *request) error {
	var body struct{ Users []string }
	if err := r.decode(&body); err != nil {
		return err
	}
	if body.Users == nil {
		return errors.New("users is missing")
	}
	return s.administer(r, func(c *broker.Change) (bool, error) {
		for _, name := range body.Users {
			c.DeleteUser(name)
		}
		return false, nil
	})
}

// editUser changes the route's user, unless edit finds nothing to change.
func (s *Server) editUser(r *request, edit func(*auth.User) (existed bool)) error {
	return s.administer(r, func(c *broker.Change) (bool, error) {
		if c.User(r.names["user"]) == nil {
			return false, errNotFound
		}
		return false, definitions.EditUser(c, r.names["user"], func(user *auth.User) error {
			_, err := found(edit(user))
			return err
		})
	})
}

func (s *Server) listUserLimits(r *request) error {
	users, err := s.users(r)
	if err != nil {
		return err
	}
	users = slices.DeleteFunc(users, func(u *auth.User) bool { return len(u.Limits) == 0 })
	return sendUsers(r, users, func(u *auth.User) any { return object{"user": u.Name, "value": u.Limits} })
}

func (s *Server) editUserLimit(r *request) error {
	edit, err := r.limitEdit()
	if err != nil {
		return err
	}
	return s.editUser(r, func(user *auth.User) bool { edit(user.Limits); return true })
}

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
		defer delete(user.Permissions, r.vhost.Name())
		return user.Permissions[r.vhost.Name()] != nil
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
