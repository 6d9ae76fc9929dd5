package leveret

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/metrics"
)

const httpIdleTimeout = 2 * time.Minute

// serveHTTP starts everything that speaks HTTP: the API with the console, the metrics and the control socket.
func (s *Server) serveHTTP() error {
	c := &s.config
	// Messages matter more than leveretctl: a full disk must not stop the start.
	if err := s.listenForControl(); err != nil {
		c.Logger.Warn("there is no control socket, so leveretctl needs --url", "error", err)
	}
	scrapes := metrics.Handler(metrics.Options{
		Broker: s.broker, Commits: s.commits, Logger: c.Logger, Version: Version, MemoryLimitBytes: int64(c.MemoryLimit),
	})
	api := http.NewServeMux()
	api.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})

	public := s.listeners[HTTP]
	for _, l := range s.listeners[HTTPS] {
		public = append(public, tls.NewListener(l, following(&s.certificates.http)))
	}
	s.serveRequests(public, api)
	s.serveRequests(s.listeners[control], api)
	s.serveRequests(s.listeners[Metrics], scrapes)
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
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	s.accept(listeners, server.Serve)
	s.onClose(func() error {
		grace, release := context.WithTimeout(requests, shutdownGrace)
		defer release()
		_ = server.Shutdown(grace) // what has not finished by then is cut off
		cancel()
		err := server.Close()
		connections.Wait()
		return err
	})
}
