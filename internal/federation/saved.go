package federation

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

const (
	// savedComponent is the component of the global parameters that hold savedLinks.
	savedComponent = "federation-state"
	// nameComponent is that of the one which holds the name that this broker's queues have at upstreams.
	nameComponent = "federation-name"
)

// savedLink is what an exchange's link keeps on disk about what it has made at the upstream.
type savedLink struct {
	// Upstream and Owner are the upstream's parameter. They outlive it until Queue has been removed.
	Upstream json.RawMessage `json:"upstream"`
	Member   json.RawMessage `json:"member,omitempty"`
	Owner    []byte          `json:"owner"` // not always UTF-8

	Queue string `json:"queue"`
	// SecondGate says which of the two gates has all the bindings.
	SecondGate bool `json:"second_gate,omitempty"`
}

func (s *savedLink) gates() (inUse, spare string) {
	if s.SecondGate {
		return s.Queue + " B", s.Queue + " A"
	}
	return s.Queue + " A", s.Queue + " B"
}

// load reads x.saved, and returns the upstream that it was saved under, or nil if there is none.
func (x *exchangeLink) load() *upstream {
	var saved savedLink
	var before *upstream
	usable := x.disk.Load(&saved, func() (err error) {
		before, err = parseUpstream(x.key.vhost, broker.Parameter{Value: saved.Upstream, Owner: string(saved.Owner)}, saved.Member)
		return err
	})
	if !usable {
		return nil
	}
	x.saved = saved
	return before
}

// restore takes up what was saved, unless the upstream has been given another address since.
func (x *exchangeLink) restore(ctx context.Context) {
	if before := x.load(); before != nil && !before.addresses.Overlap(x.plan.addresses) {
		x.release(ctx, before)
	}
}

// cleanUp is for a link that is no longer wanted.
func (x *exchangeLink) cleanUp(ctx context.Context) {
	if before := x.load(); before != nil {
		x.release(ctx, before)
	}
}

// release removes what the link has made at an upstream, and then what was saved.
func (x *exchangeLink) release(ctx context.Context, from *upstream) {
	dialer := x.relay.Dialer
	dialer.Owner = string(x.saved.Owner)
	v := dialer.Broker.VHost(x.key.vhost)
	exchangeIsGone := v == nil || v.Exchange(x.key.name) == nil
	deleteGates := func(ctx context.Context, e relay.End) error {
		inUse, spare := x.saved.gates()
		return cmp.Or(e.DeleteExchange(ctx, inUse), e.DeleteExchange(ctx, spare))
	}
	if !from.keepsQueue && !dialer.Release(ctx, from.addresses, x.saved.Queue, exchangeIsGone, deleteGates) {
		return // the next start tries again
	}
	x.saved = savedLink{}
	x.disk.Delete()
}

// claimQueue names the link's queue, and saves what is needed to remove it.
func (x *exchangeLink) claimQueue() error {
	if x.saved.Queue == "" {
		self, err := nameAtUpstreams(x.relay.Broker)
		if err != nil {
			return err
		}
		k := x.key
		name := k.upstreamName + " -> " + strings.Join([]string{self, k.vhost, k.name, k.upstream}, ":")
		// The suffix leaves room for that of a gate.
		x.saved.Queue = strings.TrimSuffix(broker.QueueName("federation: ", strings.ToValidUTF8(name, k.id()), " A"), " A")
	}
	x.saved.Upstream, x.saved.Member, x.saved.Owner = x.plan.parameter.Value, x.plan.member, []byte(x.plan.parameter.Owner)
	return x.disk.Save(&x.saved)
}

// nameAtUpstreams returns a name that is made once for a data directory. The cluster's name would not do: it changes with
// a container's host name, and two brokers that had the same would share one queue, and each get half of its messages.
func nameAtUpstreams(b *broker.Broker) (name string, err error) {
	err = b.Administer(func(c *broker.Change) error {
		if value := c.Parameter(nil, nameComponent, ""); value != nil {
			return json.Unmarshal(value, &name)
		}
		name = b.ClusterName() + "." + strings.ToLower(rand.Text()[:8])
		value, _ := json.Marshal(name) // a string always encodes
		_, err := c.PutParameter(nil, broker.Parameter{Component: nameComponent, Value: value})
		return err
	})
	return name, err
}
