// Package websocket carries any front end over WebSocket. It stands between a connection of the
// event loops and the session, to each of which it looks like the other, and has no buffer of its own.
package websocket

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/trust"
	"github.com/leveretmq/leveret/netpoll"
)

// Subprotocol is a front end that a client can ask for.
type Subprotocol struct {
	Names []string
	End   front.End
	// Text has messages sent as text where they are valid UTF-8, and not as binary.
	Text bool
}

// Options is shared by all connections.
type Options struct {
	front.Options
	// Proxies are believed when they name a client in X-Forwarded-For.
	Proxies trust.Proxies
	// Subprotocols must not be empty. The first is for a client that names none.
	Subprotocols []Subprotocol
}

// conn is the loop's handler, and the session's [front.WebConn].
type conn struct {
	front.Conn
	options   *Options
	deadline  time.Time       // of the upgrade
	session   netpoll.Handler // nil until then
	client    net.Addr
	text      bool
	crossSite bool

	input
	paused, reoffered bool // the session will see again what it has left
	closed            bool
}

// New starts on a connection that has just been accepted.
func New(socket front.Conn, options *Options) netpoll.Handler {
	socket.WakeAfter(options.HandshakeTimeout)
	return handler{&conn{Conn: socket, options: options, deadline: time.Now().Add(options.HandshakeTimeout)}}
}

// handler is a type of its own because a handler and a connection each have a Wake.
type handler struct{ *conn }

func (h handler) Receive(data []byte) (consumed int) {
	if h.session == nil {
		consumed = h.upgrade(data)
	}
	if h.session != nil {
		consumed += h.receive(data[consumed:])
	}
	return consumed
}

func (h handler) Wake() {
	switch {
	case h.session != nil:
		h.session.Wake()
	case !time.Now().Before(h.deadline):
		h.refuse(http.StatusRequestTimeout, fmt.Errorf("no request came within %v", h.options.HandshakeTimeout))
	}
}

func (h handler) Closed(err error) {
	if h.session != nil {
		h.session.Closed(cmp.Or(err, h.ended))
	}
}

func (c *conn) receive(data []byte) (consumed int) {
	c.decode(data, c.pong)
	c.reoffered = false
	if c.payloadBytes > 0 {
		consumed = c.session.Receive(data[:c.payloadBytes:c.payloadBytes])
	}
	consumed = c.consume(data, consumed)
	if c.ended != nil && (c.payloadBytes == 0 || !c.paused && !c.reoffered) {
		c.Close()
	}
	return consumed
}

// pong leaves a peer unanswered while it does not read, as the protocol allows.
func (c *conn) pong(payload []byte) {
	if !c.Full() {
		c.send(ws.OpPong, append(c.Output(), payload...))
	}
}

// SetOutput makes one message of what has been appended to Output.
func (c *conn) SetOutput(output []byte) {
	switch start := len(c.Output()); {
	case len(output) <= start:
		c.Conn.SetOutput(output)
	case c.text && utf8.Valid(output[start:]):
		c.send(ws.OpText, output)
	default:
		c.send(ws.OpBinary, output)
	}
}

// send puts a frame's header in front of what output has more than the connection.
func (c *conn) send(op ws.OpCode, output []byte) {
	if c.closed {
		return
	}
	start := len(c.Output())
	header := bytes.NewBuffer(make([]byte, 0, ws.MaxHeaderSize))
	_ = ws.WriteHeader(header, ws.Header{Fin: true, OpCode: op, Length: int64(len(output) - start)}) // a buffer cannot fail
	c.Conn.SetOutput(slices.Insert(output, start, header.Bytes()...))
}

func (c *conn) Close() {
	body := ws.NewCloseFrameBody(ws.StatusNormalClosure, "")
	if c.ended != nil && !errors.Is(c.ended, io.EOF) {
		body = ws.NewCloseFrameBody(ws.StatusProtocolError, c.ended.Error())
	}
	c.send(ws.OpClose, append(c.Output(), body...))
	c.closed = true
	c.Conn.Close()
}

func (c *conn) PauseReading() {
	c.paused = true
	c.Conn.PauseReading()
}

func (c *conn) ResumeReading() {
	c.paused, c.reoffered = false, c.reoffered || c.paused
	c.Conn.ResumeReading()
}

func (c *conn) Yield() {
	c.reoffered = true
	c.Conn.Yield()
}

func (c *conn) Suspend() {
	c.reoffered = true
	c.Conn.Suspend()
}

func (c *conn) RemoteAddr() net.Addr { return c.client }

func (c *conn) CrossSite() bool { return c.crossSite }
