package admin

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
)

type binding struct {
	vhost string
	broker.BindingSpec
}

// keySpelling turns Go's escaping of a path segment into RabbitMQ's.
var keySpelling = strings.NewReplacer("~", "%7E", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",", "%3B", ";")

// propertiesKey tells apart, in a path, the bindings between the same two ends.
func (b binding) propertiesKey() string {
	key := keySpelling.Replace(url.PathEscape(b.RoutingKey))
	if len(b.Arguments) == 0 {
		return cmp.Or(key, "~")
	}
	digest := sha256.Sum256(b.Arguments.Sorted())
	return key + "~" + base64.RawURLEncoding.EncodeToString(digest[:12])
}

func (b binding) describe() any {
	return struct {
		definitions.Binding
		PropertiesKey string `json:"properties_key"`
	}{definitions.BindingOf(b.vhost, b.BindingSpec), b.propertiesKey()}
}

func (b binding) destinationType() string {
	return definitions.BindingOf(b.vhost, b.BindingSpec).DestinationType
}

func (b binding) argumentsText() string {
	if len(b.Arguments) == 0 {
		return ""
	}
	text, _ := jsontable.Table(b.Arguments).MarshalJSON() // every field has a form in JSON
	return string(text)
}

var bindingKeys = map[string]func(binding) sortKey{
	"source":           func(b binding) sortKey { return sortKey{text: b.Source} },
	"destination":      func(b binding) sortKey { return sortKey{text: b.Destination} },
	"destination_type": func(b binding) sortKey { return sortKey{text: b.destinationType()} },
	"routing_key":      func(b binding) sortKey { return sortKey{text: b.RoutingKey} },
}

var bindingListing = listing[binding]{
	identify: func(b binding) (string, string) { return b.vhost, b.Source },
	describe: binding.describe,
	tiebreak: func(a, b binding) int {
		if order := strings.Compare(a.Destination, b.Destination); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.RoutingKey, b.RoutingKey), bytes.Compare(a.Arguments, b.Arguments), strings.Compare(a.destinationType(), b.destinationType()))
	},
	named:  func(b binding, f *nameFilter) bool { return f.keeps(b.Destination) || f.keeps(b.RoutingKey) },
	texts:  func(b binding) []string { return []string{b.Source, b.argumentsText()} },
	sortBy: func(field string) func(binding) sortKey { return bindingKeys[field] },
}

// defaultBinding is the one that every queue has from the nameless exchange.
func defaultBinding(q *broker.Queue) broker.BindingSpec {
	return broker.BindingSpec{Destination: q.Name(), RoutingKey: q.Name()}
}

func bindingsFrom(x *broker.Exchange) iter.Seq[binding] {
	return func(yield func(binding) bool) {
		v := x.VHost()
		for spec := range x.Outgoing() {
			if !yield(binding{v.Name(), spec}) {
				return
			}
		}
		if x.Name() != "" {
			return
		}
		for q := range v.AllQueues() {
			if !yield(binding{v.Name(), defaultBinding(q)}) {
				return
			}
		}
	}
}

func (s *Server) listBindings(r *request) error {
	return bindingListing.send(r, flatten(gather(s, r, exchangesOf), bindingsFrom))
}

func (*Server) listBindingsFromExchange(r *request) error {
	x, err := r.exchange()
	if err != nil {
		return err
	}
	// They all have the one source, so a search for a part of its name must not find them all.
	from := bindingListing
	from.texts = func(b binding) []string { return []string{b.argumentsText()} }
	return from.send(r, bindingsFrom(x))
}

// bindingsTo returns what leads to the route's queue (of kind "q") or exchange ("e").
func (r *request) bindingsTo(kind string) ([]binding, error) {
	var specs []broker.BindingSpec
	if q, err := r.queue(); err == nil && kind == "q" {
		specs = append(q.Incoming(), defaultBinding(q))
	} else if x, err := r.exchange(); err == nil && kind == "e" {
		specs = x.Incoming()
	} else {
		return nil, errNotFound
	}
	bindings := make([]binding, len(specs))
	for i, spec := range specs {
		bindings[i] = binding{r.vhost.Name(), spec}
	}
	return bindings, nil
}

func (r *request) listBindingsTo(kind string) error {
	bindings, err := r.bindingsTo(kind)
	if err != nil {
		return err
	}
	return bindingListing.send(r, slices.Values(bindings))
}

func (*Server) listBindingsToQueue(r *request) error    { return r.listBindingsTo("q") }
func (*Server) listBindingsToExchange(r *request) error { return r.listBindingsTo("e") }

// bindingsBetween returns the bindings that the route's two ends, and its key if it has one, stand for.
func (r *request) bindingsBetween() []binding {
	bindings, _ := r.bindingsTo(r.names["kind"]) // a missing end has none
	bindings = slices.DeleteFunc(bindings, func(b binding) bool { return b.Source != r.exchangeName("source") })
	if i := slices.IndexFunc(bindings, func(b binding) bool { return b.propertiesKey() == r.names["key"] }); i >= 0 {
		return bindings[i : i+1]
	}
	// Clients often escape the key once instead of twice.
	return slices.DeleteFunc(bindings, func(b binding) bool {
		unescaped, _ := url.PathUnescape(b.propertiesKey())
		return !r.wants("key", unescaped)
	})
}

func (*Server) listBindingsBetween(r *request) error {
	return bindingListing.send(r, slices.Values(r.bindingsBetween()))
}

func (*Server) getBinding(r *request) error {
	bindings := r.bindingsBetween()
	if len(bindings) == 0 {
		return errNotFound
	}
	return r.reply(bindings[0].describe())
}

var destinationTypes = map[string]string{"q": "queue", "e": "exchange"}

func (s *Server) bind(r *request) error {
	var b definitions.Binding
	if err := r.decode(&b); err != nil {
		return err
	}
	b.Source, b.Destination, b.DestinationType = r.exchangeName("source"), r.names["name"], destinationTypes[r.names["kind"]]
	spec, err := b.Spec()
	if err != nil {
		return errNotFound
	}
	if err := s.asCaller(r, func(v *vhostClient) error { return v.Bind(spec) }); err != nil {
		return err
	}
	destination := strings.ReplaceAll(url.QueryEscape(b.Destination), "+", "%20")
	r.response.Header().Set("Location", destination+"/"+url.PathEscape(binding{BindingSpec: spec}.propertiesKey()))
	return r.changed(true, nil)
}

func (s *Server) unbind(r *request) error {
	bindings := r.bindingsBetween()
	if len(bindings) == 0 {
		return errNotFound
	}
	return r.done(s.asCaller(r, func(v *vhostClient) error { return v.Unbind(bindings[0].BindingSpec) }))
}
