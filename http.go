package leveret

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/console"
	"github.com/leveretmq/leveret/internal/metrics"
	"github.com/leveretmq/leveret/netpoll"
)

const httpIdleTimeout = 2 * time.Minute

// serveHTTP starts everything that speaks HTTP: the API with the console, the metrics and the control socket.
func (s *Server) serveHTTP() error {
	c := &s.config
	s.scrapes = metrics.Handler(metrics.Options{
		Broker: s.broker, Cluster: s.node, Commits: s.commits, Links: s.links.Statuses, Logger: c.Logger, Version: Version, MemoryLimitBytes: int64(c.MemoryLimit),
	})
	s.api = admin.New(admin.Options{
		Broker: s.broker, Logins: s.logins, Logger: c.Logger, Version: Version, Self: s.entrance, Cluster: s.node,
		LogLevel: c.LoggerLevel, Metrics: s.scrapes, Console: console.Handler(), Commits: s.commits.Totals, Shovels: s.shovels,
		Links: s.links, OAuth: s.oauth, Proxies: s.proxies,
	})
	s.onStop(s.api.Close)

	s.serveRequests(slices.Concat(s.listeners[control], s.relayed[control]), s.api.OperatorHandler())
	for _, v := range c.services() {
		listeners := slices.Clone(s.listeners[v.protocol])
		if v.handler == nil || len(listeners)+len(s.relayed[v.protocol]) == 0 {
			continue
		}
		if v.secure {
			for i, l := range listeners {
				listeners[i] = tls.NewListener(l, following(&s.certificates.http))
			}
		}
		s.serveRequests(append(listeners, s.relayed[v.protocol]...), v.handler(s))
	}
	return nil
}

func (s *Server) serveRequests(listeners []net.Listener, handler http.Handler) {
	// The broker's memory is unmapped next, so closing waits for every handler. With HTTP/1, which is
	// all that is offered, a handler runs on its connection's goroutine.
	var connections sync.WaitGroup
	requests, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: s.config.HandshakeTimeout,
		IdleTimeout:       httpIdleTimeout,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState: func(c net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
				if netpoll.Starves(c) {
					_ = c.Close()
				}
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	s.accept(listeners, server.Serve)
	s.onClose(func() error {
		grace, release := context.WithTimeout(requests, s.shutdownGrace())
		defer release()
		_ = server.Shutdown(grace) // what has not finished by then is cut off
		cancel()
		err := server.Close()
		connections.Wait()
		return err
	})
}
