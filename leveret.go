// Package leveret starts a whole broker inside the calling process: the same one that the leveret
// command runs, on real sockets and a real directory.
//
// A [Server]'s methods may be called from any goroutine. It changes nothing that belongs to the
// whole process, such as signal handlers or the runtime's settings, so several can run at once.
package leveret

import (
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/metrics"
	"github.com/leveretmq/leveret/internal/session"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/netpoll"
)

// Version is Leveret's release.
const Version = "0.1.0"

// shutdownGrace is how long clients have to answer the broker's goodbye, or to finish a request.
const shutdownGrace = time.Second

// Server is a running broker.
type Server struct {
	// Set by Start, and not changed afterwards.
	config       Config
	listeners    map[Protocol][]net.Listener
	certificates certificates
	commits      *metrics.Commits
	broker       *broker.Broker
	loops        *netpoll.Server
	shovels      *shovel.Supervisor

	accepting sync.WaitGroup

	mu      sync.RWMutex   // read-locked while a probe uses the broker
	closers []func() error // run last to first; nil once closed
}

// Start opens the data directory and the listeners. Clients can connect when it returns.
func Start(config Config) (*Server, error) {
	s := &Server{config: config, listeners: make(map[Protocol][]net.Listener), commits: metrics.NewCommits()}
	maps.Copy(s.listeners, config.Listeners)
	for _, step := range []func() error{
		s.config.complete, s.Reload, s.openDirectory, s.listen, s.openBroker, s.serveAMQP, s.startShovels, s.serveHTTP,
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Server) serveAMQP() (err error) {
	c := &s.config
	s.loops, err = netpoll.NewServer(netpoll.Options{
		Loops: c.Loops, MaxConnections: c.MaxConnections, LargestWriteBytes: s.broker.MaxMessageBytes(), Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	s.onClose(func() error {
		select {
		case <-s.broker.Shutdown():
		case <-time.After(shutdownGrace):
		}
		return s.loops.Close()
	})
	options := &session.Options{
		Broker: s.broker, Logger: c.Logger, Version: Version, Heartbeat: max(c.Heartbeat, 0), ChannelMax: c.ChannelMax,
		HandshakeTimeout: c.HandshakeTimeout, CertificateUser: certificateUsers[c.TLSLoginFrom],
	}
	open := func(conn *netpoll.Conn) netpoll.Handler { return session.New(conn, options) }
	s.accept(s.listeners[AMQP], func(l net.Listener) error { return s.loops.Serve(l, open) })
	s.accept(s.listeners[AMQPS], func(l net.Listener) error {
		return s.loops.ServeTLS(l, following(&s.certificates.amqp), c.HandshakeTimeout, open)
	})
	return nil
}

func (s *Server) startShovels() error {
	s.shovels = shovel.Start(s.broker, s.config.Logger)
	s.onStop(s.shovels.Close)
	return nil
}

// accept serves each listener until it is closed.
func (s *Server) accept(listeners []net.Listener, serve func(net.Listener) error) {
	for _, l := range listeners {
		s.accepting.Go(func() {
			if err := serve(l); err != nil && !errors.Is(err, net.ErrClosed) {
				s.config.Logger.Error("a listener has failed", "address", l.Addr(), "error", err)
			}
		})
	}
}

// Config returns the settings in effect, with the defaults filled in.
func (s *Server) Config() Config { return s.config }

// Addresses returns where a protocol is served, each as host:port.
func (s *Server) Addresses(protocol Protocol) (addresses []string) {
	for _, l := range s.listeners[protocol] {
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// AMQPAddresses returns where AMQP is served without TLS.
func (s *Server) AMQPAddresses() []string { return s.Addresses(AMQP) }

// HTTPAddresses returns where HTTP is served without TLS.
func (s *Server) HTTPAddresses() []string { return s.Addresses(HTTP) }

// URL returns the URL of the first AMQP listener, with the first user, password and vhost.
func (s *Server) URL() string {
	protocol := AMQP
	if len(s.listeners[AMQP]) == 0 {
		protocol = AMQPS
	}
	user, password, vhost := s.config.firstLogin()
	u := url.URL{Scheme: string(protocol), User: url.UserPassword(user, password), Host: s.Addresses(protocol)[0]}
	return u.String() + "/" + url.PathEscape(vhost)
}

func (s *Server) onClose(release func() error) { s.closers = append(s.closers, release) }

func (s *Server) onStop(stop func()) {
	s.onClose(func() error {
		stop()
		return nil
	})
}

// Close closes the clients with code 320, syncs, and leaves nothing running. A second call does nothing.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listeners := range s.listeners {
		for _, l := range listeners {
			_ = l.Close() // whoever serves it may have been first
		}
	}
	s.accepting.Wait()
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	s.closers = nil
	return err
}
