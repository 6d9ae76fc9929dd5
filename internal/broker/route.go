package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/topic"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/router"
)

// routing is the message being routed, and the buffers that routing needs.
type routing struct {
	keys       [][]byte // the routing key, then those of CC and BCC
	topic      []byte   // for the next route only, if the routing key does not give it back
	properties proto.Properties
	// unconverted says that the message may be from AMQP 1.0, and that properties has only its delivery mode and priority for sure.
	unconverted bool
	message     message.Message // while it is unconverted
	editor      message.Editor
	// byKey says that the last route depended on nothing but the routing key. A matcher that looks further clears it.
	byKey bool
	last  lastPublish

	queues     []*Queue
	bindings   []*Binding
	exchanges  []*Exchange // those reached so far
	reached    map[*Exchange]bool
	fields     []router.Field
	fieldBytes []byte
}

// lastPublish spares the next publish the lookups, and the lock, while it goes the same way.
type lastPublish struct {
	exchange *Exchange // the client may publish to it
	login    *login
	version  uint64 // of the topology
	in, out  uint64 // the exchange's traffic since it was looked up

	// repeatable says that a message with this key goes where the last staged one does.
	repeatable bool
	key        []byte
}

// forget is called whenever the stage is emptied.
func (r *routing) forget() {
	r.topic, r.unconverted, r.message = nil, false, message.Message{}
	if last := &r.last; last.exchange != nil {
		last.exchange.publishedIn.Add(last.in)
		last.exchange.publishedOut.Add(last.out)
		*last = lastPublish{}
	}
}

// route returns the queues that the message reaches from x, perhaps some more than once. released
// says that it has served its delay. The result is valid until the next call.
func (r *routing) route(x *Exchange, released bool) []*Queue {
	v := x.vhost
	v.topology.RLock()
	defer v.topology.RUnlock()
	r.queues, r.exchanges, r.byKey = r.queues[:0], append(r.exchanges[:0], x), len(r.keys) == 1 && r.topic == nil
	for i := 0; i < len(r.exchanges); i++ { //nolint:intrange // it grows
		x := r.exchanges[i]
		if x.name == "" {
			r.routeByName(v)
			continue
		}
		if x.held != nil && !released && r.isDelayed() {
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
		if len(r.bindings) == 0 && x.settings.HasAlternate && x != v.events { // a policy must not divert events
			r.reach(v.exchanges.live[x.settings.Alternate])
		}
	}
	for _, x := range r.exchanges[1:] {
		delete(r.reached, x)
	}
	r.topic, r.unconverted = nil, false
	return r.queues
}

// allProperties is for the exchanges that look beyond the routing key. Only they pay for a conversion.
func (r *routing) allProperties() *proto.Properties {
	if r.unconverted {
		r.editor.Reset()
		_ = r.properties.Parse(r.editor.PropertiesIn091(&r.message))
	}
	r.byKey, r.unconverted = false, false
	return &r.properties
}

func (r *routing) isDelayed() bool {
	delay, _ := message.Delay(r.allProperties().Headers())
	return delay > 0
}

// routeStored routes a message that has been checked before, by all its keys. x may be nil.
func (r *routing) routeStored(x *Exchange, m *message.Message, released bool) []*Queue {
	_ = r.properties.Parse(m.Properties)
	if x == nil {
		return nil
	}
	r.message, r.unconverted = *m, true
	if r.keys, r.topic = message.AppendKeys(r.keys[:0], m), message.NotedTopic(m); r.topic != nil {
		r.keys[0] = topic.AppendKey(nil, r.topic)
	}
	return r.route(x, released)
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
		q := v.queues.live[string(key)]
		if q == nil {
			q = v.replyQueues.live[string(key)]
		}
		if q != nil {
			r.queues = append(r.queues, q)
		}
	}
}
