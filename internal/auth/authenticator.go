package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// GuestUser is the first user of a broker that was given no other. Everybody knows its password.
const GuestUser = "guest"

const (
	// maxWait bounds a login's wait for the hash or for a back end.
	maxWait      = time.Minute
	maxNameBytes = 255
)

// Why a login is refused. Only ErrLoopbackOnly is for the client to hear.
var (
	ErrLoopbackOnly  = errors.New("this user can log in only from the broker's own machine; make another user, or set loopback-users to none (in a container, RABBITMQ_DEFAULT_USER=guest)")
	ErrWrongPassword = errors.New("wrong user name or password")

	errBlankPassword   = errors.New("a blank password never logs in")
	errCrossSiteGuest  = errors.New("guest logs in only from a page of the broker's own machine")
	errRemoteAnonymous = errors.New("a client with no login is let in only from the broker's own machine")
	errNoSuchUser      = errors.New("the certificate names no user")
	errNoTokens        = errors.New("tokens log in only when oauth-issuer is set")
	errTooSlow         = errors.New("gave up waiting for the password to be checked")
)

// ErrMustWait is [Authenticator.TryLogin]'s answer when it has none yet.
var ErrMustWait = errors.New("the login cannot be decided without waiting")

// Attempt is somebody's try at logging in.
type Attempt struct {
	Protocol string // such as "amqp" or "http"
	Peer     net.Addr
	// Relayed says that Peer speaks for a client on another machine.
	Relayed bool
	// CrossSite says that Peer may be a browser that runs another machine's page, whatever its own address.
	CrossSite bool
	// Anonymous says that the client gave no password, and the front end has filled in guest's.
	Anonymous bool

	Name, Password string
	// Certified says that Name comes from a verified certificate, so that there is no password.
	Certified bool
	// Token says that Password must be a token. Without it, it may be one.
	Token bool
	// Renews is the name of the user whose token this one replaces, and which it must name too.
	Renews string
	// Resumes marks a request of a session that has logged in. Only its refusal is an event.
	Resumes bool
}

// SetPlain takes the name and the password from a response of SASL's mechanism PLAIN.
func (a *Attempt) SetPlain(response string) {
	_, credentials, _ := strings.Cut(response, "\x00")
	a.Name, a.Password, _ = strings.Cut(credentials, "\x00")
}

func (a *Attempt) fingerprint() [sha256.Size]byte {
	return Fingerprint(strconv.Quote(a.Name) + a.Password)
}

func (a *Attempt) fromLoopback() bool {
	tcp, isTCP := a.Peer.(*net.TCPAddr)
	_, isUnix := a.Peer.(*net.UnixAddr)
	return !a.Relayed && !a.CrossSite && (isUnix || isTCP && tcp.IP.IsLoopback())
}

// host is the peer without its port.
func (a *Attempt) host() string {
	if tcp, ok := a.Peer.(*net.TCPAddr); ok {
		return tcp.IP.String()
	}
	return ""
}

// Event is the outcome of one attempt.
type Event struct {
	User     string // for a refusal, the name that was given, cut to 255 bytes
	Peer     net.Addr
	Protocol string
	Refusal  error // nil for a login
}

// Options says how users log in. Only Users is required.
type Options struct {
	Users Directory
	// Backends are offered each attempt in turn. One that none takes is a local user's.
	Backends []Backend
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// Observe is called for every login and every refusal. It may be on an event loop, so it must not block.
	Observe func(Event)
}

// Authenticator decides who may log in, over every protocol. It is safe for concurrent use.
type Authenticator struct {
	options  Options
	backends []*cachedBackend
	hashes   *hashQueue
}

// NewAuthenticator starts nothing, so there is nothing to close.
func NewAuthenticator(options Options) *Authenticator {
	a := &Authenticator{options: options, hashes: newHashQueue()}
	for _, b := range options.Backends {
		a.backends = append(a.backends, newCachedBackend(b))
	}
	return a
}

// TryLogin answers from memory, and may run on an event loop. After [ErrMustWait], call Login.
func (a *Authenticator) TryLogin(attempt Attempt) (Principal, error) {
	who, err := a.recall(&attempt)
	if errors.Is(err, ErrMustWait) {
		return Principal{}, err
	}
	return a.conclude(&attempt, who, err)
}

