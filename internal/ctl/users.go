package ctl

import (
	"strings"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

type userCommands struct {
	AddUser          addUser          `cmd:"" name:"add_user" help:"Create a user."`
	ChangePassword   changePassword   `cmd:"" name:"change_password" help:"Change a user's password."`
	ClearPassword    clearPassword    `cmd:"" name:"clear_password" help:"Remove a user's password, so that no password logs in."`
	AuthenticateUser authenticateUser `cmd:"" name:"authenticate_user" help:"Check a user's password."`
	HashPassword     hashPassword     `cmd:"" name:"hash_password" help:"Print RabbitMQ's salted SHA-256 hash of a password, for a definitions file."`
	SetUserTags      setUserTags      `cmd:"" name:"set_user_tags" help:"Replace a user's tags."`
	DeleteUser       deleteUser       `cmd:"" name:"delete_user" help:"Delete a user and close their connections."`
	ListUsers        listUsers        `cmd:"" name:"list_users" help:"List users and their tags."`
}

// account is a user as the API takes and gives it.
type account struct {
	Hash      string   `json:"password_hash"`
	Algorithm string   `json:"hashing_algorithm,omitempty"`
	Tags      []string `json:"tags"`
}

func userPath(name string) string { return management.Path("users", name) }

func noSuchUser(err error, name string) error {
	return ifMissing(err, exitNoUser, `User "%s" does not exist`, name)
}

func (s *session) account(name string) (user account, err error) {
	err = s.api.Get(s.ctx, userPath(name), &user)
	return user, noSuchUser(err, name)
}

type forUser struct {
	User string `arg:"" name:"username"`
}

type addUser struct {
	newLogin
	PreHashedPassword bool `xor:"password" help:"The password is a salted SHA-256 hash in base64, as hash_password prints."`
}

func (c *addUser) Run(s *session) error {
	s.inform(`Adding user "%s" ...`, c.User)
	password, err := c.password(s)
	if err != nil {
		return err
	}
	if err := s.api.Get(s.ctx, userPath(c.User), nil); err == nil {
		return failf(exitSoftware, `User "%s" already exists`, c.User)
	} else if !management.IsNotFound(err) {
		return err
	}
	body := withPassword(password, nil)
	if c.PreHashedPassword {
		body = account{Hash: password, Algorithm: auth.RabbitSHA256, Tags: []string{}}
	}
	if err := s.api.Put(s.ctx, userPath(c.User), body); err != nil {
		return err
	}
	if c.GeneratePassword {
		return s.generatePassword(c.User)
	}
	const done = "Done. The user can connect once set_permissions has given them a virtual host."
	if s.wantsJSON() {
		return s.printOK(object{"status": "ok", "message": done})
	}
	s.inform(done)
	return nil
}

type setUserTags struct {
	forUser
	Tags []string `arg:"" optional:"" name:"tag" help:"Such as administrator, monitoring, policymaker, management or impersonator."`
}

func (c *setUserTags) Run(s *session) error {
	s.inform(`Setting tags for user "%s" to [%s] ...`, c.User, strings.Join(c.Tags, ", "))
	user, err := s.account(c.User)
	if err != nil {
		return err
	}
	user.Tags = append([]string{}, c.Tags...)
	return s.api.Put(s.ctx, userPath(c.User), user)
}

type deleteUser struct{ forUser }

func (c *deleteUser) Run(s *session) error {
	s.inform(`Deleting user "%s" ...`, c.User)
	return s.ensureDeleted(userPath(c.User))
}

type listUsers struct{}

func (*listUsers) Run(s *session) error {
	s.inform("Listing users ...")
	return s.list(table{defaults: "user=name tags"}, "/users", nil)
}
