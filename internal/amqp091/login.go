package amqp091

import (
	"errors"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/proto"
)

func (s *Session) login(m *proto.ConnectionStartOk) error {
	h := s.handshake
	h.peer.Mechanism, h.peer.Properties, s.quirks = m.Mechanism, m.ClientProperties, parseQuirks(m.ClientProperties)
	attempt := front.NewAttempt(s.conn, "amqp")
	switch {
	case m.Mechanism == "PLAIN":
		attempt.SetPlain(m.Response)
	case m.Mechanism == "AMQPLAIN":
		name, _ := proto.Table(m.Response).Get("LOGIN")
		secret, _ := proto.Table(m.Response).Get("PASSWORD")
		attempt.Name, attempt.Password = string(name.Data), string(secret.Data)
	case m.Mechanism == "EXTERNAL" && s.options.CertificateUser(s.conn) != "":
		attempt.Name, attempt.Certified = s.options.CertificateUser(s.conn), true
	default:
		return proto.Errorf(proto.CommandInvalid, "unknown authentication mechanism '%s'", m.Mechanism)
	}

	if verdict := h.login.Start(s.options.Logins, attempt, s.conn.Wake); verdict != nil {
		s.answerLogin(verdict)
		return nil
	}
	s.state = authenticating
	s.conn.PauseReading()
	return nil
}

func (s *Session) finishLogin() {
	if verdict := s.handshake.login.Poll(); verdict != nil {
		s.setDeadline(s.options.HandshakeTimeout) // the wait was the broker's, not the client's
		s.conn.ResumeReading()
		s.answerLogin(verdict)
	}
}

func (s *Session) answerLogin(verdict *front.Verdict) {
	switch {
	case verdict.Refusal == nil:
		s.handshake.user, s.state = verdict.User, awaitingTuneOk
		s.send(0, &proto.ConnectionTune{
			ChannelMax: s.options.ChannelMax, FrameMax: broker.MaxFrameBytes, Heartbeat: uint16(s.options.Heartbeat / time.Second),
		})
	case !s.quirks.closeOnRefusal:
		s.hangUp()
	case errors.Is(verdict.Refusal, auth.ErrLoopbackOnly):
		s.sendClose(0, proto.Errorf(proto.AccessRefused, "Login was refused: %v", verdict.Refusal))
	default:
		s.sendClose(0, proto.Errorf(proto.AccessRefused,
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", s.handshake.peer.Mechanism))
	}
}

// updateSecret replaces the connection's token. Until the new one is checked, the old one stays in force.
func (s *Session) updateSecret(m *proto.ConnectionUpdateSecret) {
	user := s.link.Identity().User
	switch {
	case user.Expires().IsZero(): // it has a password, so there is nothing to renew
		s.send(0, &proto.ConnectionUpdateSecretOk{})
	case s.renewal.Pending():
		s.fail(nil, m.ID(), errUnexpectedMethod("updating its secret"))
	default:
		attempt := front.NewRenewal(s.conn, "amqp", user, m.NewSecret)
		s.finishRenewal(s.renewal.Start(s.options.Logins, attempt, s.conn.Wake))
	}
}

// finishRenewal is called within a turn, with nil while there is no verdict.
func (s *Session) finishRenewal(verdict *front.Verdict) {
	if verdict == nil || s.state != running {
		return
	}
	var err error = proto.Errorf(proto.NotAllowed, "New secret was refused by one of the backends")
	if verdict.Refusal == nil {
		err = s.link.Renew(verdict.User)
	}
	if err != nil {
		s.fail(nil, proto.IDConnectionUpdateSecret, err)
		return
	}
	s.send(0, &proto.ConnectionUpdateSecretOk{})
}
