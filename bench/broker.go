package bench

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/leveretmq/leveret/internal/amqpclient"
)

// Broker is a broker to measure. One server may appear as several, for example once for each queue type.
type Broker struct {
	Name      string
	Address   string // host:port
	MQTT      bool   // in place of AMQP
	AMQP10    bool   // for the messages; their queues are still declared over AMQP 0-9-1
	User      string
	Password  string
	Vhost     string
	TLS       *tls.Config // nil for plain TCP
	QueueType string      // empty leaves the choice to the broker
	PID       int         // the broker's process on this machine, or 0
}

// ParseBroker parses an amqp[s]://, amqp10[s]:// or mqtt[s]:// URL, with the optional parameters name, queue-type, pid and ca.
// Its errors never hold the password.
func ParseBroker(text string) (Broker, error) {
	// A name such as rabbit@host needs no escape.
	if start, query, found := strings.Cut(text, "?"); found {
		text = start + "?" + strings.ReplaceAll(query, "@", "%40")
	}
	var b Broker
	if rest, found := strings.CutPrefix(text, "mqtt"); found {
		b.MQTT, text = true, "amqp"+rest
	}
	if rest, found := strings.CutPrefix(text, "amqp10"); found && !b.MQTT {
		b.AMQP10, text = true, "amqp"+rest
	}
	uri, err := amqpclient.ParseURI(text, b.set)
	if err != nil {
		return Broker{}, fmt.Errorf("a broker's URL: %w", err)
	}
	if uri.Address == "" {
		return Broker{}, errors.New("a broker's URL must start with amqp://HOST or amqps://HOST, or the same with amqp10 or mqtt")
	}
	config, err := uri.Config()
	if err != nil {
		return Broker{}, fmt.Errorf("broker %s: %w", uri.Shown, err)
	}
	b.Address, b.Vhost, b.TLS = config.Address, config.VHost, config.TLS
	if parts, err := amqpclient.SplitURI(text); err == nil && b.MQTT && parts.Port() == "" {
		b.Address = net.JoinHostPort(parts.Hostname(), map[bool]string{false: "1883", true: "8883"}[uri.Secure])
	}
	b.User, b.Password = "guest", "guest"
	if uri.HasLogin {
		b.User, b.Password = uri.User, uri.Password
	}
	b.Name = cmp.Or(b.Name, strings.TrimSpace(b.Address+" "+b.QueueType))
	return b, nil
}

// set takes a parameter of the URL. Its error continues a sentence that names the parameter.
func (b *Broker) set(uri *amqpclient.URI, key, value string) (err error) {
	switch key {
	case "name":
		if strings.ContainsFunc(value, unicode.IsControl) {
			return errors.New("holds a control character")
		}
		b.Name = value
	case "queue-type":
		if b.MQTT {
			return errors.New("has no effect on MQTT")
		}
		if value != "classic" && value != "quorum" {
			return fmt.Errorf("must be classic or quorum, not %q", value)
		}
		b.QueueType = value
	case "pid":
		if b.PID, err = strconv.Atoi(value); err != nil || b.PID < 1 {
			return fmt.Errorf("must be a positive number, not %q", value)
		}
		if _, err := processCPU(b.PID); err != nil {
			return fmt.Errorf("names no process that can be measured: %w", err)
		}
	case "ca":
		return uri.SetOption("cacertfile", value)
	default:
		return errors.New("is unknown; choose from name, queue-type, pid and ca")
	}
	return nil
}
