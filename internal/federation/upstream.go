package federation

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

// The components of the vhost parameters that define upstreams, and named lists of them.
const (
	UpstreamComponent = "federation-upstream"
	SetComponent      = "federation-upstream-set"
)

const (
	// everyUpstream is the set that needs no parameter.
	everyUpstream         = "all"
	defaultReconnectDelay = 5 * time.Second
	maxHopsLimit          = 100
	unset                 = -1
)

// upstream is a parameter of UpstreamComponent, with what a set's member changes in it.
type upstream struct {
	addresses       relay.Addresses
	exchange, queue string // empty for the federated one's own name
	consumerTag     string
	paused          bool

	prefetch       relay.Prefetch
	reconnectDelay time.Duration
	trustUserID    bool

	// These are for exchanges.
	maxHops             int64
	expires, messageTTL int64 // in milliseconds, or unset
	queueType           string
	keepsQueue          bool
}

// parseUpstream reads an upstream of vhost. member is its entry in a set, or nil.
func parseUpstream(vhost string, p broker.Parameter, member json.RawMessage) (*upstream, error) {
	f := relay.ReadFields(p.Value)
	addresses := f.Addresses("uri", p.Owner, func(a *relay.Address) {
		if !a.HasVHost {
			a.VHost = vhost
		}
		if !a.HasLogin && !a.External && relay.MayBeGuest(p.Owner) {
			a.User, a.Password = auth.GuestUser, "guest"
		}
	})
	paused := f.Flag(relay.PausedKey)
	if member != nil {
		overrides, _ := readMember(member)
		f.Override(overrides)
	}
	u := readOptions(f)
	u.addresses, u.paused = addresses, paused
	return u, f.Finish()
}

// readOptions reads the keys that a set's member may have too.
func readOptions(f *relay.Fields) *upstream {
	f.AckMode()
	// A link has one channel, and waits for an answer only after a batch of bindings, so these two have nothing to choose.
	f.Choice("channel-use-mode", "multiple", "single")
	f.Flag("bind-nowait")
	return &upstream{
		exchange:       string(f.Name("exchange")),
		queue:          string(f.Name("queue")),
		consumerTag:    string(f.Name("consumer-tag")),
		prefetch:       f.Prefetch("prefetch-count"),
		reconnectDelay: max(f.ReconnectDelay(defaultReconnectDelay), relay.MinReconnectDelay),
		trustUserID:    f.Flag("trust-user-id"),
		maxHops:        f.Number("max-hops", 1, 1, maxHopsLimit),
		expires:        f.Number("expires", unset, 1, math.MaxInt64),
		messageTTL:     f.Number("message-ttl", unset, 0, math.MaxInt64),
		queueType:      f.Choice("queue-type", "classic", "quorum"),
		keepsQueue:     f.Choice("resource-cleanup-mode", "default", "never") == "never",
	}
}

// readMember returns the name of a set's member, and its other keys.
func readMember(member json.RawMessage) (overrides *relay.Fields, name string) {
	overrides = relay.ReadFields(member)
	name = string(overrides.Name("upstream"))
	if name == "" {
		overrides.Fail("upstream", errors.New("the name of an upstream is required"))
	}
	return overrides, name
}

func readSet(value json.RawMessage) (members []json.RawMessage, err error) {
	if json.Unmarshal(value, &members) != nil {
		return nil, errors.New(`must be a list such as [{"upstream": "NAME"}]`)
	}
	return members, nil
}

func checkSet(p broker.Parameter) error {
	if p.Name == everyUpstream {
		return fmt.Errorf("the set '%s' is built in, and has every upstream", everyUpstream)
	}
	members, err := readSet(p.Value)
	for i, member := range members {
		f, _ := readMember(member)
		readOptions(f)
		if err := f.Finish(); err != nil {
			return fmt.Errorf("member %d: %w", i+1, err)
		}
	}
	return err
}

// Validate says what is wrong with an upstream or a set. What a URI may hold depends on the parameter's Owner.
func Validate(p broker.Parameter) (err error) {
	if p.Component == SetComponent {
		err = checkSet(p)
	} else {
		_, err = parseUpstream("", p, nil)
	}
	if err != nil {
		return fmt.Errorf("Validation failed: %w", err) //nolint:staticcheck // clients look for RabbitMQ's words
	}
	return nil
}

// Redact returns an upstream's parameter without its passwords.
func Redact(value json.RawMessage) json.RawMessage { return relay.Redact(value, "uri") }
