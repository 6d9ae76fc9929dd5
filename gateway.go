package leveret

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/netpoll"
)

// gateway takes the clients of one protocol on a node of a cluster, to wherever the broker is.
type gateway struct {
	*Server
	service
	standby []net.Listener // takes those that this node's own handler answers
}

// serveGateways accepts the clients of every listener.
func (s *Server) serveGateways() error {
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	operator := service{protocol: control, standby: func(s *Server) http.Handler { return admin.Standby(s.node, true) }}
	for _, v := range append(s.config.services(), operator) {
		if v.protocol == Cluster || len(s.listeners[v.protocol]) == 0 {
			continue
		}
		g := &gateway{Server: s, service: v}
		if v.standby != nil {
			g.standby = []net.Listener{newHandoff(&net.TCPAddr{})}
			s.relayed[v.protocol] = g.standby
			s.serveRequests(g.standby, v.standby(s))
		}
		s.accept(s.listeners[v.protocol], func(l net.Listener) error {
			return acceptEach(l, func(conn net.Conn) { clients.Go(func() { g.direct(ctx, conn) }) })
		})
	}
	s.onStop(func() {
		cancel()
		clients.Wait()
	})
	return nil
}

// direct hands a client to this node's broker, passes it to the leader, or tells it why there is none.
func (g *gateway) direct(ctx context.Context, conn net.Conn) {
	if g.turnsAway(g.protocol, conn) {
		return
	}
	here, err := g.node.Leads(), error(nil)
	if g.protocol != Metrics { // each node has its own
		here, err = g.node.AwaitLeader(ctx)
	}
	if here {
		if leader := g.membership.leader.Load(); leader != nil && hand(leader.listeners[g.protocol], conn) {
			return
		}
	}
	abandon := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer abandon()
	client, failure := g.shakeHands(ctx, conn)
	if failure != nil {
		_ = conn.Close()
		return
	}
	if err == nil && g.protocol != Metrics {
		if err = g.node.Relay(ctx, g.label(), client); err == nil {
			return
		}
	}
	if hand(g.standby, client) {
		return
	}
	if _ = client.SetDeadline(time.Now().Add(g.config.HandshakeTimeout)); g.refuse != nil && err != nil {
		g.refuse(client, err.Error())
		// Closing with input unread would reset the connection, and could cost the client the reason.
		if half, ok := client.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
			_, _ = io.Copy(io.Discard, client)
		}
	}
	_ = client.Close()
}

// turnsAway closes a messaging client for which there are no descriptors to spare. While it waited
// for the broker it would hold those that the log, the other nodes and an operator need.
func (s *Server) turnsAway(protocol Protocol, conn net.Conn) bool {
	isMessaging := func(v service) bool { return v.protocol == protocol && v.frontEnd != nil }
	if !netpoll.Crowds(conn) || !slices.ContainsFunc(s.config.services(), isMessaging) {
		return false
	}
	s.config.Logger.Warn("connection refused: too many open files", "remote", conn.RemoteAddr())
	_ = conn.Close()
	return true
}

// shakeHands does what comes before the protocol, as the leader would for a client of its own.
func (g *gateway) shakeHands(ctx context.Context, conn net.Conn) (_ net.Conn, err error) {
	_ = conn.SetDeadline(time.Now().Add(g.config.HandshakeTimeout)) // a connection that has failed says so when it is read
	certificates := &g.certificates.http
	if g.frontEnd != nil {
		if certificates = &g.certificates.frontEnds; g.config.ProxyProtocol {
			if conn, err = netpoll.Unproxy(conn, g.proxies); err != nil {
				return nil, err
			}
		}
	}
	if g.secure {
		secured := tls.Server(conn, following(certificates))
		if err := secured.HandshakeContext(ctx); err != nil {
			g.config.Logger.Info("TLS handshake failed", "remote", conn.RemoteAddr(), "error", err)
			return nil, err
		}
		conn = secured
	}
	return conn, conn.SetDeadline(time.Time{})
}

// acceptEach returns when l is closed. Running out of descriptors only pauses it.
func acceptEach(l net.Listener, take func(net.Conn)) error {
	const pause = 50 * time.Millisecond
	for {
		switch conn, err := l.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			time.Sleep(pause)
		case netpoll.Starves(conn):
			_ = conn.Close()
		default:
			take(conn)
		}
	}
}
