package broker

import (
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
	if user, v := c.access().User(), c.vhost; c.peer != nil {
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
		if c.peer != nil {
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
	info := ClientInfo{Identity: c.Identity(), ConnectedAt: time.Unix(0, c.connectedAt), Blocked: c.blocked.Load()}
	c.BetweenTurns(func() {
		for _, ch := range c.sortedChannels() {
			info.Channels = append(info.Channels, ch.info())
		}
	})
	return info
}

// BetweenTurns calls look once the client's turn has ended. It gives up on one that does not end,
// such as the caller's own or one that waits for a frozen disk.
func (c *Client) BetweenTurns(look func()) {
	const patience, poll = 2 * time.Second, 100 * time.Microsecond
	for began := time.Now(); !c.turnLock.TryLock(); time.Sleep(poll) {
		if time.Since(began) > patience {
			return
		}
	}
	defer c.turnLock.Unlock()
	look()
}
