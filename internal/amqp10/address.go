package amqp10

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	managementAddress = "/management"
	queuesPrefix      = "/queues/"
	exchangesPrefix   = "/exchanges/"
)

// address is where messages go to or come from.
type address struct {
	exchange, key []byte
	isQueue       bool // and the key is its name
	declares      bool // the queue is made if it is missing
	bySubject     bool // the key is each message's subject
	old           bool // it is in RabbitMQ's first format
}

func cutPrefix(text []byte, prefix string) (rest []byte, found bool) {
	if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
		return text[len(prefix):], true
	}
	return nil, false
}

var slash = []byte("/")

// parseAddress reads RabbitMQ's second format. The result aliases text, unless that has escapes.
func parseAddress(text []byte) (a address, ok bool) {
	if name, found := cutPrefix(text, queuesPrefix); found {
		a.isQueue = true
		a.key, ok = unescape(name)
		return a, ok && len(name) > 0
	}
	rest, found := cutPrefix(text, exchangesPrefix)
	name, key, _ := bytes.Cut(rest, slash)
	if !found || len(name) == 0 || string(name) == "amq.default" || bytes.Contains(key, slash) {
		return a, false
	}
	if a.exchange, ok = unescape(name); ok {
		a.key, ok = unescape(key)
	}
	return a, ok
}

func hasEscapes(text []byte) bool { return bytes.IndexByte(text, '%') >= 0 }

func unescape(text []byte) (plain []byte, ok bool) {
	if hasEscapes(text) {
		unescaped, err := url.PathUnescape(string(text))
		if err != nil {
			return nil, false
		}
		text = []byte(unescaped)
	}
	return text, len(text) <= broker.MaxNameBytes
}

// escape leaves only the characters that no part of a URI reserves.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// parseEitherAddress reads the address of a link, which may also be in the first format.
func parseEitherAddress(text string) (address, error) {
	parse, old := parseOldAddress, true
	if strings.HasPrefix(text, queuesPrefix) || strings.HasPrefix(text, exchangesPrefix) {
		parse, old = parseAddress, false
	}
	a, ok := parse([]byte(text))
	a.old = old
	if !ok || len(a.exchange) > broker.MaxNameBytes || len(a.key) > broker.MaxNameBytes {
		return a, conditionf(invalidField, "Attach refused: bad address %.200q; use /queues/NAME or /exchanges/NAME/KEY, percent-encoded", text)
	}
	return a, nil
}

func parseOldAddress(text []byte) (a address, ok bool) {
	parts := bytes.Split(text, slash)
	for i, part := range parts {
		parts[i] = bytes.ReplaceAll(part, []byte("%2F"), slash) // the only escape of this format
	}
	last := parts[len(parts)-1]
	is := func(prefix string, count int) bool {
		return len(parts) == count && bytes.HasPrefix(text, []byte(prefix))
	}
	switch {
	case string(text) == "/queue":
		return address{bySubject: true}, true
	case len(parts) == 1 || is("/queue/", 3):
		return address{key: last, isQueue: true, declares: true}, len(last) > 0
	case is("/amq/queue/", 4):
		return address{key: last, isQueue: true}, len(last) > 0
	case is("/topic/", 3):
		return address{exchange: []byte("amq.topic"), key: last}, len(last) > 0
	case is("/exchange/", 3):
		return address{exchange: last, bySubject: true}, len(last) > 0
	case is("/exchange/", 4):
		return address{exchange: parts[2], key: last, bySubject: len(last) == 0}, len(parts[2]) > 0
	}
	return a, false
}
