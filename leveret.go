// Package leveret starts a whole broker inside the calling process.
package leveret

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/session"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
)

// Version is Leveret's release.
const Version = "0.1.0"

// shutdownGrace is how long clients have to answer the broker's goodbye.
const shutdownGrace = time.Second

// Server is a running broker.
type Server struct {
	amqp, http []net.Listener
	closers    []func() error // run last to first
	serving    sync.WaitGroup
}

// Start opens the data directory and the listeners. Clients can connect when it returns.
func Start(config Config) (*Server, error) {
	s := &Server{}
	if err := s.start(config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start(config Config) error {
	logger := config.Logger
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	dir, err := disk.Create(config.DataDir)
	if err != nil {
		return err
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, lock.Close)
	if s.amqp, err = listen(config.AMQPListen); err != nil {
		return err
	}
	if s.http, err = listen(config.HTTPListen); err != nil {
		return err
	}
	b, err := broker.Open(dir, broker.Options{Store: store.Options{Logger: logger, DiskReserveBytes: 64 << 20}, Seed: seed})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, b.Close)

	loops, err := netpoll.NewServer(netpoll.Options{Loops: runtime.NumCPU(), Logger: logger})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error {
		select {
		case <-b.Shutdown():
		case <-time.After(shutdownGrace):
		}
		return loops.Close()
	})
	options := &session.Options{
		Broker: b, Logger: logger, Version: Version, Heartbeat: session.DefaultHeartbeat,
		ChannelMax: session.DefaultChannelMax, HandshakeTimeout: session.DefaultHandshakeTimeout,
	}
	for _, l := range s.amqp {
		s.serving.Go(func() {
			_ = loops.Serve(l, func(c *netpoll.Conn) netpoll.Handler { return session.New(c, options) })
		})
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := b.Store().Err(); err != nil {
			http.Error(w, "the log has failed", http.StatusServiceUnavailable)
		}
	})
	web := &http.Server{Handler: mux, ReadHeaderTimeout: session.DefaultHandshakeTimeout}
	s.closers = append(s.closers, web.Close)
	for _, l := range s.http {
		s.serving.Go(func() { _ = web.Serve(l) })
	}
	return nil
}

func seed(c *broker.Change) error {
	if _, err := c.PutVHost("/", func(m *broker.VHostMetadata) { m.Description = "Default virtual host" }); err != nil {
		return err
	}
	return c.PutUser(&auth.User{
		Name: broker.GuestUser, Password: auth.PublicPassword("guest"), Tags: []string{auth.TagAdministrator},
		Permissions: map[string]*auth.Permissions{"/": {Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}},
	})
}

func addresses(listeners []net.Listener) (list []string) {
	for _, l := range listeners {
		list = append(list, l.Addr().String())
	}
	return list
}

// AMQPAddresses returns where AMQP is served.
func (s *Server) AMQPAddresses() []string { return addresses(s.amqp) }

// HTTPAddresses returns where HTTP is served.
func (s *Server) HTTPAddresses() []string { return addresses(s.http) }

// Close closes the clients with code 320, syncs, and leaves nothing running.
func (s *Server) Close() (err error) {
	for _, l := range append(s.amqp, s.http...) {
		_ = l.Close()
	}
	s.serving.Wait()
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i]())
	}
	s.closers = nil
	return err
}
