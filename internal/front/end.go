package front

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/netpoll"
)

// End is a protocol's front end: it starts a session on a connection that has just been accepted.
type End func(Conn) netpoll.Handler

// Options is what every front end is given. Each field is required, unless it says otherwise.
type Options struct {
	Broker           *broker.Broker
	Logins           *auth.Authenticator
	Logger           *slog.Logger
	HandshakeTimeout time.Duration
	// NameCertificate names the user of a verified client certificate. Without it, certificates log nobody in.
	NameCertificate func(*x509.Certificate) string
}

// WebConn is a Conn that a web page may have opened. Each call of SetOutput makes one of its messages.
type WebConn interface {
	Conn
	// CrossSite reports whether the page, or the client behind a proxy, comes from anywhere but this machine.
	CrossSite() bool
}

func crossSite(conn Conn) bool {
	web, ok := conn.(WebConn)
	return ok && web.CrossSite()
}

// NewAttempt returns an attempt to log in over a connection, for the caller to add the credentials to.
func NewAttempt(conn Conn, protocol string) auth.Attempt {
	return auth.Attempt{Protocol: protocol, Peer: conn.RemoteAddr(), CrossSite: crossSite(conn)}
}

// NewRenewal returns an attempt to replace the token that a user has logged in with.
func NewRenewal(conn Conn, protocol string, user auth.Principal, token string) auth.Attempt {
	attempt := NewAttempt(conn, protocol)
	attempt.Name, attempt.Password, attempt.Token, attempt.Renews = user.Name(), token, true, user.Name()
	return attempt
}

// CertificateUser returns whom the peer's certificate logs in, or "". A browser shows its
// certificate on behalf of any page, so there it proves nothing.
func (o *Options) CertificateUser(conn Conn) string {
	state := conn.TLS()
	if state == nil || len(state.VerifiedChains) == 0 || o.NameCertificate == nil || crossSite(conn) {
		return ""
	}
	return o.NameCertificate(state.VerifiedChains[0][0])
}

// Log writes a line about a connection. Its link is nil until it is open.
func (o *Options) Log(conn Conn, link *Link, level slog.Level, message string, attributes ...any) {
	if !o.Logger.Enabled(context.Background(), level) {
		return
	}
	if link != nil {
		identity := link.Identity()
		attributes = append(attributes, "user", identity.User.Name(), "vhost", identity.VHost)
	}
	o.Logger.Log(context.Background(), level, message, append(attributes, "peer", conn.RemoteAddr().String())...)
}

// RecordRefusal is for an error that ends a channel or a connection, whose link is nil until it is open.
// It reports whether the audit trail has the error, which is then not to be logged again.
func RecordRefusal(link *Link, err error) bool {
	if link == nil {
		return broker.IsRecorded(err)
	}
	return link.RecordRefusal(err)
}

// LevelOf returns how loudly to log the error that ends a connection.
func LevelOf(err error) slog.Level {
	if refusal.Is(err, refusal.Dismissed) {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

// LogLoss reports a connection that has ended without its protocol's goodbye. err is what Closed was told.
func (o *Options) LogLoss(conn Conn, link *Link, err error) {
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		o.Log(conn, link, slog.LevelInfo, "the client closed its socket without closing the connection")
	default:
		o.Log(conn, link, slog.LevelWarn, "the connection was lost", "error", err)
	}
}
