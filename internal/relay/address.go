package relay

import (
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/auth"
)

// ErrNoLogin is the error for a URI that RabbitMQ would log in to as guest.
var ErrNoLogin = errors.New("a URI with a host needs a user name and a password: there is no default login")

// Address is a broker and a vhost. Without a host it is this broker.
type Address struct{ *amqpclient.URI }

// Here returns the address of one of this broker's vhosts.
func Here(vhost string) *Address {
	return &Address{&amqpclient.URI{Shown: "amqp:///" + url.PathEscape(vhost), VHost: vhost}}
}

// Local reports whether the address is this broker.
func (a *Address) Local() bool { return a.Address == "" }

// SameAs reports whether two URIs plainly name one vhost of one broker.
func (a *Address) SameAs(other *Address) bool {
	return strings.EqualFold(a.Address, other.Address) && a.VHost == other.VHost
}

// Addresses are tried in order.
type Addresses []*Address

// Overlap reports whether the two lists have an address in common.
func (list Addresses) Overlap(other Addresses) bool {
	return slices.ContainsFunc(list, func(a *Address) bool { return slices.ContainsFunc(other, a.SameAs) })
}

// Addresses reads a URI, or a list of them, that owner has given. complete, if not nil, fills in what one leaves out.
func (f *Fields) Addresses(key, owner string, complete func(*Address)) (addresses Addresses) {
	uris, _ := readURIs(f.Take(key))
	if len(uris) == 0 {
		f.Fail(key, errors.New("a URI or a list of URIs is required"))
	}
	for _, text := range uris {
		uri, err := amqpclient.ParseURI(text, (*amqpclient.URI).SetOption)
		if err != nil {
			f.Fail(key, err)
			return nil
		}
		a := &Address{uri}
		if complete != nil {
			complete(a)
		}
		if !a.Local() {
			f.Fail(key, a.checkLogin(owner))
		}
		addresses = append(addresses, a)
	}
	return addresses
}

// readURIs returns nothing for a value that is neither a string nor a list of strings.
func readURIs(value json.RawMessage) (uris []string, isList bool) {
	var one string
	if json.Unmarshal(value, &one) == nil {
		return []string{one}, false
	}
	if json.Unmarshal(value, &uris) != nil {
		return nil, false
	}
	return uris, true
}

// MayBeGuest reports whether an owner may log in to another broker as guest.
func MayBeGuest(owner string) bool { return owner == "" || owner == auth.GuestUser }

// checkLogin keeps the owner from borrowing what belongs to the broker's machine: its files, and its
// loopback address. Guest is refused whatever the host, since any name or proxy may lead back here.
func (a *Address) checkLogin(owner string) error {
	switch {
	case owner != "" && a.CAFile+a.CertFile+a.KeyFile != "":
		return errors.New("cacertfile, certfile and keyfile read the broker's files, so only an operator may use them: set the parameter through the control socket")
	case (a.CertFile == "") != (a.KeyFile == ""):
		return errors.New("certfile and keyfile must be given together")
	case a.External && (a.CertFile == "" || a.User+a.Password != ""):
		return errors.New("auth_mechanism=external needs certfile and keyfile, and takes no user name or password")
	case a.External:
		return nil
	case a.User == "" || a.Password == "":
		return ErrNoLogin
	case strings.Contains(a.User+a.Password, "\x00"):
		return errors.New("a user name or password cannot hold a zero byte") // it separates them in a PLAIN login
	case strings.EqualFold(a.User, auth.GuestUser) && !MayBeGuest(owner):
		return errors.New("guest may log in only from a broker's own machine, so only guest or an operator may name it in a URI with a host: use another user, or amqp:///VHOST for this broker")
	}
	return nil
}
