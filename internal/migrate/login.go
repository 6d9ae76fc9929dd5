package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

// temporaryMark is the tag of a temporary user, and the start of their name.
const temporaryMark = "leveret-migrate"

func isTemporaryUser(user object) bool {
	return hasTag(user, temporaryMark) && strings.HasPrefix(text(user, "name"), temporaryMark+"-")
}

// removeLeftovers deletes the users of earlier runs. That also closes their connections, should any linger.
func (e *end) removeLeftovers(ctx context.Context) error {
	var users []object
	if err := e.api.Get(ctx, "/users", &users); err != nil {
		return fmt.Errorf("listing the %s's users: %w", e.role, err)
	}
	for _, user := range users {
		if isTemporaryUser(user) {
			if err := e.removeUser(ctx, text(user, "name")); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *end) removeUser(ctx context.Context, name string) error {
	if err := e.api.Delete(ctx, management.Path("users", name)); err != nil && !management.IsNotFound(err) {
		return fmt.Errorf("removing user %s from the %s: %w", name, e.role, err)
	}
	return nil
}

// addLogin makes a temporary user, unless there is a login already. Real users' permissions stay as they are.
func (e *end) addLogin(ctx context.Context, tags ...string) error {
	if e.amqp.User != nil {
		return nil
	}
	name, password := temporaryMark+"-"+strings.ToLower(rand.Text()[:8]), rand.Text()
	e.temporaryUser, e.amqp.User = name, url.UserPassword(name, password)
	hash := auth.PublicPassword(password) // a random password needs no slow hash
	body := object{"password_hash": hash.Hash, "hashing_algorithm": hash.Algorithm, "tags": strings.Join(append(tags, temporaryMark), ",")}
	if err := e.api.Put(ctx, management.Path("users", name), body); err != nil {
		return fmt.Errorf("adding a temporary user to the %s: %w", e.role, err)
	}
	return nil
}

func (e *end) removeLogin(ctx context.Context) error {
	if e.temporaryUser == "" {
		return nil
	}
	return e.removeUser(ctx, e.temporaryUser)
}

// admit lets the temporary user, if there is one, into a vhost.
func (e *end) admit(ctx context.Context, vhost string) error {
	if e.temporaryUser == "" {
		return nil
	}
	everything := auth.Permissions{Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}
	if err := e.api.Put(ctx, management.Path("permissions", vhost, e.temporaryUser), everything); err != nil {
		return fmt.Errorf("letting the temporary user into the %s: %w", e.role, err)
	}
	return nil
}
