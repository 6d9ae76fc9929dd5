package ctl

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/term"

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

type login struct {
	forUser
	secret
}

type secret struct {
	Password *string `arg:"" optional:"" help:"If left out, it is read from standard input."`
}

func (l *secret) password(s *session) (password string, err error) {
	if l.Password != nil {
		return *l.Password, nil
	}
	if fd := int(s.stdin.Fd()); term.IsTerminal(fd) {
		fmt.Fprint(s.stderr, "Password: ")
		var typed []byte
		typed, err = term.ReadPassword(fd)
		fmt.Fprintln(s.stderr)
		password = string(typed)
	} else {
		password, err = s.readLine()
	}
	if err == nil && password == "" {
		err = failf(exitData, "Password is not provided via argument or stdin")
	}
	return password, err
}

// withPassword returns the body that gives a user a password, or none if it is empty.
func withPassword(password string, tags []string) any {
	tags = append([]string{}, tags...)
	if password == "" {
		return account{Tags: tags}
	}
	return object{"password": password, "tags": tags}
}

// newLogin is a user and the password that they are to have.
type newLogin struct {
	login
	GeneratePassword bool `xor:"password" help:"Have the broker make a random password, and print it. Its logins need no slow hash."`
}

// password is empty if it is to be generated.
func (l *newLogin) password(s *session) (string, error) {
	switch {
	case !l.GeneratePassword:
		return l.login.password(s)
	case l.Password != nil:
		return "", failf(exitUsage, "give a password or --generate-password, not both")
	}
	return "", nil
}

func (s *session) generatePassword(name string) error {
	var generated struct{ Password string }
	if err := s.api.Do(s.ctx, http.MethodPost, management.Path("users", name, "password"), nil, &generated); err != nil {
		return noSuchUser(err, name)
	}
	if s.wantsJSON() {
		s.printJSON(object{"result": "ok", "password": generated.Password})
	} else {
		s.printLine(generated.Password)
	}
	return nil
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

func (s *session) replacePassword(name, password string) error {
	user, err := s.account(name)
	if err != nil {
		return err
	}
	return s.api.Put(s.ctx, userPath(name), withPassword(password, user.Tags))
}

type changePassword struct{ newLogin }

func (c *changePassword) Run(s *session) error {
	s.inform(`Changing password for user "%s" ...`, c.User)
	password, err := c.password(s)
	if err != nil {
		return err
	}
	if c.GeneratePassword {
		return s.generatePassword(c.User)
	}
	return s.replacePassword(c.User, password)
}

type clearPassword struct{ forUser }

func (c *clearPassword) Run(s *session) error {
	s.inform(`Clearing password for user "%s" ...`, c.User)
	return s.replacePassword(c.User, "")
}

type authenticateUser struct{ login }

// Run checks the stored hash itself, because a user without a management tag cannot log in to the API.
func (c *authenticateUser) Run(s *session) error {
	s.inform(`Authenticating user "%s" ...`, c.User)
	password, err := c.password(s)
	if err != nil {
		return err
	}
	refused := failf(exitData, `failed to authenticate user "%s": invalid credentials`, c.User)
	var user account
	if err := s.api.Get(s.ctx, userPath(c.User), &user); management.IsNotFound(err) || (err == nil && user.Hash == "") {
		return refused
	} else if err != nil {
		return err
	}
	hash, err := base64.StdEncoding.DecodeString(user.Hash)
	if err != nil {
		return fmt.Errorf("reading the password hash: %w", err)
	}
	stored, err := auth.ImportPassword(user.Algorithm, hash)
	if err != nil {
		return err
	}
	if !stored.Matches(password) {
		return refused
	}
	return s.printMessage("Success")
}

type hashPassword struct{ secret }

func (c *hashPassword) Run(s offline) error {
	s.inform("Will hash provided password")
	password, err := c.password(s.session)
	if err != nil {
		return err
	}
	if password == "" {
		return failf(exitData, "the password must not be empty")
	}
	hash := base64.StdEncoding.EncodeToString(auth.PublicPassword(password).Hash)
	if s.wantsJSON() {
		s.printJSON(object{"result": "ok", "value": hash})
	} else {
		s.printLine(hash)
	}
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

// ensureDeleted deletes something whose absence is no error.
func (s *session) ensureDeleted(path string) error {
	if err := s.api.Delete(s.ctx, path); !management.IsNotFound(err) {
		return err
	}
	return nil
}

type listUsers struct{}

func (*listUsers) Run(s *session) error {
	s.inform("Listing users ...")
	return s.list(table{defaults: "user=name tags"}, "/users", nil)
}
