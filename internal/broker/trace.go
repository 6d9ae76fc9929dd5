package broker

import (
	"bytes"
	"slices"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
)

const (
	traceExchange = "amq.rabbitmq.trace"
	maxTraceBytes = 16 << 20
)

// Tracing reports whether the vhost's publishes and deliveries are copied to amq.rabbitmq.trace.
func (v *VHost) Tracing() bool { return v.tracing.Load() }

// SetTracing turns tracing on or off, from each client's next turn on. As in RabbitMQ, a restart turns it off.
func (c *Change) SetTracing(v *VHost, on bool) {
	c.then(func() {
		if v.tracing.Swap(on) != on {
			c.note(audit.TracingSet, v, v.name, "tracing", on)
		}
	})
}

// DroppedTraces returns how many trace messages there was no room for.
func (b *Broker) DroppedTraces() uint64 { return b.traces.dropped.Load() }

// tracer stands in front of a client's output while its vhost is traced, so that no other delivery need ask.
type tracer struct {
	Output
	client *Client
}

// followTracing begins a turn.
func (c *Client) followTracing() {
	switch on := c.vhost.tracing.Load(); {
	case on && c.tracer == nil:
		c.tracer = &tracer{c.output, c}
		c.output = c.tracer
	case !on && c.tracer != nil:
		c.output, c.tracer = c.tracer.Output, nil
	}
}

func (t *tracer) Deliver(d *Delivery) {
	if t.Output.Deliver(d); d.Declined {
		return
	}
	ch := t.client.channels.Get(d.Channel)
	consumer := ch.getter
	if d.ConsumerTag != nil {
		consumer = ch.byTag.Get(string(d.ConsumerTag))
	}
	if consumer != nil && t.wants(d.Message) {
		var redelivered int32
		if d.Redelivered {
			redelivered = 1
		}
		t.trace("deliver."+consumer.queue.name, d.Message, d.Channel, proto.Table{}.Append("redelivered", proto.Int32(redelivered)))
	}
}

// tracePublishes traces those of the messages just committed that the client has published.
func (t *tracer) tracePublishes(st *stage) {
	for i := range st.messages {
		s := &st.messages[i]
		if s.channel == nil || !t.wants(&s.Message) {
			continue
		}
		var queues proto.Array
		for _, target := range st.targetsOf(i) {
			if q := st.touched[target].queue; !q.traits.delays && len(queues) < MaxFrameBytes/4 {
				queues = queues.Append(proto.String(q.name))
			}
		}
		t.trace("publish."+string(s.Exchange), &s.Message, s.channel.number, proto.Table{}.Append("routed_queues", proto.ArrayValue(queues)))
	}
}

// wants is false for a trace, even one that has been shovelled or dead-lettered, which would start a loop.
// It is false for an event too, which not everybody who reads traces may see.
func (t *tracer) wants(m *message.Message) bool {
	return t.client.vhost.traces.wasBound.Load() && !message.IsTrace(m) && string(m.Exchange) != eventExchange
}

func (t *tracer) trace(key string, m *message.Message, channel uint16, headers proto.Table) {
	c := t.client
	c.broker.traces.add(c.vhost.traces, message.Size(m)+len(headers), func() message.Message {
		headers = slices.Concat(headers, c.broker.nodeHeader).Append("vhost", proto.String(c.vhost.name)).Append("connection", proto.String(c.Name())).
			Append("channel", proto.Int32(int32(channel))).Append("user", proto.String(c.Identity().User.Name()))
		shown := *m
		new(message.Editor).To091(&shown)
		return message.Message{
			RoutingKey: []byte(key[:min(len(key), MaxNameBytes)]), Properties: message.TraceProperties(&shown, headers), Body: bytes.Clone(shown.Body),
		}
	})
}
