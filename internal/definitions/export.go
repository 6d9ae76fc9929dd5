package definitions

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/policy"
)

func newExport(version string) *Definitions {
	return &Definitions{
		RabbitVersion: amqp091.RabbitMQVersion, RabbitMQVersion: amqp091.RabbitMQVersion, ProductName: "Leveret", ProductVersion: version,
		Parameters: []Parameter{}, Policies: []Policy{}, Queues: []Queue{}, Exchanges: []Exchange{}, Bindings: []Binding{},
	}
}

// Export describes a whole broker, with its password hashes and the passwords of its shovels and upstreams.
func Export(b *broker.Broker, version string) (*Definitions, error) {
	d := newExport(version)
	d.Users, d.VHosts, d.Permissions = []User{}, []VHost{}, []Permission{}
	d.TopicPermissions, d.GlobalParameters = []TopicPermission{}, []Parameter{}
	for _, user := range byName(b.Users(), func(u *auth.User) string { return u.Name }) {
		d.Users = append(d.Users, UserOf(user))
		d.Permissions = append(d.Permissions, PermissionsOf(user)...)
		d.TopicPermissions = append(d.TopicPermissions, TopicPermissionsOf(user)...)
	}
	for _, p := range b.GlobalParameters() {
		if p.Component == "" { // the others are state that the broker keeps for itself
			d.GlobalParameters = append(d.GlobalParameters, Parameter{Name: p.Name, Value: p.Value})
		}
	}
	for _, v := range byName(b.VHosts(), (*broker.VHost).Name) {
		d.VHosts = append(d.VHosts, VHostOf(v))
		if err := d.add(v, v.Name()); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// ExportVHost describes what is in a vhost, without naming it.
func ExportVHost(v *broker.VHost, version string) (*Definitions, error) {
	d := newExport(version)
	return d, d.add(v, "")
}

func byName[T any](items []T, name func(T) string) []T {
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	return items
}

func (d *Definitions) add(v *broker.VHost, label string) error {
	for _, p := range v.Parameters() {
		if err := d.addParameter(label, p); err != nil {
			return err
		}
	}
	for _, q := range byName(v.Queues(), (*broker.Queue).Name) {
		if info := q.Info(); info.Owner == nil && !reserved(q.Name()) {
			d.Queues = append(d.Queues, Queue{
				Name: q.Name(), VHost: label, Durable: Flag(info.Durable), AutoDelete: Flag(info.AutoDelete), Arguments: jsontable.Table(q.Arguments()),
			})
			d.addBindings(label, q.Incoming())
		}
	}
	for _, x := range byName(v.Exchanges(), (*broker.Exchange).Name) {
		if info := x.Info(); info.Name != "" && !reserved(info.Name) {
			d.Exchanges = append(d.Exchanges, Exchange{
				info.Name, label, info.Type, Flag(info.Durable), Flag(info.AutoDelete), Flag(info.Internal), jsontable.Table(info.Arguments),
			})
		}
		d.addBindings(label, x.Incoming())
	}
	return nil
}

func (d *Definitions) addParameter(vhost string, p broker.Parameter) error {
	if p.Component != broker.ComponentPolicy && p.Component != broker.ComponentOperatorPolicy {
		d.Parameters = append(d.Parameters, Parameter{vhost, p.Component, p.Name, p.Value})
		return nil
	}
	exported, err := PolicyOf(vhost, p)
	if err != nil {
		return err
	}
	policy.ReplaceMirroring(exported.Definition, p.Component == broker.ComponentOperatorPolicy)
	if p.Component == broker.ComponentPolicy {
		d.Policies = append(d.Policies, exported)
		return nil
	}
	parameter, err := exported.parameter(p.Component)
	if err == nil {
		d.Parameters = append(d.Parameters, *parameter)
	}
	return err
}

func (d *Definitions) addBindings(vhost string, incoming []broker.BindingSpec) {
	slices.SortFunc(incoming, func(a, b broker.BindingSpec) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.RoutingKey, b.RoutingKey), bytes.Compare(a.Arguments, b.Arguments))
	})
	for _, spec := range incoming {
		d.Bindings = append(d.Bindings, BindingOf(vhost, spec))
	}
}
