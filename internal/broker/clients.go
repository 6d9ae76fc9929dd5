package broker

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/refusal"
)

type userUsage struct {
	connections int // guarded by Broker.clientsMu
	channels    atomic.Int64
}

func (b *Broker) register(c *Client) error {
	b.clientsMu.Lock()
	defer b.clientsMu.Unlock()
	if b.stopping.Load() {
		return errShutdown
	}
	if user, v := c.access().User(), c.vhost; c.identity.Peer != nil {
		if limit, full := reached(v.rules.Load().limits, LimitConnections, v.connections); full {
			return refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", v.name, user.Name, limit).Because(refusal.AtLimit)
		}
		if c.usage = b.usage[user.Name]; c.usage == nil {
			c.usage = &userUsage{}
		}
		if limit, full := reached(user.Limits, LimitConnections, c.usage.connections); full {
			return refusal.New(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", user.Name, limit).Because(refusal.AtLimit)
		}
		b.usage[user.Name] = c.usage
		c.usage.connections++
		v.connections++
		b.totals[ConnectionsOpened].Add(1)
	}
	b.clients[c] = struct{}{}
	return nil
}

func (b *Broker) unregister(c *Client) {
	b.clientsMu.Lock()
	defer b.clientsMu.Unlock()
	if c.usage != nil {
		if c.usage.connections--; c.usage.connections == 0 {
			delete(b.usage, c.access().User().Name)
		}
		c.vhost.connections--
		b.totals[ConnectionsClosed].Add(1)
	}
	if delete(b.clients, c); len(b.clients) == 0 && b.noClients != nil {
		close(b.noClients)
		b.noClients = nil
	}
}

// eachClient visits the clients under clientsMu.
func (b *Broker) eachClient(visit func(*Client)) {
	b.clientsMu.Lock()
	defer b.clientsMu.Unlock()
	for c := range b.clients {
		visit(c)
	}
}

// Clients returns the network clients, in no order.
func (b *Broker) Clients() (clients []*Client) {
	b.eachClient(func(c *Client) {
		if c.identity.Peer != nil {
			clients = append(clients, c)
		}
	})
	return clients
}

// ClientInfo is a client at one moment.
type ClientInfo struct {
	Identity
	ConnectedAt time.Time
	Blocked     bool
	Channels    []ChannelInfo // by number
}

// Info describes the client. Any goroutine may call it.
func (c *Client) Info() ClientInfo {
	info := ClientInfo{Identity: c.identity, ConnectedAt: c.connectedAt, Blocked: c.blocked.Load()}
	c.BetweenTurns(func() {
		for _, number := range slices.Sorted(maps.Keys(c.channels)) {
			info.Channels = append(info.Channels, c.channels[number].info())
		}
	})
	return info
}

// BetweenTurns calls look once the client's turn has ended. It gives up on one that does not end,
// such as the caller's own or one that waits for a frozen disk.
func (c *Client) BetweenTurns(look func()) {
	const patience = 2 * time.Second
	select {
	case c.turnLock <- struct{}{}:
	default:
		select {
		case c.turnLock <- struct{}{}:
		case <-time.After(patience):
			return
		}
	}
	defer func() { <-c.turnLock }()
	look()
}
