package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

// end is one of the two brokers.
type end struct {
	role string
	api  *management.Client

	// These are as the survey found them.
	overview    management.Overview
	definitions export
	queues      []queue

	// amqp has no login until one is given or made.
	amqp *url.URL
	// temporaryUser is empty if the operator gave the login.
	temporaryUser string
}

func (e *end) survey(ctx context.Context) (err error) {
	if e.overview, err = e.api.Overview(ctx); err != nil {
		return fmt.Errorf("asking the %s: %w", e.role, err)
	}
	if err := e.api.Get(ctx, "/definitions", &e.definitions); err != nil {
		return fmt.Errorf("reading the %s's definitions, which takes an administrator: %w", e.role, err)
	}
	if err := e.api.Get(ctx, "/queues?columns="+queueColumns, &e.queues); err != nil {
		return fmt.Errorf("listing the %s's queues: %w", e.role, err)
	}
	return nil
}

// checkIsCurrent refuses RabbitMQ, and a Leveret from before imports could be checked:
// neither can pause a shovel or keep a moved message's exchange.
func (e *end) checkIsCurrent(ctx context.Context) error {
	_, err := e.api.CheckImport(ctx, export{"queues": []any{}})
	if refusal, ok := errors.AsType[*management.Refusal](err); ok && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusMethodNotAllowed) {
		return fmt.Errorf("the %s is %s %s, and must be a Leveret as new as this leveretctl", e.role, e.overview.ProductName, e.overview.ProductVersion)
	}
	return e.blame(err)
}

func (e *end) hasExchangeType(name string) bool {
	return slices.Contains(e.overview.ExchangeTypes, struct{ Name string }{name})
}

// locate finds where the broker serves AMQP, unless that is given.
func (e *end) locate(given string) (err error) {
	if given != "" {
		e.amqp, err = url.Parse(given)
		if err != nil || (e.amqp.Scheme != "amqp" && e.amqp.Scheme != "amqps") || e.amqp.Host == "" || len(e.amqp.Path) > 1 {
			return errors.New("the URL must look like amqp://host:5672, with no vhost")
		}
		return nil
	}
	for _, l := range e.overview.Listeners {
		scheme, ok := map[string]string{"amqp": "amqp", "amqp/ssl": "amqps"}[l.Protocol]
		if !ok || l.Node != e.overview.Node {
			continue
		}
		host := cmp.Or(e.api.Host, l.Address) // the control socket has no host
		if e.api.Host == "" && net.ParseIP(host).IsUnspecified() {
			host = "localhost"
		}
		securedLikeAPI := (scheme == "amqps") == e.api.Secure
		if e.amqp == nil || securedLikeAPI && e.amqp.Scheme != scheme {
			e.amqp = &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(l.Port))}
		}
	}
	if e.amqp == nil {
		return fmt.Errorf("the %s reports no AMQP listener, so its address must be given", e.role)
	}
	return nil
}
