package leveret

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"syscall"
)

// listen opens the addresses of each protocol that was given no sockets, and the control socket.
func (s *Server) listen() error {
	for _, v := range s.config.services() {
		if len(s.listeners[v.protocol]) > 0 {
			continue
		}
		for _, address := range v.addresses {
			opened, err := listenOn(address)
			s.listeners[v.protocol] = slices.Concat(s.listeners[v.protocol], opened)
			if err != nil {
				return fmt.Errorf("%s: cannot listen on %s: %w", v.setting(), address, err)
			}
		}
	}
	// Messages matter more than leveretctl: a full disk must not stop the start.
	if err := s.listenForControl(); err != nil {
		s.config.Logger.Warn("there is no control socket, so leveretctl needs --url", "error", err)
	}
	return nil
}

// listenOn takes "localhost" to mean the loopback of both IPv4 and IPv6.
func listenOn(address string) ([]net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "localhost" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	first, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	listeners := []net.Listener{first}
	if host != "localhost" {
		return listeners, nil
	}
	second, err := net.Listen("tcp", net.JoinHostPort("::1", strconv.Itoa(first.Addr().(*net.TCPAddr).Port)))
	switch {
	case err == nil:
		return append(listeners, second), nil
	case errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT):
		return listeners, nil // the machine has no IPv6
	}
	return listeners, err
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
