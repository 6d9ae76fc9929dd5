package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/internal/shovel"
)

// Apply adds the definitions to a change. Given a vhost, it puts everything in that one, and leaves
// out what belongs to the whole broker. Shovels and upstreams act with the permissions of owner. An error names
// its entry, and the change must then be given up.
func (d *Definitions) Apply(c *broker.Change, vhost, owner string) (*Report, error) {
	im := &importer{change: c, vhost: vhost, owner: owner, fromRabbitMQ: d.fromRabbitMQ, Report: Report{Counts{}, []string{}}}
	for _, title := range d.strangeLists {
		im.Notes = append(im.Notes, fmt.Sprintf("the list '%s': left out, because definitions have no such section", title))
	}
	if vhost == "" {
		each(im, "users", d.Users, im.user)
		each(im, "vhosts", d.VHosts, im.virtualHost)
		each(im, "permissions", d.Permissions, im.permission)
		each(im, "topic_permissions", d.TopicPermissions, im.topicPermission)
		each(im, "global_parameters", d.GlobalParameters, im.globalParameter)
	} else if n := d.countVHosts(); n > 1 {
		return nil, fmt.Errorf("these definitions are of %d vhosts, which would be merged into '%s'; import them into the whole broker, or export one vhost", n, vhost)
	} else if n := len(d.Users) + len(d.VHosts) + len(d.Permissions) + len(d.TopicPermissions) + len(d.GlobalParameters); n > 0 {
		im.Notes = append(im.Notes, fmt.Sprintf("%d users, vhosts, permissions and global parameters: left out of an import into one vhost", n))
	}
	each(im, "parameters", d.Parameters, im.parameter)
	each(im, "policies", d.Policies, im.policy)
	each(im, "queues", d.Queues, im.queue)
	each(im, "exchanges", d.Exchanges, im.exchange)
	each(im, "bindings", d.Bindings, im.binding)
	if im.err != nil {
		return nil, im.err
	}
	return &im.Report, nil
}

// countVHosts returns how many vhosts are defined or have something defined in them.
func (d *Definitions) countVHosts() int {
	names := make(map[string]bool)
	collect(names, d.VHosts, func(v VHost) string { return v.Name })
	collect(names, d.Parameters, func(p Parameter) string { return p.VHost })
	collect(names, d.Policies, func(p Policy) string { return p.VHost })
	collect(names, d.Queues, func(q Queue) string { return q.VHost })
	collect(names, d.Exchanges, func(x Exchange) string { return x.VHost })
	collect(names, d.Bindings, func(b Binding) string { return b.VHost })
	delete(names, "")
	return len(names)
}

func collect[T any](names map[string]bool, entries []T, name func(T) string) {
	for _, entry := range entries {
		names[name(entry)] = true
	}
}

type importer struct {
	change       *broker.Change
	vhost, owner string
	fromRabbitMQ bool

	Report
	entry string // names the entry being imported
	err   error
}

// errSkipped is for an entry that is not imported, and does not fail the import.
var errSkipped = errors.New("skipped")

func each[T any](im *importer, title string, entries []T, put func(T) error) {
	for i := 0; i < len(entries) && im.err == nil; i++ {
		switch err := put(entries[i]); {
		case err == nil:
			im.Imported[title]++
		case !errors.Is(err, errSkipped):
			im.err = fmt.Errorf("%s: %s", im.entry, err.Error())
		}
	}
}

// skip passes over the entry, with a note.
func (im *importer) skip(text string) error {
	im.note(text)
	return errSkipped
}

func (im *importer) note(text string) { im.Notes = append(im.Notes, im.entry+": "+text) }

// enter starts on an entry that lives in a vhost, and moves it to the vhost being imported into, if any.
func (im *importer) enter(kind, name string, vhost *string) (*broker.VHost, error) {
	*vhost = cmp.Or(im.vhost, *vhost)
	im.entry = fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, *vhost)
	return findVHost(im.change, *vhost)
}

func failure(_ bool, err error) error { return err }

func (im *importer) user(u User) error {
	im.entry = fmt.Sprintf("user '%s'", u.Name)
	return failure(u.Put(im.change))
}

func (im *importer) virtualHost(v VHost) error {
	im.entry = fmt.Sprintf("vhost '%s'", v.Name)
	return failure(v.Put(im.change))
}

func (im *importer) permission(p Permission) error {
	im.entry = fmt.Sprintf("permissions of '%s' in vhost '%s'", p.User, p.VHost)
	return failure(p.Put(im.change))
}

func (im *importer) topicPermission(p TopicPermission) error {
	im.entry = fmt.Sprintf("topic permissions of '%s' in vhost '%s'", p.User, p.VHost)
	return failure(p.Put(im.change))
}

