package admin

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Entrance is the node that has taken a request. In a cluster it may have passed the request on to the leader.
type Entrance struct {
	Node      string
	PID       int
	Started   time.Time
	DataDir   string
	Listeners []Listener
	// CertificateExpiry is when the certificate that TLS listeners present runs out. It is zero without TLS.
	CertificateExpiry time.Time
}

// Listener is an address that a node serves.
type Listener struct {
	Protocol string // as RabbitMQ names it, such as amqp/ssl
	Address  string
	TLS      bool
}

// EntranceAddr is the local address of a connection that another node has passed on.
type EntranceAddr struct {
	net.Addr
	Entrance Entrance
}

// self describes the node that runs the broker.
func (s *Server) self() Entrance {
	self := s.options.Self()
	self.Node = s.node
	return self
}

func (s *Server) entrance(r *request) Entrance {
	if address, ok := r.Context().Value(http.LocalAddrContextKey).(*EntranceAddr); ok {
		return address.Entrance
	}
	return s.self()
}

func (e Entrance) describeListeners() []object {
	listeners := []object{}
	for _, l := range e.Listeners {
		host, port := hostAndPort(l.Address)
		listeners = append(listeners, object{
			"node": e.Node, "protocol": l.Protocol, "ip_address": host, "port": port,
			"tls": l.TLS,
		})
	}
	return listeners
}

// describeContexts lists the HTTP listeners once more, as RabbitMQ does.
func (e Entrance) describeContexts() []object {
	contexts := []object{}
	for _, l := range e.Listeners {
		if host, port := hostAndPort(l.Address); strings.HasPrefix(l.Protocol, "http") && !strings.Contains(l.Protocol, "/web-") {
			contexts = append(contexts, object{
				"node": e.Node, "description": "Leveret " + l.Protocol, "protocol": l.Protocol, "path": "/", "ip": host, "port": strconv.Itoa(port),
			})
		}
	}
	return contexts
}
