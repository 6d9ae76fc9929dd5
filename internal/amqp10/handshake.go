package amqp10

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

const (
	maxHandshakeFrameBytes = 8192
	minIdleTimeout         = 100 * time.Millisecond
)

// handshake is what is needed only until the connection is open.
type handshake struct {
	mechanism string
	login     front.Login
	user      auth.Principal
}

func (c *Connection) receiveHandshake(data []byte) (consumed int) {
	for c.state < running && consumed < len(data) {
		if c.state == authenticating {
			c.conn.Suspend()
			break
		}
		size, err := c.handshakeStep(data[consumed:])
		if err != nil {
			c.refuse(err)
		} else if size == 0 {
			break
		}
		consumed += size
	}
	return consumed
}

// handshakeStep handles the header or the frame at the start of data, and returns its size, or 0 if it is not all there.
func (c *Connection) handshakeStep(data []byte) (size int, err error) {
	if c.state == awaitingSASLHeader || c.state == awaitingHeader {
		if size = len(wire.ProtocolHeader); len(data) < size {
			return 0, nil
		}
		c.greet(string(data[:size]))
		return size, nil
	}
	f, size, err := wire.ReadFrame(data, maxHandshakeFrameBytes)
	if err != nil || len(f.Body) == 0 {
		return size, err
	}
	performative, _, err := wire.Read(f.Body)
	fields := performative.Items()
	switch kind := performative.Descriptor(); {
	case err != nil:
	case c.state == awaitingSASLInit && kind == wire.SASLInit:
		c.handshake.mechanism = string(fields.Text())
		err = c.logIn(&fields)
	case c.state == awaitingSASLResponse && kind == wire.SASLResponse:
		err = c.logIn(&fields)
	case c.state == awaitingOpen && kind == wire.Open:
		err = c.open(performative)
	default:
		err = conditionf(illegalState, "a frame has come that has no place in the handshake")
	}
	return size, err
}

func (c *Connection) greet(header string) {
	ours := wire.SASLProtocolHeader
	if c.state == awaitingHeader {
		ours = wire.ProtocolHeader
	}
	c.conn.SetOutput(append(c.conn.Output(), ours...))
	switch {
	case header != ours:
		c.log(slog.LevelWarn, "refused a connection that does not log in with SASL, and then speak AMQP 1.0", "header", header)
		c.hangUp()
	case c.state == awaitingHeader:
		c.state = awaitingOpen
	default:
		c.conn.SetOutput(wire.AppendSASLMechanisms(c.conn.Output(), c.mechanisms()...))
		c.state = awaitingSASLInit
	}
}

// mechanisms returns the ways to log in, the best first.
func (c *Connection) mechanisms() []string {
	if c.options.CertificateUser(c.conn) != "" {
		return []string{"PLAIN", "EXTERNAL", "ANONYMOUS"}
	}
	return []string{"PLAIN", "ANONYMOUS"}
}

// logIn checks the response that is the next of fields.
func (c *Connection) logIn(fields *wire.Items) error {
	h, response := c.handshake, fields.Binary()
	attempt := front.NewAttempt(c.conn, "amqp10")
	switch {
	case fields.Err() != nil:
		return fields.Err()
	case !slices.Contains(c.mechanisms(), h.mechanism):
		return conditionf(notFound, "unknown authentication mechanism '%.40s'", h.mechanism)
	case h.mechanism == "ANONYMOUS":
		attempt.Name, attempt.Password, attempt.Anonymous = auth.GuestUser, auth.GuestUser, true
	case h.mechanism == "EXTERNAL":
		attempt.Name, attempt.Certified = c.options.CertificateUser(c.conn), true
	case response == nil && c.state == awaitingSASLInit:
		c.conn.SetOutput(wire.AppendSASLChallenge(c.conn.Output()))
		c.state = awaitingSASLResponse
		return nil
	default:
		attempt.SetPlain(string(response))
	}
	c.state = authenticating
	if verdict := h.login.Start(c.options.Logins, attempt, c.conn.Wake); verdict != nil {
		c.answerLogin(verdict)
	}
	return nil
}