func (im *importer) globalParameter(p Parameter) error {
	if p.Name == "internal_cluster_id" { // it identifies the cluster that made the export
		return errSkipped
	}
	im.entry = fmt.Sprintf("global parameter '%s'", p.Name)
	return failure(p.PutGlobal(im.change))
}

func (im *importer) parameter(p Parameter) error {
	v, err := im.enter(cmp.Or(p.Component, "parameter"), p.Name, &p.VHost)
	if err != nil {
		return err
	}
	if p.Component == shovel.Component && SpeaksAMQP10(p.Value) {
		return im.skip("left out, because Leveret's shovels do not speak AMQP 1.0")
	}
	err = Validate(broker.Parameter{Component: p.Component, Name: p.Name, Value: p.Value, Owner: im.owner})
	if err != nil && (im.fromRabbitMQ || errors.Is(err, relay.ErrNoLogin)) {
		return im.skip("left out: " + err.Error())
	}
	switch _, err = p.Put(im.change, im.owner); {
	case errors.Is(err, errUnknownComponent) && p.Component != "":
		return im.skip("left out, because Leveret has no such component")
	case err == nil && (p.Component == broker.ComponentPolicy || p.Component == broker.ComponentOperatorPolicy):
		return im.reviewPolicy(v, p.Component, p.Name)
	}
	return err
}

// SpeaksAMQP10 reports whether either end of a shovel uses AMQP 1.0.
func SpeaksAMQP10(value json.RawMessage) bool {
	var ends struct {
		Source      string `json:"src-protocol"`
		Destination string `json:"dest-protocol"`
	}
	return json.Unmarshal(value, &ends) == nil && (ends.Source == "amqp10" || ends.Destination == "amqp10")
}

func (im *importer) policy(p Policy) error {
	v, err := im.enter("policy", p.Name, &p.VHost)
	if err := cmp.Or(err, failure(p.Put(im.change, broker.ComponentPolicy))); err != nil {
		return err
	}
	return im.reviewPolicy(v, broker.ComponentPolicy, p.Name)
}

func (im *importer) reviewPolicy(v *broker.VHost, component, name string) error {
	policy, err := broker.ParsePolicy(broker.Parameter{Component: component, Value: im.change.Parameter(v, component, name)})
	if err != nil {
		return err
	}
	if keys := policy.WithoutEffect(); len(keys) > 0 {
		im.note("no effect, because every node has every queue: " + strings.Join(keys, ", "))
	}
	return nil
}

// reserved reports whether a name is one that only a broker may give.
func reserved(name string) bool { return strings.HasPrefix(name, "amq.") }

func (im *importer) queue(q Queue) error {
	v, err := im.enter("queue", q.Name, &q.VHost)
	switch {
	case err != nil:
		return err
	case q.Name == "":
		return errors.New("name is missing")
	case reserved(q.Name):
		return im.skip("left out, because names that start with 'amq.' are the broker's to give")
	}
	spec := q.Spec()
	_, _, err = im.change.DeclareQueue(v, spec)
	if kind, _ := spec.Arguments.Get(queueTypeArgument); err == nil && string(kind.Data) == "quorum" {
		im.note("a quorum queue has one copy on a single node")
	}
	return im.keepExisting(err)
}

func (im *importer) exchange(x Exchange) error {
	v, err := im.enter("exchange", x.Name, &x.VHost)
	if err != nil || x.Name == "" || reserved(x.Name) { // every vhost has its own
		return cmp.Or(err, errSkipped)
	}
	return im.keepExisting(failure(im.change.DeclareExchange(v, x.Spec())))
}

// keepExisting lets a queue or exchange that is already there stay as it is, as RabbitMQ does.
func (im *importer) keepExisting(err error) error {
	if err != nil && strings.HasPrefix(err.Error(), "inequivalent arg") {
		return im.skip("kept as it is: " + err.Error())
	}
	return err
}

func (im *importer) binding(b Binding) error {
	v, missing := im.enter(fmt.Sprintf("binding from '%s' to", b.Source), b.Destination, &b.VHost)
	spec, err := b.Spec()
	if err := cmp.Or(missing, err); err != nil || b.Source == "" { // the default exchange's are implied
		return cmp.Or(err, errSkipped)
	}
	err = im.change.Bind(v, spec)
	switch {
	case !refusal.Is(err, refusal.NotFound):
		return err
	case strings.HasPrefix(b.Source, "amq.rabbitmq.") || reserved(b.Destination):
		return im.skip("left out: " + err.Error())
	case im.fromRabbitMQ && strings.HasPrefix(err.Error(), "no exchange"):
		return im.skip("left out: " + err.Error() + "; rabbitmqctl exports no internal exchange, but the HTTP API does")
	}
	return err
}
