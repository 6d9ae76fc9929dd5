package migrate_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/test/brokertest"
)

// signalAfter starts a migration to s, and signals it once it has published about so many numbered messages.
// They pass through this process, which holds the rest back meanwhile, so the signal is never too late.
func (s site) signalAfter(messages int, from site, signal os.Signal) {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*brokertest.Patience)
	defer cancel()
	cmd := s.Command(ctx, from.migration("--to-amqp", "amqp://"+listener.Addr().String())...)
	must(s.t, cmd.Start())

	var seen atomic.Int64
	send := sync.OnceFunc(func() { _ = cmd.Process.Signal(signal) })
	go tap(listener, s.amqpAddr, func(data []byte) {
		if seen.Add(int64(bytes.Count(data, []byte(bodyPrefix)))) >= int64(messages) {
			send()
		}
	})
	if err := cmd.Wait(); err == nil || ctx.Err() != nil || seen.Load() < int64(messages) {
		s.t.Fatalf("the migration ended with %v after %d messages, and not by the signal", err, seen.Load())
	}
}

// A watcher is shown what a client sends, before the server gets it.
type watcher func(data []byte)

func (w watcher) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}

// tap relays a listener's connections to a server until the listener is closed.
func tap(listener net.Listener, address string, watch watcher) {
	pass := func(to net.Conn, from io.Reader) {
		_, _ = io.Copy(to, from) // the two ends find out for themselves
		_ = to.Close()
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			_ = client.Close()
			continue
		}
		go pass(server, io.TeeReader(client, watch))
		go pass(client, server)
	}
}
