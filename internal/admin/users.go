package admin

import (
	"errors"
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
	r.setVersion(userVersion(users[0]))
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
	current := func(c *broker.Change) version { return userVersion(c.User(user.Name)) }
	return s.save(r, current, r.keepingAnAdministrator(user.Put))
}

// generatePassword is the only time that the password is shown.
func (s *Server) generatePassword(r *request) error {
	text, hashed := auth.GeneratePassword()
	err := s.change(r, func(c *broker.Change) error {
		return editUser(c, r, func(user *auth.User) error {
			user.Password = hashed
			return nil
		})
	})
	if err != nil {
		return err
	}
	return r.reply(map[string]string{"password": text})
}

func userVersion(user *auth.User) version {
	if user == nil {
		return absent
	}
	return versionOf(describeUser(user))
}

var errLastAdministrator = errors.New("that would leave no administrator who can log in; make another one first")

func hasAdministrator(c *broker.Change) bool {
	for user := range c.Users() {
		if user.Password != nil && user.HasTag(auth.TagAdministrator) {
			return true
		}
	}
	return false
}

// keepingAnAdministrator refuses an edit that locks its own caller out for good, with everybody else.
// The operator needs no account, and so may make it.
func (r *request) keepingAnAdministrator(edit func(*broker.Change) (bool, error)) func(*broker.Change) (bool, error) {
	return func(c *broker.Change) (bool, error) {
		had := hasAdministrator(c)
		created, err := edit(c)
		if err == nil && had && !hasAdministrator(c) && r.who.IsLocal() {
			return false, errLastAdministrator
		}
		return created, err
	}
}

func (s *Server) deleteUser(r *request) error {
	return s.administer(r, r.keepingAnAdministrator(func(c *broker.Change) (bool, error) {
		return found(c.DeleteUser(r.names["user"]))
	}))
}

func (s *Server) deleteUsers(r *request) error {
	var body struct{ Users []string }
	if err := r.decode(&body); err != nil {
		return err
	}
	if body.Users == nil {
		return errors.New("users is missing")
	}
	return s.administer(r, r.keepingAnAdministrator(func(c *broker.Change) (bool, error) {
		for _, name := range body.Users {
			c.DeleteUser(name)
		}
		return false, nil
	}))
}

// editUser changes the route's user, unless edit fails.
func (s *Server) editUser(r *request, edit func(*auth.User) error) error {
	return s.administer(r, func(c *broker.Change) (bool, error) { return false, editUser(c, r, edit) })
}

func editUser(c *broker.Change, r *request, edit func(*auth.User) error) error {
	if c.User(r.names["user"]) == nil {
		return errNotFound
	}
	return definitions.EditUser(c, r.names["user"], edit)
}

func (*Server) hashPassword(r *request) error {
	return r.reply(object{"ok": auth.PublicPassword(r.names["password"]).Hash})
}
