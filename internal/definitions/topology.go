package definitions

import (
	"cmp"
	"fmt"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
)

const queueTypeArgument = "x-queue-type"

// Queue is what a queue is declared with.
type Queue struct {
	Name       string          `json:"name"`
	VHost      string          `json:"vhost,omitempty"`
	Type       string          `json:"type,omitempty"`
	Durable    Flag            `json:"durable"`
	AutoDelete Flag            `json:"auto_delete"`
	Arguments  jsontable.Table `json:"arguments"`
}

// queueModules are the names that some releases export as a queue's type.
var queueModules = map[string]string{
	"rabbit_classic_queue": "classic", "rabbit_quorum_queue": "quorum", "rabbit_stream_queue": "stream",
}

// Spec returns the declaration. The type counts only if no argument gives one.
func (q *Queue) Spec() broker.QueueSpec {
	arguments := proto.Table(q.Arguments)
	if _, given := arguments.Get(queueTypeArgument); !given && q.Type != "" {
		arguments = arguments.With(queueTypeArgument, proto.String(cmp.Or(queueModules[q.Type], q.Type)))
	}
	return broker.QueueSpec{Name: q.Name, Durable: bool(q.Durable), AutoDelete: bool(q.AutoDelete), Arguments: arguments}
}

// Exchange is what an exchange is declared with.
type Exchange struct {
	Name       string          `json:"name"`
	VHost      string          `json:"vhost,omitempty"`
	Type       string          `json:"type"`
	Durable    Flag            `json:"durable"`
	AutoDelete Flag            `json:"auto_delete"`
	Internal   Flag            `json:"internal"`
	Arguments  jsontable.Table `json:"arguments"`
}

// Spec returns the declaration.
func (x *Exchange) Spec() broker.ExchangeSpec {
	return broker.ExchangeSpec{
		Name: x.Name, Type: cmp.Or(x.Type, "direct"), Arguments: proto.Table(x.Arguments),
		Durable: bool(x.Durable), AutoDelete: bool(x.AutoDelete), Internal: bool(x.Internal),
	}
}

// Binding leads from an exchange to a queue or an exchange.
type Binding struct {
	Source          string          `json:"source"`
	VHost           string          `json:"vhost,omitempty"`
	Destination     string          `json:"destination"`
	DestinationType string          `json:"destination_type"`
	RoutingKey      string          `json:"routing_key"`
	Arguments       jsontable.Table `json:"arguments"`
}

// BindingOf describes a binding.
func BindingOf(vhost string, spec broker.BindingSpec) Binding {
	b := Binding{spec.Source, vhost, spec.Destination, "queue", spec.RoutingKey, jsontable.Table(spec.Arguments)}
	if spec.ToExchange {
		b.DestinationType = "exchange"
	}
	return b
}

// Spec returns the binding as the broker names it.
func (b *Binding) Spec() (broker.BindingSpec, error) {
	if b.DestinationType != "queue" && b.DestinationType != "exchange" {
		return broker.BindingSpec{}, fmt.Errorf("destination_type '%s' is neither queue nor exchange", b.DestinationType)
	}
	return broker.BindingSpec{
		Source: b.Source, Destination: b.Destination, ToExchange: b.DestinationType == "exchange",
		RoutingKey: b.RoutingKey, Arguments: proto.Table(b.Arguments),
	}, nil
}
