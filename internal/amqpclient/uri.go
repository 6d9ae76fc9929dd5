package amqpclient

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/trust"
	"github.com/leveretmq/leveret/proto"
)

const maxVHostBytes = math.MaxUint8

// URI is a parsed amqp:// or amqps:// URI. No error quotes one, since a malformed URI may hold its password anywhere.
type URI struct {
	// Shown is the URI without its login and query.
	Shown string
	// Address is host:port, or empty if the URI has no host.
	Address string
	VHost   string
	// HasVHost is false if the URI names none, and VHost is then "/".
	HasVHost bool
	Secure   bool

	HasLogin       bool
	User, Password string

	// SetOption sets the rest.
	External                  bool
	Timeout                   time.Duration
	CAFile, CertFile, KeyFile string
	serverName                string
	unverified                bool
	heartbeat                 time.Duration
	frameBytes, channelMax    int
}

// SplitURI checks a URI's syntax and scheme, and nothing more.
func SplitURI(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	// A password with a bare / or ? ends the host early, and leaves the @ in the path or query.
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errors.New("not a valid URI; percent-encode any of @ : / ? # % in a user name, password or vhost")
	}
	if u.Scheme != "amqp" && u.Scheme != "amqps" {
		return nil, errors.New("the URI must start with amqp:// or amqps://")
	}
	return u, nil
}

// ParseURI reads a URI, and passes each query parameter to set. (*URI).SetOption takes RabbitMQ's.
func ParseURI(text string, set func(u *URI, name, value string) error) (*URI, error) {
	parts, err := SplitURI(text)
	if err != nil {
		return nil, err
	}
	u := &URI{
		Shown:    parts.Scheme + "://" + parts.Host + parts.EscapedPath(),
		VHost:    cmp.Or(strings.TrimPrefix(parts.Path, "/"), "/"),
		HasVHost: len(parts.Path) > 1,
		Secure:   parts.Scheme == "amqps",
		HasLogin: parts.User != nil,
		User:     parts.User.Username(),
		Timeout:  DefaultTimeout, heartbeat: DefaultHeartbeat, channelMax: Channel,
	}
	u.Password, _ = parts.User.Password()
	switch {
	case len(u.VHost) > maxVHostBytes || strings.Count(parts.EscapedPath(), "/") > 1:
		return nil, fmt.Errorf("the URI's path must be one vhost of at most %d bytes, with any / written as %%2F", maxVHostBytes)
	case parts.Hostname() == "" && (parts.Host != "" || u.Secure || parts.RawQuery != ""):
		return nil, errors.New("a URI without a host takes no port, TLS or query")
	case parts.Hostname() == "":
		return u, nil
	}
	port := cmp.Or(parts.Port(), map[string]string{"amqp": "5672", "amqps": "5671"}[parts.Scheme])
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, errors.New("the URI's port must be at most 65535")
	}
	u.Address = net.JoinHostPort(parts.Hostname(), port)
	query, err := url.ParseQuery(parts.RawQuery)
	if err != nil {
		return nil, errors.New("the URI's query is malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if len(query[name]) > 1 {
			return nil, fmt.Errorf("URI parameter %q is given more than once", name)
		}
		if err := set(u, name, query.Get(name)); err != nil {
			return nil, fmt.Errorf("URI parameter %q %w", name, err)
		}
	}
	return u, nil
}

// SetOption takes one of RabbitMQ's URI parameters. Its error continues a sentence that names the parameter.
func (u *URI) SetOption(name, value string) (err error) {
	number := func(least, most int) int {
		n, problem := strconv.Atoi(value)
		if problem != nil || n < least || n > most {
			err = fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return n
	}
	either := func(no, yes string) bool {
		if !strings.EqualFold(value, no) && !strings.EqualFold(value, yes) {
			err = fmt.Errorf("must be %s or %s", no, yes)
		}
		return strings.EqualFold(value, yes)
	}
	needsTLS := true
	switch name {
	case "heartbeat":
		u.heartbeat, needsTLS = time.Duration(number(0, math.MaxUint16))*time.Second, false
	case "channel_max":
		u.channelMax, needsTLS = number(0, math.MaxUint16), false
	case "frame_max":
		u.frameBytes, needsTLS = number(proto.MinFrameBytes, MaxFrameBytes), false
	case "connection_timeout":
		u.Timeout, needsTLS = time.Duration(number(1, math.MaxInt32))*time.Millisecond, false
	case "auth_mechanism":
		u.External = either("plain", "external")
		needsTLS = u.External
	case "verify":
		u.unverified = either("verify_peer", "verify_none")
	case "server_name_indication":
		u.serverName = value
	case "cacertfile":
		u.CAFile = value
	case "certfile":
		u.CertFile = value
	case "keyfile":
		u.KeyFile = value
	default:
		return errors.New("is not supported")
	}
	if needsTLS && !u.Secure {
		return errors.New("needs an amqps:// URI")
	}
	return err
}

// Config reads the URI's files afresh, so that a renewed certificate is used from the next connection on.
func (u *URI) Config() (c Config, err error) {
	c = Config{
		Address: u.Address, VHost: u.VHost, User: u.User, Password: u.Password, External: u.External,
		Heartbeat: u.heartbeat, FrameBytes: u.frameBytes, ChannelMax: u.channelMax, Timeout: u.Timeout,
	}
	if !u.Secure {
		return c, nil
	}
	c.TLS = &tls.Config{ServerName: u.serverName, InsecureSkipVerify: u.unverified}
	if u.CAFile != "" {
		if c.TLS.RootCAs, err = trust.ReadFile(u.CAFile); err != nil {
			return c, fmt.Errorf("reading the certificate authorities: %w", err)
		}
	}
	if u.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(u.CertFile, u.KeyFile)
		if err != nil {
			return c, fmt.Errorf("certfile and keyfile: %w", err)
		}
		c.TLS.Certificates = []tls.Certificate{certificate}
	}
	return c, nil
}
