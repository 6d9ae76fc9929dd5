// Package auth says who a user is and what they may do. It stores nothing: a [User] is a value
// that is never changed once shared, and the broker replaces it whole.
package auth

import (
	"maps"
	"slices"
)

// RabbitMQ's tags. Each of the first four includes the rights of management.
const (
	TagAdministrator = "administrator"
	TagMonitoring    = "monitoring"
	TagPolicymaker   = "policymaker"
	TagManagement    = "management"
	TagImpersonator  = "impersonator"
)

// User is an account.
type User struct {
	Name     string    `json:"name"`
	Password *Password `json:"password"`
	Tags     []string  `json:"tags"`
	// Limits holds max-connections and max-channels.
	Limits map[string]int64 `json:"limits"`
	// Permissions is by vhost. A user without an entry cannot connect to that vhost.
	Permissions map[string]*Permissions `json:"permissions"`
	// TopicPermissions is by vhost, then by exchange.
	TopicPermissions map[string]map[string]TopicPermissions `json:"topic_permissions"`
}

// Clone returns a copy whose maps exist and may be changed.
func (u *User) Clone() *User {
	c := &User{
		Name: u.Name, Password: u.Password, Tags: slices.Clone(u.Tags),
		Limits: map[string]int64{}, Permissions: map[string]*Permissions{}, TopicPermissions: map[string]map[string]TopicPermissions{},
	}
	maps.Copy(c.Limits, u.Limits)
	maps.Copy(c.Permissions, u.Permissions)
	for vhost, exchanges := range u.TopicPermissions {
		c.TopicPermissions[vhost] = maps.Clone(exchanges)
	}
	return c
}

// HasTag reports whether the user has any of the tags.
func (u *User) HasTag(tags ...string) bool {
	return slices.ContainsFunc(u.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

// Credential returns the user's password. A nil user has none, which matches nothing.
func (u *User) Credential() *Password {
	if u == nil {
		return nil
	}
	return u.Password
}
