package bench

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"unicode"
)

// Broker is a broker to measure. One server may appear as several, for example once for each queue type.
type Broker struct {
	Name      string
	Address   string // host:port
	User      string
	Password  string
	Vhost     string
	TLS       *tls.Config // nil for plain TCP
	QueueType string      // empty leaves the choice to the broker
	PID       int         // the broker's process on this machine, or 0
}

// ParseBroker parses an amqp:// or amqps:// URL, with the optional parameters name, queue-type, pid and ca.
// Its errors never hold the password.
func ParseBroker(text string) (Broker, error) {
	u, err := url.Parse(text)
	if err != nil {
		return Broker{}, errors.New("a broker's URL does not parse; it looks like amqp://USER:PASSWORD@HOST:PORT/VHOST, with special characters percent-encoded")
	}
	if (u.Scheme != "amqp" && u.Scheme != "amqps") || u.Hostname() == "" {
		return Broker{}, errors.New("a broker's URL must start with amqp://HOST or amqps://HOST")
	}
	b := Broker{User: "guest", Password: "guest", Vhost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/")}
	port := "5672"
	if u.Scheme == "amqps" {
		port = "5671"
		b.TLS = &tls.Config{ServerName: u.Hostname()}
	}
	b.Address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	if u.User != nil {
		b.User = u.User.Username()
		b.Password, _ = u.User.Password()
	}
	if err := b.configure(u); err != nil {
		return Broker{}, fmt.Errorf("broker %s: %w", u.Redacted(), err)
	}
	b.Name = cmp.Or(b.Name, strings.TrimSpace(b.Address+" "+b.QueueType))
	return b, nil
}

func (b *Broker) configure(u *url.URL) error {
	if len(b.Vhost) > 255 {
		return errors.New("the vhost is longer than 255 bytes")
	}
	if u.Fragment != "" {
		return errors.New("the part after # has no effect; parameters go after ?")
	}
	parameters, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return err
	}
	for key, values := range parameters {
		if len(values) > 1 {
			return fmt.Errorf("parameter %q is given twice", key)
		}
		if err := b.set(key, values[0]); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) set(key, value string) (err error) {
	switch key {
	case "name":
		if strings.ContainsFunc(value, unicode.IsControl) {
			return errors.New("name holds a control character")
		}
		b.Name = value
	case "queue-type":
		if value != "classic" && value != "quorum" {
			return fmt.Errorf("queue-type must be classic or quorum, not %q", value)
		}
		b.QueueType = value
	case "pid":
		if b.PID, err = strconv.Atoi(value); err != nil || b.PID < 1 {
			return fmt.Errorf("pid must be a positive number, not %q", value)
		}
		_, err = processCPU(b.PID)
	case "ca":
		if b.TLS == nil {
			return errors.New("ca has no effect without amqps://")
		}
		pem, err := os.ReadFile(value)
		if err != nil {
			return err
		}
		b.TLS.RootCAs = x509.NewCertPool()
		if !b.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%q holds no PEM certificate", value)
		}
	default:
		return fmt.Errorf("unknown parameter %q; choose from name, queue-type, pid and ca", key)
	}
	return err
}
