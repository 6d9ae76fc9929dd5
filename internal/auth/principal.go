package auth

import (
	"encoding/json"
	"strings"
	"time"
)

// Directory finds the broker's own users.
type Directory interface {
	// User returns nil if there is none of that name.
	User(name string) *User
}

// Principal is who has logged in. The zero value may do nothing.
type Principal struct {
	name     string
	operator bool
	external *external
	clientID string
}

// external is a user whom a back end vouches for. It has its scopes and nothing of any local user's.
type external struct {
	user    *User
	scopes  []string
	expires time.Time
}

// Local returns the principal of one of the broker's own users. Its rights follow that user's as they change.
func Local(name string) Principal { return Principal{name: name} }

// Operator returns the principal of whoever owns the data directory, who is not held to permissions.
func Operator() Principal { return Principal{operator: true} }

// External returns the principal of a back end's user, whose scopes come from [ExpandScopes].
func External(name string, scopes []string, expires time.Time) Principal {
	user := &User{Name: name}
	for _, scope := range scopes {
		if tag, ok := strings.CutPrefix(scope, tagScope); ok {
			user.Tags = append(user.Tags, tag)
		}
	}
	return Principal{name: name, external: &external{user, scopes, expires}}
}

// WithClientID returns p for a connection that has an identifier, which is {client_id} in topic permissions.
func (p Principal) WithClientID(id string) Principal {
	p.clientID = id
	return p
}

// Name returns the user's name, which is empty for the operator.
func (p Principal) Name() string { return p.name }

// IsOperator reports whether p came from [Operator].
func (p Principal) IsOperator() bool { return p.operator }

// IsLocal reports whether p is one of the broker's own users.
func (p Principal) IsLocal() bool { return p.name != "" && p.external == nil }

// Is reports whether two logins are the same user's.
func (p Principal) Is(other Principal) bool {
	return p.name == other.name && p.operator == other.operator && p.IsLocal() == other.IsLocal()
}

// Expires returns when the login ends, or the zero time if it does not.
func (p Principal) Expires() time.Time {
	if p.external == nil {
		return time.Time{}
	}
	return p.external.expires
}

var operatorUser = &User{Tags: []string{TagAdministrator, TagImpersonator}}

// User returns the account as it is now, or nil if there is none. An external user has none while a local
// one has the name, which would let it pass for that one in user_id, in limits and in logs.
func (p Principal) User(users Directory) *User {
	if p.operator {
		return operatorUser
	}
	local := users.User(p.name)
	switch {
	case p.external == nil:
		return local
	case local == nil:
		return p.external.user
	}
	return nil
}

// Enters reports whether Access would return something. The user is what User has returned.
func (p Principal) Enters(user *User, vhost string) bool {
	if p.external != nil {
		return grantsIn(vhost, p.external.scopes) != nil
	}
	return p.operator || user.Permissions[vhost] != nil
}

// Access returns what the principal may do in a vhost now, or nil if it may not connect to it.
func (p Principal) Access(users Directory, vhost string) *Access {
	user := p.User(users)
	switch {
	case user == nil || !p.Enters(user, vhost):
		return nil
	case p.operator:
		return &Access{user: user, permissions: &Permissions{Configure: Everything, Write: Everything, Read: Everything}}
	case p.external != nil:
		return &Access{user: user, grants: grantsIn(vhost, p.external.scopes)}
	}
	a := &Access{user: user, permissions: user.Permissions[vhost]}
	for exchange, topic := range user.TopicPermissions[vhost] {
		if a.topics == nil {
			a.topics = make(map[string]TopicPermissions)
		}
		a.topics[exchange] = topic.Expand(user.Name, vhost, p.clientID)
	}
	return a
}

// notLocal starts an owner that is not a local user. It is not UTF-8, so no user's name can.
const notLocal = "\xff"

// Owner returns what to store with a parameter that will act for p. A local user is stored by name. An
// external one cannot be asked for again, so it is stored with the scopes that it has now.
func (p Principal) Owner() string {
	switch {
	case p.operator || p.IsLocal():
		return p.name
	case p.external == nil:
		return notLocal
	}
	encoded, _ := json.Marshal(append([]string{p.name}, p.external.scopes...)) // strings always encode
	return notLocal + string(encoded)
}

// FromOwner returns the principal that a stored parameter acts as. The operator's have no owner.
func FromOwner(owner string) Principal {
	encoded, isExternal := strings.CutPrefix(owner, notLocal)
	var nameAndScopes []string
	switch {
	case owner == "":
		return Operator()
	case !isExternal:
		return Local(owner)
	case json.Unmarshal([]byte(encoded), &nameAndScopes) != nil || len(nameAndScopes) == 0:
		return Principal{}
	}
	return External(nameAndScopes[0], nameAndScopes[1:], time.Time{})
}
