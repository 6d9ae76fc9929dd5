package netpoll

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/leveretmq/leveret/internal/trust"
)

// Proxied makes Serve and ServeTLS expect a PROXY protocol header, of version 1 or 2, on every connection
// that comes from one of the networks, and take the connection's addresses from it. Others connect as usual.
func Proxied(l net.Listener, proxies []netip.Prefix, headerTimeout time.Duration) net.Listener {
	return &proxiedListener{l, proxies, headerTimeout}
}

type proxiedListener struct {
	net.Listener
	proxies       trust.Proxies
	headerTimeout time.Duration
}

// afterHeader wraps start, so that a proxy's connection gets there once its header has been read.
func (l *proxiedListener) afterHeader(s *Server, start func(*Conn, net.Conn)) func(*Conn, net.Conn) {
	return func(c *Conn, original net.Conn) {
		if !isFromProxy(original, l.proxies) {
			start(c, original)
			return
		}
		s.prepare(c, original, l.headerTimeout, start, func(ctx context.Context) error {
			disarm := context.AfterFunc(ctx, func() { _ = original.Close() })
			unproxied, err := Unproxy(original, l.proxies)
			if !disarm() {
				err = ctx.Err()
			}
			if err != nil {
				if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) { // those are health checks
					s.options.Logger.Warn("a trusted proxy sent no valid PROXY header", "remote", c.remote, "error", err)
				}
				return err
			}
			c.remote, c.local = unproxied.RemoteAddr(), unproxied.LocalAddr()
			return nil
		})
	}
}

func isFromProxy(conn net.Conn, proxies trust.Proxies) bool {
	proxy, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	return isTCP && proxies.Contains(proxy.AddrPort())
}

// Unproxy reads the header of a connection that comes from one of the networks, and gives it the addresses in that.
func Unproxy(conn net.Conn, proxies []netip.Prefix) (net.Conn, error) {
	if !isFromProxy(conn, proxies) {
		return conn, nil
	}
	header, err := readProxyHeader(conn)
	if err != nil {
		return nil, err
	}
	source, destination, ok := header.TCPAddrs()
	if !ok || !header.Command.IsProxy() {
		return conn, nil
	}
	client := trust.Client(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), source.AddrPort())
	return readdressed{conn, destination, net.TCPAddrFromAddrPort(client)}, nil
}

type readdressed struct {
	net.Conn
	local, remote net.Addr
}

func (r readdressed) LocalAddr() net.Addr  { return r.local }
func (r readdressed) RemoteAddr() net.Addr { return r.remote }

// readProxyHeader takes no byte past the header, since what follows is read from the socket by others.
func readProxyHeader(socket io.Reader) (*proxyproto.Header, error) {
	const maxVersion1Bytes, version2FixedBytes = 107, 16
	var header bytes.Buffer
	take := func(n int) error {
		_, err := io.CopyN(&header, socket, int64(n))
		return err
	}
	err := take(1)
	switch {
	case err != nil:
	case header.Bytes()[0] == proxyproto.SIGV1[0]:
		for err == nil && header.Len() < maxVersion1Bytes && !bytes.HasSuffix(header.Bytes(), []byte("\n")) {
			err = take(1)
		}
	case header.Bytes()[0] == proxyproto.SIGV2[0]:
		if err = take(version2FixedBytes - 1); err == nil {
			err = take(int(binary.BigEndian.Uint16(header.Bytes()[version2FixedBytes-2:])))
		}
	}
	if err != nil {
		return nil, err
	}
	return proxyproto.Read(bufio.NewReader(&header))
}
