package ctl

import (
	"encoding/base64"
	"fmt"
	"net/http"

	"golang.org/x/term"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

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
	s.printValue("password", generated.Password)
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
	s.printValue("value", base64.StdEncoding.EncodeToString(auth.PublicPassword(password).Hash))
	return nil
}
