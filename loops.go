package leveret

import (
	"fmt"
	"net"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/stomp"
	"github.com/leveretmq/leveret/netpoll"
)

// serveFrontEnds starts the event loops, and every protocol that runs on them.
func (s *Server) serveFrontEnds() (err error) {
	c := &s.config
	s.loops, err = netpoll.NewServer(netpoll.Options{
		Loops: c.Loops, MaxConnections: c.MaxConnections, LargestWriteBytes: s.broker.MaxMessageBytes(), Logger: c.Logger,
		MaxInputBytes: 2 * stomp.MaxFrameBytes(max(s.broker.MaxMessageBytes(), 2<<20)), // the largest of any protocol, which refuses more itself
		OnRefused: func(remote net.Addr) {
			s.broker.Audit().Record(audit.Event{Kind: audit.LimitReached, By: audit.Actor{Peer: audit.PeerOf(remote)}},
				"reason", fmt.Sprintf("connection refused: the max-connections limit (%d) is reached", c.MaxConnections))
		},
		BusyPoll: !underCPUQuota(),
	})
	if err != nil {
		return err
	}
	s.onClose(func() error {
		select {
		case <-s.broker.Shutdown():
		case <-time.After(s.shutdownGrace()):
		}
		return s.loops.Close()
	})
	for _, v := range c.services() {
		if v.frontEnd == nil {
			continue
		}
		end := v.frontEnd(s)
		open := func(conn *netpoll.Conn) netpoll.Handler { return end(conn) }
		s.accept(s.listeners[v.protocol], func(l net.Listener) error {
			if v.secure {
				return s.loops.ServeTLS(s.proxied(l), following(&s.certificates.frontEnds), c.HandshakeTimeout, open)
			}
			return s.loops.Serve(s.proxied(l), open)
		})
		s.accept(s.relayed[v.protocol], func(l net.Listener) error { return s.loops.Serve(l, open) })
	}
	return nil
}

// proxied makes a listener of the event loops take its clients' addresses from PROXY headers, if that is asked for.
func (s *Server) proxied(l net.Listener) net.Listener {
	if !s.config.ProxyProtocol {
		return l
	}
	return netpoll.Proxied(l, s.proxies, s.config.HandshakeTimeout)
}
