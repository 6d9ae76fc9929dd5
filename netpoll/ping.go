package netpoll

import (
	"context"
	"fmt"
	"net"
)

// Ping returns once every loop has answered. If ctx ends first, the error names the loop that has not.
func (s *Server) Ping(ctx context.Context) error {
	for i, l := range s.loops {
		if err := l.ping(ctx); err != nil {
			return fmt.Errorf("netpoll: event loop %d does not answer: %w", i, err)
		}
	}
	return nil
}

func (l *loop) ping(ctx context.Context) error {
	answered := make(chan struct{})
	for pings := l.pings; ; pings = nil {
		select {
		case pings <- answered:
			l.mailbox.ring()
		case <-answered:
			return nil
		case <-l.server.closed.Done():
			return net.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
