package amqp091

import (
	"log/slog"
	"runtime"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/proto"
)

const (
	// RabbitMQVersion is the release whose behaviour Leveret follows. Clients pick features by it.
	RabbitMQVersion = "4.2.5"

	maxHandshakeFrameBytes = 8192
)

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
}

// handshake is what is needed only until the connection is open.
type handshake struct {
	peer  broker.Peer
	login front.Login
	user  auth.Principal
}

// quirks is what the client has said about itself that changes what it is sent.
type quirks struct {
	closeOnRefusal, cancelNotices, blockedNotices bool
	// slowRefusals is for RabbitMQ's Go and Java clients, which were written against a slower
	// broker. A channel.close that outruns the calling thread leaves the one's recovery stuck, and
	// makes the other throw a different exception.
	slowRefusals bool
}

func parseQuirks(properties proto.Table) quirks {
	value, _ := properties.Get("capabilities")
	table, _ := value.Table()
	has := func(name string) bool {
		value, _ := table.Get(name)
		on, _ := value.Bool()
		return on
	}
	product, _ := properties.Get("product")
	slowRefusals := string(product.Data) == "AMQP 0.9.1 Client" || string(product.Data) == "RabbitMQ"
	return quirks{has("authentication_failure_close"), has("consumer_cancel_notify"), has("connection.blocked"), slowRefusals}
}

func (s *Session) receiveHandshake(data []byte) (consumed int) {
	if s.state == awaitingHeader {
		if len(data) < len(proto.Header) {
			return 0
		}
		consumed = len(proto.Header)
		s.greet(string(data[:consumed]))
	}
	for s.state < running && s.state != authenticating {
		f, size := s.parseFrame(data[consumed:])
		if size == 0 {
			break
		}
		consumed += size
		if f.Channel != 0 {
			s.unexpectedFrame(f)
		} else if method := s.connectionMethod(f); method != nil {
			if err := s.handshakeStep(method); err != nil {
				s.fail(nil, method.ID(), err)
			}
		}
	}
	return consumed
}

// Identity returns what the broker says of itself, as names and values. Clients choose their dialect
// by product and version: Celery, for one, changes how it sets prefetch.
func Identity(version string) [][2]string {
	return [][2]string{
		{"product", "RabbitMQ"}, {"version", RabbitMQVersion}, {"leveret_version", version}, {"platform", runtime.Version()},
		{"information", "This is Leveret, a broker compatible with RabbitMQ. https://github.com/leveretmq/leveret"},
	}
}

func (s *Session) greet(header string) {
	const header090 = "AMQP\x01\x01\x00\x09" // what older clients of 0-9-1 send
	if header != proto.Header && header != header090 {
		s.log(slog.LevelWarn, "refused a connection that does not speak AMQP 0-9-1", "header", header)
		s.conn.SetOutput(append(s.conn.Output(), proto.Header...))
		s.hangUp()
		return
	}
	var supported proto.Table
	for _, name := range capabilities {
		supported = supported.Append(name, proto.Bool(true))
	}
	properties := proto.Table(nil).Append("capabilities", proto.TableValue(supported)).Append("cluster_name", proto.String(s.options.Broker.ClusterName()))
	for _, property := range Identity(s.options.Version) {
		properties = properties.Append(property[0], proto.String(property[1]))
	}
	start := proto.ConnectionStart{VersionMinor: 9, ServerProperties: properties, Mechanisms: "PLAIN AMQPLAIN", Locales: "en_US"}
	if s.options.CertificateUser(s.conn) != "" {
		start.Mechanisms += " EXTERNAL"
	}
	s.send(0, &start)
	s.state = awaitingStartOk
}

func (s *Session) handshakeStep(method proto.Method) error {
	switch m := method.(type) {
	case *proto.ConnectionStartOk:
		if s.state == awaitingStartOk {
			return s.login(m)
		}
	case *proto.ConnectionTuneOk:
		if s.state == awaitingTuneOk {
			return s.tune(m)
		}
	case *proto.ConnectionOpen:
		if s.state == awaitingOpen {
			return s.open(m)
		}
	case *proto.ConnectionClose:
		s.send(0, &proto.ConnectionCloseOk{})
		s.hangUp()
		return nil
	}
	names := [...]string{awaitingStartOk: "starting", awaitingTuneOk: "tuning", awaitingOpen: "opening"}
	return errUnexpectedMethod(names[s.state])
}

func errUnexpectedMethod(state string) error {
	return proto.Errorf(proto.ChannelError, "unexpected method in connection state %s", state)
}

func (s *Session) tune(m *proto.ConnectionTuneOk) error {
	for _, n := range []struct {
		name               string
		value, least, most int
	}{
		{"frame_max", int(m.FrameMax), proto.MinFrameBytes, broker.MaxFrameBytes},
		{"channel_max", int(m.ChannelMax), 1, int(s.options.ChannelMax)},
	} {
		switch {
		case n.value == 0:
			return proto.Errorf(proto.NotAllowed, "negotiated %s = 0 (no limit) is higher than the maximum allowed value (%d)", n.name, n.most)
		case n.value > n.most:
			return proto.Errorf(proto.NotAllowed, "negotiated %s = %d is higher than the maximum allowed value (%d)", n.name, n.value, n.most)
		case n.value < n.least:
			return proto.Errorf(proto.NotAllowed, "negotiated %s = %d is lower than the minimum allowed value (%d)", n.name, n.value, n.least)
		}
	}
	s.frameMax, s.channelMax, s.state = int(m.FrameMax), m.ChannelMax, awaitingOpen
	s.handshake.peer.Heartbeat = time.Duration(m.Heartbeat) * time.Second
	return nil
}

func (s *Session) open(m *proto.ConnectionOpen) (err error) {
	peer := s.handshake.peer
	peer.Protocol, peer.FrameMax, peer.ChannelMax = "AMQP 0-9-1", s.frameMax, int(s.channelMax)
	identity := broker.Identity{User: s.handshake.user, VHost: m.VirtualHost, Peer: &peer}
	if s.link, err = front.Open(s.options.Broker, s.conn, identity, (*output)(s)); err != nil {
		return err
	}
	s.state, s.handshake, s.channels = running, nil, make(map[uint16]*channel)
	s.link.SetHeartbeats(heartbeat, peer.Heartbeat, peer.Heartbeat)
	s.send(0, &proto.ConnectionOpenOk{})
	s.log(slog.LevelDebug, "connection opened")
	return nil
}
