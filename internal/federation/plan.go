package federation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/relay"
)

// The types of link.
const (
	typeExchange = "exchange"
	typeQueue    = "queue"
)

// linkKey names a link: the exchange or queue that is federated, its upstream, and the one there.
type linkKey struct{ vhost, kind, name, upstream, upstreamName string }

func (k linkKey) String() string {
	parts := []string{k.vhost, k.kind, k.name, k.upstream, k.upstreamName}
	for i := range parts {
		parts[i] = url.PathEscape(parts[i])
	}
	return strings.Join(parts, "/")
}

// parseKey reads what String has written.
func parseKey(text string) linkKey {
	var parts [5]string
	for i, escaped := range strings.SplitN(text, "/", len(parts)) {
		parts[i], _ = url.PathUnescape(escaped)
	}
	return linkKey{parts[0], parts[1], parts[2], parts[3], parts[4]}
}

func (k linkKey) id() string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(k.String()))) }

// choice is an upstream that a policy names.
type choice struct {
	parameter broker.Parameter
	member    json.RawMessage // its entry in a set, or nil
	*upstream
	err error // why it cannot be used
}

// plan is all that a link is made from.
type plan struct {
	choice
	// One of these is federated.
	exchange *broker.Exchange
	queue    *broker.Queue
}

func (p *plan) sameAs(other *plan) bool {
	return p.exchange == other.exchange && p.queue == other.queue &&
		relay.SameParameter(p.parameter, other.parameter) && bytes.Equal(p.member, other.member)
}

// planLinks returns the links that the broker's policies call for.
func planLinks(b *broker.Broker) map[linkKey]*plan {
	plans := make(map[linkKey]*plan)
	for _, v := range b.VHosts() {
		p := planner{vhost: v, chosen: make(map[*policy.Policy][]choice)}
		for _, parameter := range v.Parameters() {
			switch parameter.Component {
			case UpstreamComponent:
				p.upstreams = append(p.upstreams, parameter)
			case SetComponent:
				p.sets = append(p.sets, parameter)
			}
		}
		if len(p.upstreams) > 0 {
			p.addLinks(plans)
		}
	}
	return plans
}

// planner works out one vhost's links.
type planner struct {
	vhost           *broker.VHost
	upstreams, sets []broker.Parameter
	chosen          map[*policy.Policy][]choice
}

func (p *planner) addLinks(plans map[linkKey]*plan) {
	for _, x := range p.vhost.Exchanges() {
		info := x.Info()
		if info.Internal {
			continue
		}
		for _, c := range p.choices(info.Policy) {
			plans[linkKey{p.vhost.Name(), typeExchange, x.Name(), c.parameter.Name, cmp.Or(c.exchange, x.Name())}] = &plan{choice: c, exchange: x}
		}
	}
	for q := range p.vhost.AllQueues() {
		choices := p.choices(q.Policy())
		if len(choices) == 0 || !mayFederate(q) {
			continue
		}
		for _, c := range choices {
			plans[linkKey{p.vhost.Name(), typeQueue, q.Name(), c.parameter.Name, cmp.Or(c.queue, q.Name())}] = &plan{choice: c, queue: q}
		}
	}
}

// mayFederate is false for a stream, and for a queue of one connection, of another broker's link, or with a name that no upstream would take.
func mayFederate(q *broker.Queue) bool {
	info := q.Info()
	return info.Type != policy.Stream.String() && info.Owner == nil &&
		field.Text(q.Arguments(), PurposeArgument) == "" && !strings.HasPrefix(q.Name(), "amq.")
}

func (p *planner) choices(of *policy.Policy) []choice {
	if !of.Federates() {
		return nil
	}
	choices, known := p.chosen[of]
	if !known {
		choices = p.choose(of.Federation)
		for i := range choices {
			c := &choices[i]
			c.upstream, c.err = parseUpstream(p.vhost.Name(), c.parameter, c.member)
		}
		p.chosen[of] = choices
	}
	return choices
}

// choose leaves out upstreams that are not defined, which may be yet to come.
func (p *planner) choose(f policy.Federation) (choices []choice) {
	for _, u := range p.upstreams {
		if f.Set == everyUpstream || f.Names(u.Name) {
			choices = append(choices, choice{parameter: u})
		}
	}
	set, _ := relay.FindParameter(p.sets, SetComponent, f.Set)
	members, _ := readSet(set.Value) // it was checked when it was set
	for _, member := range members {
		_, name := readMember(member)
		if u, found := relay.FindParameter(p.upstreams, UpstreamComponent, name); found {
			choices = append(choices, choice{parameter: u, member: member})
		}
	}
	return choices
}
