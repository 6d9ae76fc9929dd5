package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/ctl/management"
)

// temporaryMark is the tag of a temporary user, and the start of their name.
const temporaryMark = "leveret-migrate"

// end is one of the two brokers.
type end struct {
	role string
	api  *management.Client
	// amqp has no login until one is given or made.
	amqp *url.URL
	// temporaryUser is empty if the operator gave the login.
	temporaryUser string
}

// locate finds where the broker serves AMQP, unless that is given.
func (e *end) locate(given string, overview management.Overview) (err error) {
	if given != "" {
		e.amqp, err = url.Parse(given)
		if err != nil || (e.amqp.Scheme != "amqp" && e.amqp.Scheme != "amqps") || e.amqp.Host == "" || len(e.amqp.Path) > 1 {
			return errors.New("the URL must look like amqp://host:5672, with no vhost")
		}
		return nil
	}
	for _, l := range overview.Listeners {
		scheme, ok := map[string]string{"amqp": "amqp", "amqp/ssl": "amqps"}[l.Protocol]
		if !ok || l.Node != overview.Node {
			continue
		}
		host := e.api.Host
		if host == "" {
			if host = l.Address; net.ParseIP(host).IsUnspecified() {
				host = "localhost"
			}
		}
		// Use TLS if the API is reached with it.
		if e.amqp == nil || (e.amqp.Scheme != scheme && (scheme == "amqps") == e.api.Secure) {
			e.amqp = &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(l.Port))}
		}
	}
	if e.amqp == nil {
		return fmt.Errorf("the %s reports no AMQP listener, so its address must be given", e.role)
	}
	return nil
}

func isTemporaryUser(user object) bool {
	tags, _ := user["tags"].([]any)
	// RabbitMQ 3.8 gives the tags as one string.
	tagged := slices.Contains(tags, any(temporaryMark)) || strings.Contains(text(user, "tags"), temporaryMark)
	return tagged && strings.HasPrefix(text(user, "name"), temporaryMark+"-")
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
		return fmt.Errorf("removing the temporary user %s from the %s: %w", name, e.role, err)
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
	body := object{"password": password, "tags": strings.Join(append(tags, temporaryMark), ",")}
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

func (e *end) connect(ctx context.Context, vhost string) (*amqp.Connection, error) {
	if e.temporaryUser != "" {
		everything := auth.Permissions{Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}
		if err := e.api.Put(ctx, management.Path("permissions", vhost, e.temporaryUser), everything); err != nil {
			return nil, fmt.Errorf("letting the temporary user into the %s: %w", e.role, err)
		}
	}
	connection, err := amqp.DialConfig(e.amqp.String(), amqp.Config{
		Vhost:           vhost,
		TLSClientConfig: e.api.TLS.Clone(),
		Properties:      amqp.Table{"connection_name": "leveretctl migrate"},
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to the %s at %s: %w", e.role, e.amqp.Host, err)
	}
	return connection, nil
}