// answerLogin logs nothing, because the authenticator records its refusals.
func (c *Connection) answerLogin(verdict *front.Verdict) {
	if verdict.Refusal != nil {
		c.conn.SetOutput(wire.AppendSASLOutcome(c.conn.Output(), wire.SASLRefused))
		c.hangUp()
		return
	}
	c.conn.SetOutput(wire.AppendSASLOutcome(c.conn.Output(), wire.SASLOK))
	c.handshake.user, c.state = verdict.User, awaitingHeader
}

// refuse ends a handshake. Only a connection that has been opened can be told why.
func (c *Connection) refuse(err error) {
	if c.state == awaitingOpen {
		c.sendOpen()
		c.closeNow(err)
		return
	}
	c.report("refused a connection", err)
	c.conn.SetOutput(wire.AppendSASLOutcome(c.conn.Output(), wire.SASLRefused))
	c.hangUp()
}

func (c *Connection) open(performative wire.Value) (err error) {
	var theirs wire.OpenFrame
	if err := theirs.Read(performative); err != nil {
		return err
	}
	idle := time.Duration(theirs.IdleTimeout) * time.Millisecond
	switch {
	case theirs.MaxFrameSize < wire.MinFrameBytes:
		return conditionf(frameSizeTooSmall, "max_frame_size (%d) < minimum maximum frame size (%d)", theirs.MaxFrameSize, wire.MinFrameBytes)
	case idle > 0 && idle < minIdleTimeout:
		return conditionf(notAllowed, "idle-time-out (%d ms) < minimum idle-time-out (%d ms)", idle.Milliseconds(), minIdleTimeout.Milliseconds())
	}
	if err := theirs.Properties.Check(); err != nil {
		return err
	}
	vhost, named := strings.CutPrefix(theirs.Hostname, "vhost:")
	if !named {
		vhost = "/"
	}
	c.containerID, c.channelMax = theirs.ContainerID, min(theirs.ChannelMax, c.options.MaxSessions-1)
	c.frameMax = int(min(theirs.MaxFrameSize, math.MaxInt32))
	peer := &broker.Peer{
		Protocol: "AMQP 1-0", Mechanism: c.handshake.mechanism, Properties: message.TableOf(theirs.Properties),
		FrameMax: broker.MaxFrameBytes, ChannelMax: int(c.channelMax), Heartbeat: c.options.Heartbeat, FrontEnd: c,
	}
	identity := broker.Identity{User: c.handshake.user, VHost: vhost, Peer: peer}
	if c.client, err = front.Open(c.options.Broker, c.conn, identity, (*output)(c)); err != nil {
		return err
	}
	c.state, c.handshake, c.vhost = running, nil, c.client.VHost()
	// The client's figure is when it gives up, and not how often it expects to hear something.
	c.client.SetHeartbeats([]byte(wire.EmptyFrame), idle/2, c.options.Heartbeat)
	c.sendOpen()
	c.log(slog.LevelDebug, "connection opened", "container", c.containerID)
	return nil
}

func (c *Connection) sendOpen() {
	encoded, properties := wire.OpenMap(nil)
	encoded = wire.AppendString(wire.AppendSymbol(encoded, "node"), c.options.Broker.NodeName())
	for _, property := range c.options.Properties {
		encoded = wire.AppendString(wire.AppendSymbol(encoded, property[0]), property[1])
	}
	ours := wire.OpenFrame{
		ContainerID: c.options.Broker.ClusterName(), MaxFrameSize: broker.MaxFrameBytes, ChannelMax: c.channelMax,
		IdleTimeout: uint32(c.options.Heartbeat.Milliseconds() / 2), OfferedCapabilities: []string{"LINK_PAIR_V1_0", "ANONYMOUS-RELAY"},
		Properties: wire.Encoded(properties.Close(encoded, 2+2*len(c.options.Properties))),
	}
	c.conn.SetOutput(ours.Append(c.conn.Output()))
}
