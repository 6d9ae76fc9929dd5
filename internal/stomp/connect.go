package stomp

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/proto"
)

const (
	mainChannel        = 1
	transactionChannel = 2
)

var (
	heartbeat        = []byte("\n")
	clientProperties = proto.Table(nil).Append("product", proto.String("STOMP client"))
)

// handshake is what is needed only until the client has logged in.
type handshake struct {
	deadline     time.Time
	login        front.Login
	user, vhost  string
	mechanism    string
	send, expect time.Duration // heart-beats
}

func (s *Session) receiveConnect(f *frame, data []byte) (consumed int) {
	consumed = gap(data)
	size, err := s.parser.parse(f, data[consumed:])
	if err == nil && size > 0 {
		err = s.connect(f)
	}
	if err != nil {
		s.abort(err)
	}
	return consumed + size
}

func (s *Session) connect(f *frame) (err error) {
	if command := string(f.command); command != "CONNECT" && command != "STOMP" {
		return fatalf("Illegal command", "You must log in using CONNECT first")
	}
	for name := range strings.SplitSeq(f.textOr("accept-version", "1.0"), ",") {
		known := slices.Index(versionNames[:], strings.TrimSpace(name))
		s.parser.version = max(s.parser.version, version(max(known, 0)))
	}
	switch s.parser.version {
	case unknown:
		return fatalf("Version mismatch", "Supported versions are %s\n", supportedVersions)
	case v10:
		_ = s.parser.decodeHeaders(f) // it trims them, and 1.0 has no escape that could be wrong
	case v11, v12:
	}
	h := s.handshake
	clientSends, clientExpects, _ := strings.Cut(f.textOr("heart-beat", "0,0"), ",")
	if h.expect, err = parseInterval(clientSends); err != nil {
		return err
	}
	if h.send, err = parseInterval(clientExpects); err != nil {
		return err
	}

	attempt := front.NewAttempt(s.conn, "stomp")
	if name := s.options.CertificateUser(s.conn); name != "" && !f.has("login") && !f.has("passcode") {
		attempt.Name, attempt.Certified, h.mechanism = name, true, "EXTERNAL"
	} else {
		attempt.Name, attempt.Password = f.textOr("login", auth.GuestUser), f.textOr("passcode", auth.GuestUser)
		attempt.Anonymous, h.mechanism = !f.has("passcode"), "PLAIN"
	}
	h.user, h.vhost = attempt.Name, f.textOr("host", "/")
	if verdict := h.login.Start(s.options.Logins, attempt, s.conn.Wake); verdict != nil {
		s.admit(verdict)
		return nil
	}
	s.state = authenticating
	return nil
}

// parseInterval reads one half of a heart-beat header. Like RabbitMQ's, none is under a second.
func parseInterval(text string) (time.Duration, error) {
	millis, err := number("heart-beat", []byte(text), 0, math.MaxInt32)
	if millis == 0 {
		return 0, err
	}
	return max(time.Duration(millis)*time.Millisecond, time.Second), nil
}

// admit answers CONNECT, once the login is decided.
func (s *Session) admit(verdict *front.Verdict) {
	h, b, v := s.handshake, s.options.Broker, s.parser.version
	switch {
	case errors.Is(verdict.Refusal, auth.ErrLoopbackOnly):
		s.turnAway("non-loopback access denied: %v", verdict.Refusal)
		return
	case verdict.Refusal != nil:
		s.turnAway("Access refused for user '%.255s'", h.user)
		return
	}
	peer := &broker.Peer{
		Protocol: "STOMP " + versionNames[v], Mechanism: h.mechanism, Properties: clientProperties,
		ChannelMax: int(s.options.ChannelMax), Heartbeat: h.expect,
	}
	link, err := front.Open(b, s.conn, broker.Identity{User: verdict.User, VHost: h.vhost, Peer: peer}, (*output)(s))
	if err != nil {
		s.turnAway("Virtual host '%.255s' access denied: %.1000v", h.vhost, err)
		return
	}
	s.state, s.link, s.handshake, s.vhost, s.id = running, link, nil, b.VHost(h.vhost), "session-"+rand.Text()
	s.parser.maxHeadBytes, s.parser.maxBodyBytes = maxHeadBytes, b.MaxMessageBytes()
	s.receipts = front.NewReplies[receipt](link)
	s.link.SetHeartbeats(heartbeat, h.send, h.expect)
	s.turn(func() {
		if err := s.openMainChannel(); err != nil {
			s.abort(err)
			return
		}
		out := fmt.Appendf(s.conn.Output(), "CONNECTED\nserver:%s\nsession:%s\nheart-beat:%d,%d\nversion:%s\n",
			s.options.Server, s.id, h.send.Milliseconds(), h.expect.Milliseconds(), versionNames[v])
		s.conn.SetOutput(appendBody(out, ""))
		s.log(slog.LevelDebug, "connection opened")
	})
}

// turnAway logs nothing, because whoever refuses a login or a vhost records that.
func (s *Session) turnAway(format string, args ...any) {
	s.sendError(fatalf("Bad CONNECT", format, args...), "", "")
	s.abort(nil)
}

func (s *Session) openMainChannel() (err error) {
	if s.main, err = s.link.OpenChannel(mainChannel); err != nil {
		return err
	}
	return s.main.SelectConfirms()
}
