package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/router"
)

// routing is the message being routed, and the buffers that routing needs.
type routing struct {
	keys       [][]byte // the routing key, then those of CC and BCC
	properties proto.Properties
	released   bool // it has served its delay

	queues     []*Queue
	bindings   []*Binding
	exchanges  []*Exchange // those reached so far
	reached    map[*Exchange]bool
	fields     []router.Field
	fieldBytes []byte
	lastNamed  *Queue // what the default exchange found last; valid while the topology stays locked
}

// route returns the queues that the message reaches from x, perhaps some more than once.
// The caller holds the topology lock, and the result is valid until the next call.
func (r *routing) route(x *Exchange) []*Queue {
	r.queues, r.exchanges = r.queues[:0], append(r.exchanges[:0], x)
	for i := 0; i < len(r.exchanges); i++ { //nolint:intrange // it grows
		x := r.exchanges[i]
		if x.name == "" {
			r.routeByName(x.vhost)
			continue
		}
		if x.held != nil && !r.released && delayOf(r.properties.Headers()) > 0 {
			r.queues = append(r.queues, x.held)
			continue
		}
		r.bindings = x.matcher.match(r.bindings[:0], r)
		for _, binding := range r.bindings {
			if to := binding.destination; to.queue != nil {
				r.queues = append(r.queues, to.queue)
			} else {
				r.reach(to.exchange)
			}
		}
		if len(r.bindings) == 0 && x.hasAlternate {
			r.reach(x.vhost.exchanges[x.alternate])
		}
	}
	if len(r.exchanges) > 1 {
		for _, x := range r.exchanges {
			delete(r.reached, x)
		}
	}
	return r.queues
}

// routeStored routes a message from a queue, whose properties have been parsed, by all its keys.
func (r *routing) routeStored(x *Exchange, m *store.Message) []*Queue {
	r.keys = append(r.keys[:0], m.RoutingKey)
	r.addKeys(record(m.Notes).get(noteCC))
	r.addKeys(record(m.Notes).get(noteBCC))
	return r.route(x)
}

// reach visits an exchange once, so that cycles end.
func (r *routing) reach(x *Exchange) {
	if x == nil || x == r.exchanges[0] || r.reached[x] {
		return
	}
	if r.reached == nil {
		r.reached = make(map[*Exchange]bool)
	}
	r.reached[x] = true
	r.exchanges = append(r.exchanges, x)
}

func (r *routing) routeByName(v *VHost) {
	for _, key := range r.keys {
		q := r.lastNamed
		if q == nil || q.name != string(key) || q.vhost != v {
			if q = v.queues[string(key)]; q == nil {
				q = v.replyQueues[string(key)]
			}
			r.lastNamed = q
		}
		if q != nil {
			r.queues = append(r.queues, q)
		}
	}
}

// addKeys adds the strings of a CC or BCC array to the routing keys.
func (r *routing) addKeys(keys proto.Value) {
	array, _ := keys.Array()
	for key := range array.All() {
		if key.Kind == proto.KindString {
			r.keys = append(r.keys, key.Data)
		}
	}
}

// TestRoute returns the names of the queues that a message would reach, in order, without publishing it.
func (c *Client) TestRoute(exchange, routingKey string, headers proto.Table) ([]string, error) {
	b, r := c.batch, &c.batch.routing
	b.flush()
	b.lockTopology()
	defer b.flush()
	x := c.vhost.exchanges[exchange]
	if x == nil {
		return nil, notFound(c.vhost.exchangeResource(exchange))
	}
	var m store.Message
	b.rewrite(&m, &proto.PropertyFields{Flags: proto.FlagHeaders, Headers: headers.Without(delayHeader)})
	defer b.finishCommit()
	r.keys = append(r.keys[:0], []byte(routingKey))
	if err := b.readExtraKeys(&m); err != nil {
		return nil, err
	}
	names := []string{}
	for _, q := range r.route(x) {
		names = append(names, q.name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
