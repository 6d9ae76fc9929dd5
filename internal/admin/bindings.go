package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
)

type binding struct {
	definitions.Binding
	// PropertiesKey tells apart, in a path, the bindings between the same two ends.
	PropertiesKey string `json:"properties_key"`
}

// keySpelling turns Go's escaping of a path segment into RabbitMQ's.
var keySpelling = strings.NewReplacer("~", "%7E", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",", "%3B", ";")

func propertiesKey(routingKey string, arguments jsontable.Table) string {
	key := keySpelling.Replace(url.PathEscape(routingKey))
	if len(arguments) == 0 {
		return cmp.Or(key, "~")
	}
	digest := sha256.Sum256(proto.Table(arguments).Sorted())
	return key + "~" + base64.RawURLEncoding.EncodeToString(digest[:12])
}

func describeBindings(v *broker.VHost, specs []broker.BindingSpec) []binding {
	bindings := make([]binding, len(specs))
	for i, spec := range specs {
		b := definitions.BindingOf(v.Name(), spec)
		bindings[i] = binding{b, propertiesKey(b.RoutingKey, b.Arguments)}
	}
	return bindings
}

func sendBindings(r *request, bindings []binding) error {
	return list(r, bindings, func(b binding) (string, string) {
		return b.VHost + "\x00" + b.Source, b.Destination + "\x00" + b.RoutingKey + "\x00" + b.PropertiesKey + b.DestinationType[:1]
	})
}

// defaultBinding is the one that every queue has from the nameless exchange.
func defaultBinding(q *broker.Queue) broker.BindingSpec {
	return broker.BindingSpec{Destination: q.Name(), RoutingKey: q.Name()}
}

func bindingsFrom(x *broker.Exchange) []binding {
	specs := x.Outgoing()
	if x.Name() == "" {
		for _, q := range x.VHost().Queues() {
			specs = append(specs, defaultBinding(q))
		}
	}
	return describeBindings(x.VHost(), specs)
}

func (s *Server) listBindings(r *request) error {
	var bindings []binding
	for _, x := range gather(s, r, (*broker.VHost).Exchanges) {
		bindings = append(bindings, bindingsFrom(x)...)
	}
	return sendBindings(r, bindings)
}

func (*Server) listBindingsFromExchange(r *request) error {
	x, err := r.exchange()
	if err != nil {
		return err
	}
	return sendBindings(r, bindingsFrom(x))
}

// bindingsTo returns what leads to the route's queue (of kind "q") or exchange ("e").
func (r *request) bindingsTo(kind string) ([]binding, error) {
	if q, err := r.queue(); err == nil && kind == "q" {
		return describeBindings(r.vhost, append(q.Incoming(), defaultBinding(q))), nil
	}
	if x, err := r.exchange(); err == nil && kind == "e" {
		return describeBindings(r.vhost, x.Incoming()), nil
	}
	return nil, errNotFound
}

func (r *request) listBindingsTo(kind string) error {
	bindings, err := r.bindingsTo(kind)
	if err != nil {
		return err
	}
	return sendBindings(r, bindings)
}

func (*Server) listBindingsToQueue(r *request) error    { return r.listBindingsTo("q") }
func (*Server) listBindingsToExchange(r *request) error { return r.listBindingsTo("e") }

// bindingsBetween returns the bindings that the route's two ends, and its key if it has one, stand for.
func (r *request) bindingsBetween() []binding {
	bindings, _ := r.bindingsTo(r.names["kind"]) // a missing end has none
	bindings = slices.DeleteFunc(bindings, func(b binding) bool { return b.Source != r.exchangeName("source") })
	if i := slices.IndexFunc(bindings, func(b binding) bool { return b.PropertiesKey == r.names["key"] }); i >= 0 {
		return bindings[i : i+1]
	}
	// Clients often escape the key once instead of twice.
	return slices.DeleteFunc(bindings, func(b binding) bool {
		unescaped, _ := url.PathUnescape(b.PropertiesKey)
		return !r.wants("key", unescaped)
	})
}

func (*Server) listBindingsBetween(r *request) error { return sendBindings(r, r.bindingsBetween()) }

func (*Server) getBinding(r *request) error { return first(r, r.bindingsBetween()) }

func (s *Server) changeBinding(r *request, b definitions.Binding, change func(*broker.Client, broker.BindingSpec) error) error {
	spec, err := b.Spec()
	if err != nil {
		return errNotFound
	}
	return s.asCaller(r, func(v *visit) error { return change(v.Client, spec) })
}

var destinationTypes = map[string]string{"q": "queue", "e": "exchange"}

func (s *Server) bind(r *request) error {
	var b definitions.Binding
	if err := r.decode(&b); err != nil {
		return err
	}
	b.Source, b.Destination, b.DestinationType = r.exchangeName("source"), r.names["name"], destinationTypes[r.names["kind"]]
	if err := s.changeBinding(r, b, (*broker.Client).Bind); err != nil {
		return err
	}
	r.response.Header().Set("Location", strings.ReplaceAll(url.QueryEscape(b.Destination), "+", "%20")+"/"+url.PathEscape(propertiesKey(b.RoutingKey, b.Arguments)))
	return r.changed(true, nil)
}

func (s *Server) unbind(r *request) error {
	bindings := r.bindingsBetween()
	if len(bindings) == 0 {
		return errNotFound
	}
	return r.done(s.changeBinding(r, bindings[0].Binding, (*broker.Client).Unbind))
}