// Login may block for as long as a minute, or until ctx ends.
func (a *Authenticator) Login(ctx context.Context, attempt Attempt) (Principal, error) {
	who, err := a.recall(&attempt)
	if errors.Is(err, ErrMustWait) {
		ctx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		who, err = a.verify(ctx, &attempt)
	}
	return a.conclude(&attempt, who, err)
}

// Refuse reports an attempt that has failed before there was a password or a token to check.
func (a *Authenticator) Refuse(attempt Attempt, reason error) {
	_, _ = a.conclude(&attempt, Principal{}, reason) // it returns the reason
}

// Reaches reports whether the attempt's user may come from its peer, whatever the password.
func (a *Authenticator) Reaches(attempt Attempt) bool {
	return attempt.fromLoopback() || !slices.Contains(a.options.LoopbackUsers, attempt.Name)
}

// backendFor returns nil for a local user's attempt.
func (a *Authenticator) backendFor(attempt *Attempt, local *User) *cachedBackend {
	// A blank password would be an anonymous bind to LDAP, and succeed.
	if attempt.Certified || blank(attempt.Password) {
		return nil
	}
	for _, b := range a.backends {
		if b.Takes(*attempt, local != nil) {
			return b
		}
	}
	return nil
}

func (a *Authenticator) recall(attempt *Attempt) (Principal, error) {
	user := a.options.Users.User(attempt.Name)
	switch backend := a.backendFor(attempt, user); {
	case attempt.Anonymous && !attempt.fromLoopback():
		return Principal{}, errRemoteAnonymous
	case backend != nil:
		return backend.recall(attempt)
	case attempt.CrossSite && attempt.Name == GuestUser:
		return Principal{}, errCrossSiteGuest
	case !a.Reaches(*attempt):
		return Principal{}, ErrLoopbackOnly
	case !attempt.Certified && blank(attempt.Password):
		return Principal{}, errBlankPassword
	case attempt.Token:
		return Principal{}, errNoTokens
	case attempt.Certified && user == nil:
		return Principal{}, errNoSuchUser
	case attempt.Certified || user.Credential().Known(attempt.Password):
		return Local(attempt.Name), nil
	}
	return Principal{}, ErrMustWait
}

func (a *Authenticator) verify(ctx context.Context, attempt *Attempt) (Principal, error) {
	user := a.options.Users.User(attempt.Name)
	if backend := a.backendFor(attempt, user); backend != nil {
		return backend.verify(ctx, attempt)
	}
	if !a.Reaches(*attempt) { // the user was made since recall looked
		return Principal{}, ErrLoopbackOnly
	}
	stored := user.Credential()
	if err := a.hashes.check(ctx, attempt, stored); err != nil {
		return Principal{}, err
	}
	if a.options.Users.User(attempt.Name).Credential() != stored { // it was changed during the wait
		return a.verify(ctx, attempt)
	}
	return Local(attempt.Name), nil
}

// checkExternal holds a back end's user to the rules for names. A token's is known only now.
func (a *Authenticator) checkExternal(attempt Attempt, who Principal) error {
	attempt.Name = who.name
	switch {
	case len(who.name) > maxNameBytes || !utf8.ValidString(who.name):
		return fmt.Errorf("the back end's name for the user is not up to %d bytes of UTF-8", maxNameBytes)
	case who.User(a.options.Users) == nil:
		return fmt.Errorf("the back end's user '%s' has the name of one of the broker's own; delete that one to let this one in", who.name)
	case attempt.Renews != "" && attempt.Renews != who.name:
		return fmt.Errorf("the new token is for another user, '%s'", who.name)
	case !a.Reaches(attempt):
		return ErrLoopbackOnly
	}
	return nil
}

// conclude is the one way out of a login.
func (a *Authenticator) conclude(attempt *Attempt, who Principal, refusal error) (Principal, error) {
	if refusal == nil && who.external != nil {
		refusal = a.checkExternal(*attempt, who)
	}
	event := Event{User: who.Name(), Peer: attempt.Peer, Protocol: attempt.Protocol, Refusal: refusal}
	if refusal != nil {
		name := cmp.Or(who.name, attempt.Name)
		who, event.User = Principal{}, name[:min(len(name), maxNameBytes)]
	}
	if a.options.Observe != nil && (refusal != nil || !attempt.Resumes) {
		a.options.Observe(event)
	}
	return who, refusal
}
