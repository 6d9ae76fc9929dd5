package leveret

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
)

// listen opens a listener for each address. "localhost" means the loopback of both IPv4 and IPv6.
func listen(addresses []string) (listeners []net.Listener, err error) {
	for _, address := range addresses {
		opened, err := listenOn(address)
		if listeners = append(listeners, opened...); err != nil {
			return listeners, fmt.Errorf("cannot listen on %s: %w", address, err)
		}
	}
	return listeners, nil
}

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
