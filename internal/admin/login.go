package admin

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/definitions"
)

const (
	sessionCookie = "leveret_session"
	// maxLoginBytes is small because anybody may send a login.
	maxLoginBytes = 16 << 10
)

// fromConsole looks for a header that no other site's page can make a browser send.
func (r *request) fromConsole() bool { return r.Header.Get("X-Leveret-Console") == "1" }

// cookieName holds the port, because browsers share a host's cookies between the brokers on it.
func (r *request) cookieName(stem string) string {
	_, port, _ := net.SplitHostPort(r.Host) // none for a default port
	return stem + port
}

// setCookie removes the cookie if its life is negative.
func (r *request) setCookie(stem, value string, life time.Duration) {
	http.SetCookie(r.response, &http.Cookie{
		Name: r.cookieName(stem), Value: value, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// consoleCookie returns "" unless the console has sent the cookie.
func (r *request) consoleCookie(stem string) string {
	cookie, err := r.Cookie(r.cookieName(stem))
	if err != nil || !r.fromConsole() {
		return ""
	}
	return cookie.Value
}

var errLogin = &failure{http.StatusUnauthorized, "not_authorized", "Login failed"}

// identify finds out who calls.
func (s *Server) identify(r *request) error {
	if r.who.IsOperator() {
		return s.become(r, r.who)
	}
	if name, password, given := r.BasicAuth(); given {
		return s.authenticate(r, r.attempt(name, password))
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		attempt := r.attempt("", strings.TrimSpace(token))
		attempt.Token = true
		return s.authenticate(r, attempt)
	}
	if !r.fromConsole() {
		return errLogin
	}
	token := r.consoleCookie(sessionCookie)
	if token == "" { // the browser drops it when its time is up
		return sessionEnded("it lasts 8 hours, or until you log out")
	}
	return s.resume(r, token)
}

func sessionEnded(why string) error {
	return &failure{errLogin.Status, errLogin.Kind, "Your session has ended: " + why + "."}
}

func (s *Server) become(r *request, who auth.Principal) error {
	r.who, r.user = who, who.User(s.broker)
	if r.user == nil {
		return errLogin
	}
	return nil
}

func (s *Server) authenticate(r *request, attempt auth.Attempt) error {
	who, err := s.options.Logins.Login(r.Context(), attempt)
	switch {
	case errors.Is(err, auth.ErrLoopbackOnly):
		return &failure{errLogin.Status, errLogin.Kind, "Login failed: " + err.Error()}
	case err != nil:
		return errLogin
	}
	return s.become(r, who)
}

// authenticateWith fetches the attempt's password or token first.
func (s *Server) authenticateWith(r *request, attempt auth.Attempt, secret func() (string, error)) (err error) {
	if attempt.Password, err = secret(); err != nil {
		s.options.Logins.Refuse(attempt, err)
		return errLogin
	}
	return s.authenticate(r, attempt)
}

func (s *Server) resume(r *request, token string) error {
	open, found := s.sessions.find(token, time.Now())
	user, attempt := s.broker.User(open.user), r.attempt(open.user, "")
	switch {
	case !found:
		return sessionEnded("the broker has restarted or failed over, or newer logins have taken its place")
	case open.secret != nil:
		attempt.Resumes, attempt.Token = true, open.isToken
		err := s.authenticateWith(r, attempt, open.secret)
		if err == nil || r.Context().Err() != nil { // a request that the browser gave up says nothing of the login
			return err
		}
		s.sessions.end(token) // an old password, tried at every refresh, would lock the user's account
		return sessionEnded("your sign-on provider or directory no longer vouches for you")
	case user == nil:
		return sessionEnded("your user was deleted")
	// Every password set is a new value, even an old one set again or that of a user made anew.
	case user.Credential() != open.password:
		return sessionEnded("your password was changed")
	case !s.options.Logins.Reaches(attempt):
		return errLogin
	}
	return s.become(r, auth.Local(open.user))
}

func (r *request) decodeLogin(into any) error {
	if err := r.limitBody(maxLoginBytes); err != nil {
		return err
	}
	return r.decode(into)
}

func (s *Server) login(r *request) error {
	var body struct{ Username, Password string }
	if err := r.decodeLogin(&body); err != nil {
		return err
	}
	if err := s.authenticate(r, r.attempt(body.Username, body.Password)); err != nil {
		return err
	}
	if r.who.IsLocal() {
		return s.startSession(r, session{password: r.user.Password})
	}
	return s.startSession(r, session{secret: func() (string, error) { return body.Password, nil }})
}

func (s *Server) startSession(r *request, fresh session) error {
	if err := management.check(r.user); err != nil {
		return err
	}
	fresh.user = r.user.Name
	token := s.sessions.start(fresh, time.Now())
	if err := s.saveSessions(); err != nil {
		return err
	}
	r.setCookie(sessionCookie, token, sessionLife)
	return s.whoami(r)
}

func (s *Server) logout(r *request) error {
	if cookie, err := r.Cookie(r.cookieName(sessionCookie)); err == nil {
		s.sessions.end(cookie.Value)
		if err := s.saveSessions(); err != nil {
			return err
		}
	}
	r.setCookie(sessionCookie, "", -time.Second)
	return r.done(nil)
}

func (*Server) whoami(r *request) error {
	return r.reply(object{"name": r.user.Name, "tags": definitions.Tags(r.user.Tags), "is_internal_user": r.who.IsLocal() || r.who.IsOperator()})
}
