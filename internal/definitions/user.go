package definitions

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
)

// User is an account, without its permissions. What is left out stays as it is.
type User struct {
	Name             string        `json:"name"`
	Password         *string       `json:"password,omitempty"`
	PasswordHash     *string       `json:"password_hash"`
	HashingAlgorithm string        `json:"hashing_algorithm"`
	Tags             Tags          `json:"tags"`
	Limits           Object[int64] `json:"limits"`

	credential *auth.Password
}

// UserOf describes an account.
func UserOf(user *auth.User) User {
	u := User{Name: user.Name, PasswordHash: new(""), HashingAlgorithm: auth.RabbitSHA256, Tags: user.Tags, Limits: user.Limits}
	if p := user.Password; p != nil {
		u.PasswordHash, u.HashingAlgorithm = new(base64.StdEncoding.EncodeToString(p.Hash)), p.Algorithm
	}
	return u
}

// algorithmBySize is for exports that name none. RabbitMQ's hashes start with four bytes of salt.
var algorithmBySize = map[int]string{4 + md5.Size: auth.RabbitMD5, 4 + sha512.Size: auth.RabbitSHA512}

// Hash prepares the password for Put. It is slow, and must not run inside a change.
func (u *User) Hash() error {
	switch {
	case u.Password != nil && u.PasswordHash != nil:
		return errors.New("both password and password_hash are given")
	case u.Password != nil && *u.Password != "":
		u.credential = auth.NewPassword(*u.Password)
	case u.PasswordHash != nil:
		hash, err := base64.StdEncoding.DecodeString(*u.PasswordHash)
		if err != nil {
			return fmt.Errorf("password_hash is not base64: %w", err)
		}
		u.credential, err = auth.ImportPassword(cmp.Or(u.HashingAlgorithm, algorithmBySize[len(hash)], auth.RabbitSHA256), hash)
		return err
	}
	return nil
}

// samePassword reports whether two hashes are one and the same.
func samePassword(a, b *auth.Password) bool {
	return a == b || a != nil && b != nil && a.Algorithm == b.Algorithm && bytes.Equal(a.Hash, b.Hash)
}

// Put adds the user or updates them, after Hash.
func (u *User) Put(c *broker.Change) (created bool, err error) {
	old := c.User(u.Name)
	user := cmp.Or(old, &auth.User{Name: u.Name}).Clone()
	if (u.Password != nil || u.PasswordHash != nil) && !samePassword(user.Password, u.credential) {
		user.Password = u.credential
	}
	if u.Tags != nil {
		user.Tags = u.Tags
	}
	maps.Copy(user.Limits, u.Limits)
	return old == nil, c.PutUser(user)
}

// EditUser replaces a user with an edited copy.
func EditUser(c *broker.Change, name string, edit func(*auth.User) error) error {
	user := c.User(name)
	if user == nil {
		return fmt.Errorf("user '%s' not found", name)
	}
	user = user.Clone()
	if err := edit(user); err != nil {
		return err
	}
	return c.PutUser(user)
}

// Permission is what a user may do in a vhost.
type Permission struct {
	User      string        `json:"user"`
	VHost     string        `json:"vhost"`
	Configure *auth.Pattern `json:"configure"`
	Write     *auth.Pattern `json:"write"`
	Read      *auth.Pattern `json:"read"`
}

// PermissionsOf lists a user's permissions, by vhost.
func PermissionsOf(user *auth.User) (list []Permission) {
	for _, vhost := range slices.Sorted(maps.Keys(user.Permissions)) {
		p := user.Permissions[vhost]
		list = append(list, Permission{user.Name, vhost, &p.Configure, &p.Write, &p.Read})
	}
	return list
}

// Put grants the permission.
func (p *Permission) Put(c *broker.Change) (created bool, err error) {
	if p.Configure == nil || p.Write == nil || p.Read == nil {
		return false, errors.New("configure, write and read must all be given")
	}
	err = EditUser(c, p.User, func(user *auth.User) error {
		created = user.Permissions[p.VHost] == nil
		user.Permissions[p.VHost] = &auth.Permissions{Configure: *p.Configure, Write: *p.Write, Read: *p.Read}
		return nil
	})
	return created, err
}

// TopicPermission is which routing keys a user may use with a topic exchange.
type TopicPermission struct {
	User     string        `json:"user"`
	VHost    string        `json:"vhost"`
	Exchange string        `json:"exchange"`
	Write    *auth.Pattern `json:"write"`
	Read     *auth.Pattern `json:"read"`
}

// TopicPermissionsOf lists a user's topic permissions, by vhost and exchange.
func TopicPermissionsOf(user *auth.User) (list []TopicPermission) {
	for _, vhost := range slices.Sorted(maps.Keys(user.TopicPermissions)) {
		for _, exchange := range slices.Sorted(maps.Keys(user.TopicPermissions[vhost])) {
			p := user.TopicPermissions[vhost][exchange]
			list = append(list, TopicPermission{user.Name, vhost, exchange, &p.Write, &p.Read})
		}
	}
	return list
}

// Put sets the topic permission.
func (p *TopicPermission) Put(c *broker.Change) (created bool, err error) {
	if p.Write == nil || p.Read == nil {
		return false, errors.New("write and read must both be given")
	}
	if _, err := findVHost(c, p.VHost); err != nil {
		return false, err
	}
	err = EditUser(c, p.User, func(user *auth.User) error {
		topics := map[string]auth.TopicPermissions{}
		maps.Copy(topics, user.TopicPermissions[p.VHost])
		topics[p.Exchange] = auth.TopicPermissions{Write: *p.Write, Read: *p.Read}
		created = len(topics) > len(user.TopicPermissions[p.VHost])
		user.TopicPermissions[p.VHost] = topics
		return nil
	})
	return created, err
}
