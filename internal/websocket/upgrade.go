package websocket

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gobwas/ws"

	"github.com/leveretmq/leveret/internal/trust"
)

const (
	path            = "/ws"
	maxRequestBytes = 32 << 10 // cookies of the same host come with it
)

// upgrade answers the HTTP request once it is whole, and starts the session that it asks for.
func (c *conn) upgrade(data []byte) (consumed int) {
	const blankLine = "\r\n\r\n"
	size := bytes.Index(data[:min(len(data), maxRequestBytes)], []byte(blankLine))
	if size < 0 && len(data) < maxRequestBytes {
		return 0
	}
	if size < 0 {
		c.refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the request takes more than %d bytes", maxRequestBytes))
		return len(data)
	}
	size += len(blankLine)

	var response bytes.Buffer
	chosen, err := c.negotiate(data[:size], &response)
	c.Conn.SetOutput(append(c.Output(), response.Bytes()...))
	if err != nil {
		c.refuse(http.StatusBadRequest, err)
		return len(data)
	}
	c.text = chosen.Text
	c.session = chosen.End(c)
	return size
}

func (c *conn) negotiate(request []byte, response io.Writer) (*Subprotocol, error) {
	table := c.options.Subprotocols
	var chosen *Subprotocol
	asked, header := false, http.Header{}
	upgrader := ws.Upgrader{
		OnRequest: func(uri []byte) error {
			if requested, _, _ := strings.Cut(string(uri), "?"); requested != path {
				return ws.RejectConnectionError(ws.RejectionStatus(http.StatusNotFound), ws.RejectionReason("WebSocket is served at "+path))
			}
			return nil
		},
		OnHeader: func(name, value []byte) error {
			header.Add(string(name), string(value))
			return nil
		},
		Protocol: func(name []byte) bool {
			asked = true
			i := slices.IndexFunc(table, func(p Subprotocol) bool { return slices.Contains(p.Names, string(name)) })
			if i >= 0 {
				chosen = &table[i]
			}
			return i >= 0
		},
		OnBeforeUpgrade: func() (ws.HandshakeHeader, error) {
			if !asked {
				chosen = &table[0]
			}
			if chosen == nil {
				return nil, ws.RejectConnectionError(ws.RejectionStatus(http.StatusBadRequest), ws.RejectionReason(offer(table)))
			}
			return ws.HandshakeHeaderString(""), nil
		},
	}
	_, err := upgrader.Upgrade(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(request), response})
	c.crossSite = slices.ContainsFunc(header.Values("Origin"), isRemote) || trust.Relayed(header)
	c.client = net.TCPAddrFromAddrPort(c.options.Proxies.ClientOf(c.Conn.RemoteAddr().String(), header))
	return chosen, err
}

func offer(table []Subprotocol) string {
	var names []string
	for _, p := range table {
		names = append(names, p.Names...)
	}
	return "the subprotocol must be one of " + strings.Join(names, ", ")
}

// isRemote reports whether a page's origin is anything but loopback. That of a file or a sandboxed frame is "null".
func isRemote(origin string) bool {
	page, err := url.Parse(origin)
	if err != nil {
		return true
	}
	address, _ := netip.ParseAddr(page.Hostname()) // a name gives an address that is not loopback
	return page.Hostname() != "localhost" && !address.IsLoopback()
}

// refuse ends a connection that has not been upgraded. The status is for a request that has had no response yet.
func appendRefusal(dst []byte, status int, reason string) []byte {
	return fmt.Appendf(dst, "HTTP/1.1 %d %s\r\nConnection: close\r\n\r\n%s\n", status, http.StatusText(status), reason)
}

func (c *conn) refuse(status int, reason error) {
	if len(c.Output()) == 0 {
		c.Conn.SetOutput(appendRefusal(c.Output(), status, reason.Error()))
	}
	c.options.Log(c.Conn, nil, slog.LevelWarn, "refused a WebSocket request", "reason", reason)
	c.closed = true
	c.Conn.Close()
}
