package admin

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/amqp10"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// clients returns the connections that the route asks for, among those that the caller may see:
// their own, or with the monitoring tag everybody's.
func (s *Server) clients(r *request) []*broker.Client {
	_, named := r.names["connection"]
	return slices.DeleteFunc(s.broker.Clients(), func(c *broker.Client) bool {
		who := c.Identity()
		return !who.User.Is(r.who) && !r.monitors() || !r.wants("vhost", who.VHost) || !r.wants("user", who.User.Name()) ||
			named && !r.wants("connection", c.Name())
	})
}

func hostAndPort(address string) (string, int) {
	host, port, _ := net.SplitHostPort(address) // an address of another kind shows as empty
	number, _ := strconv.Atoi(port)
	return host, number
}

func connectionDetails(c *broker.Client) object {
	details := object{"name": c.Name()}
	if peer := c.Identity().Peer; peer != nil {
		details["peer_host"], details["peer_port"] = hostAndPort(peer.Remote.String())
		if name, given := peer.Properties.Get("connection_name"); given && name.Kind == proto.KindString {
			details["user_provided_name"] = string(name.Data)
		}
	}
	return details
}

var octetNames = []string{"recv_oct", "send_oct"}

func readConnection(c *broker.Client) reading {
	traffic := c.Identity().Peer.Traffic
	return reading{float64(traffic.BytesIn()), float64(traffic.BytesOut())}
}

func (s *Server) describeConnection(r *request, c *broker.Client) object {
	info, connection := c.Info(), connectionDetails(c)
	peer := info.Peer
	connection["host"], connection["port"] = hostAndPort(peer.Local.String())
	connection["vhost"], connection["user"], connection["node"] = info.VHost, info.User.Name(), s.node
	connection["protocol"], connection["type"], connection["state"] = peer.Protocol, "network", "running"
	connection["auth_mechanism"], connection["client_properties"] = peer.Mechanism, jsontable.Table(peer.Properties)
	connection["frame_max"], connection["channel_max"], connection["timeout"] = peer.FrameMax, peer.ChannelMax, peer.Heartbeat.Seconds()
	connection["channels"], connection["connected_at"] = len(info.Channels), info.ConnectedAt.UnixMilli()
	if id, given := peer.Properties.Get("client_id"); given && strings.Contains(peer.Protocol, "MQTT") {
		connection["client_id"] = string(id.Data)
	}
	if id, speaks := amqp10.ContainerID(c); speaks {
		connection["container_id"] = id
	}
	if info.Blocked {
		connection["state"] = "blocked"
	}
	connection["user_who_performed_action"] = info.User.Name()
	describeTLS(connection, peer.TLS)
	t := s.trend(s.broker.VHost(info.VHost), c, readConnection(c))
	return t.describe(connection, 0, octetNames, r.octets)
}

func describeTLS(connection object, state *tls.ConnectionState) {
	for _, name := range []string{"ssl_protocol", "ssl_cipher", "ssl_key_exchange", "ssl_hash", "peer_cert_subject", "peer_cert_issuer", "peer_cert_validity"} {
		connection[name] = nil
	}
	connection["ssl"] = state != nil
	if state == nil {
		return
	}
	suite := tls.CipherSuiteName(state.CipherSuite)
	connection["ssl_protocol"], connection["ssl_cipher"] = tls.VersionName(state.Version), suite
	connection["ssl_key_exchange"], connection["ssl_hash"] = state.CurveID.String(), suite[strings.LastIndex(suite, "_")+1:]
	if len(state.PeerCertificates) > 0 {
		leaf := state.PeerCertificates[0]
		connection["peer_cert_subject"], connection["peer_cert_issuer"] = leaf.Subject.String(), leaf.Issuer.String()
		connection["peer_cert_validity"] = leaf.NotBefore.UTC().Format(time.RFC3339) + " - " + leaf.NotAfter.UTC().Format(time.RFC3339)
	}
}

// connectionTexts returns the user of a connection, and what its client calls itself.
func connectionTexts(c *broker.Client) []string {
	who := c.Identity()
	name, _ := who.Peer.Properties.Get("connection_name")
	product, _ := who.Peer.Properties.Get("product")
	container, _ := amqp10.ContainerID(c)
	return []string{who.User.Name(), string(name.Data), string(product.Data), container}
}

func (s *Server) listConnections(r *request) error {
	return listing[*broker.Client]{
		identify: func(c *broker.Client) (string, string) { return c.Identity().VHost, c.Name() },
		describe: func(c *broker.Client) any { return s.describeConnection(r, c) },
		texts:    connectionTexts,
	}.send(r, slices.Values(s.clients(r)))
}

func (s *Server) getConnection(r *request) error {
	clients := s.clients(r)
	if len(clients) == 0 {
		return errNotFound
	}
	return r.reply(s.describeConnection(r, clients[0]))
}

func (s *Server) listSessions(r *request) error {
	clients := s.clients(r)
	if len(clients) == 0 {
		return errNotFound
	}
	return r.reply(amqp10.Sessions(clients[0]))
}

// closeConnections lets users close their own, and administrators anybody's.
func (s *Server) closeConnections(r *request) error {
	clients := s.clients(r)
	user, byUser := r.names["user"]
	if !byUser {
		if len(clients) == 0 {
			return errNotFound
		}
		user = clients[0].Identity().User.Name()
	}
	if user != r.user.Name && !r.administers() {
		return refused("User not authorised to access object")
	}
	reason := cmp.Or(r.Header.Get("X-Reason"), "Closed via management plugin")
	for _, c := range clients {
		c.KickFor(r.actor(), refusal.New(refusal.Dismissed, "%s", reason))
	}
	return r.done(nil)
}
