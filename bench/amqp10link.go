package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"math"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

func (r *round) addSender(index int) error {
	c, err := r.connectAMQP10()
	if err != nil {
		return err
	}
	w, t, s := r.workload, r.topology, c.session
	r.publishers = append(r.publishers, c)
	c.publisher = &publisher{index: index, sequences: make([]uint64, w.Queues*w.priorityLevels())}
	c.publisher.routes = r.routesOf(index, "", c.frameBytes)

	var addresses []string
	switch w.Exchange {
	case "":
		for _, q := range share(index, w.Publishers, w.Queues) {
			addresses = append(addresses, queueAddress(t.entrance(q)))
		}
	case "direct", "topic":
		addresses = []string{""} // each message has its own
	default:
		addresses = []string{"/exchanges/" + t.exchange}
	}
	for i := range c.publisher.routes {
		rt := &c.publisher.routes[i]
		rt.link = min(i/w.priorityLevels(), len(addresses)-1)
		s.framesEach = max(s.framesEach, (len(rt.head)+w.BodyBytes-1)/c.payloadRoom()+1)
	}
	if s.framesEach > int(s.windowEnd)/2 { // a broker may wait until half is used before it gives more
		return fmt.Errorf("a message takes %d frames, which is over half of the broker's session window of %d", s.framesEach, s.windowEnd)
	}
	for _, address := range addresses {
		if err := c.attach(address, false, w.Window == 0); err != nil {
			return err
		}
	}
	return c.parseFrames() // the credit may have come in the same read
}

func (c *client) payloadRoom() int { return c.frameBytes - amqp10.TransferHeadBytes }

// newAMQP10Route encodes the sections up to the body. The routing keys need no escapes.
func (r *round) newAMQP10Route(d destination, priority int) route {
	w := r.workload
	header := amqp10.Header{Durable: w.Persistent, Priority: uint8(priority), HasPriority: w.Priorities > 0}
	head := header.Append(nil)
	if d.exchange != "" && d.key != "" {
		head = (&amqp10.Properties{amqp10.To: amqp10.String([]byte("/exchanges/" + d.exchange + "/" + d.key))}).Append(head)
	}
	var properties proto.Properties
	if _ = properties.Parse(r.properties(d, priority, nil)); properties.Has(proto.FlagHeaders) {
		head = appendApplicationProperties(head, properties.Headers())
	}
	head = amqp10.AppendDataStart(head, w.BodyBytes)
	return route{head: head, idAt: bytes.Index(head, []byte(idPlaceholder)), keyAt: -1, stampAt: len(head), lane: d.lane, priority: priority}
}

func appendApplicationProperties(dst []byte, headers proto.Table) []byte {
	dst, section := amqp10.OpenMap(amqp10.AppendDescriptor(dst, amqp10.SectionApplicationProperties))
	items := 0
	for name, value := range headers.All() {
		dst = message.AppendAMQP10Value(amqp10.AppendString(dst, name), value)
		items += 2
	}
	return section.Close(dst, items)
}

// credit returns how many messages the broker lets a sender publish, whichever links they take.
func (s *session) credit() int {
	n := int(int32(s.windowEnd-s.sent)) / s.framesEach
	for _, l := range s.links {
		n = min(n, int(int32(l.limit-l.count)))
	}
	return n
}

func (s *session) receiveFlow(performative amqp10.Value, sender bool) error {
	var flow amqp10.FlowFrame
	if err := flow.Read(performative); err != nil || !sender {
		return malformed(err)
	}
	s.windowEnd = flow.NextIncomingID + min(flow.IncomingWindow, math.MaxInt32)
	if handle, known := s.handles[flow.Handle]; known && flow.HasHandle {
		s.links[handle].limit = flow.DeliveryCount + min(flow.LinkCredit, math.MaxInt32)
	}
	return nil
}

// appendTransfer queues the message that the publisher has just counted.
func (c *client) appendTransfer(rt *route, st stamp) {
	s, bodies := c.session, c.round.bodies
	handle, id, settled := uint32(rt.link), uint32(c.publisher.published-1), c.round.workload.Window == 0
	s.links[rt.link].count++
	if size := len(rt.head) + bodies.bodyBytes; size <= c.payloadRoom() {
		c.out = rt.append(amqp10.AppendTransferHead(c.out, 0, handle, id, settled, false, size), bodies, st, 0)
		s.sent++
		return
	}
	s.assembly = rt.append(s.assembly[:0], bodies, st, 0)
	for rest := s.assembly; len(rest) > 0; s.sent++ {
		size := min(len(rest), c.payloadRoom())
		c.out = append(amqp10.AppendTransferHead(c.out, 0, handle, id, settled, size < len(rest), size), rest[:size]...)
		rest = rest[size:]
	}
}

func (c *client) receiveDisposition(performative amqp10.Value) error {
	var d amqp10.DispositionFrame
	if err := d.Read(performative); err != nil {
		return malformed(err)
	}
	if outcome := d.State.Descriptor(); outcome != amqp10.Accepted {
		return fmt.Errorf("%w: the broker settled a publish with the outcome %#x", ErrNacked, outcome)
	}
	p := c.publisher
	// Ids wrap round, so they are counted back from the next one.
	first := p.published - int(uint32(p.published)-d.First)
	last := first + int(d.Last-d.First)
	if first < 0 || last >= p.published {
		return fmt.Errorf("the broker accepted deliveries %d to %d of %d", d.First, d.Last, p.published)
	}
	for n := first; n <= last; n++ {
		if !p.confirmed.record(uint64(n)) {
			return fmt.Errorf("the broker accepted delivery %d twice", n)
		}
	}
	c.settle(last - first + 1)
	return nil
}

func (r *round) addReceiver(index int) error {
	c, err := r.connectAMQP10()
	if err != nil {
		return err
	}
	c.consumer = r.newConsumer(index)
	for i, sub := range c.consumer.subscriptions {
		if err := c.attach(queueAddress(sub.queue), true, r.workload.AckEvery == 0); err != nil {
			return err
		}
		c.grant(uint32(i))
	}
	return c.transmit()
}

// linkCredit stands in for the prefetch.
func (w *Workload) linkCredit() uint32 { return uint32(cmp.Or(w.Prefetch, maxPrefetch)) }

// grant gives a link its whole credit again.
func (c *client) grant(handle uint32) {
	s, credit := c.session, c.round.workload.linkCredit()
	l := &s.links[handle]
	l.limit = l.count + credit
	flow := amqp10.FlowFrame{
		NextIncomingID: s.received, IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32,
		HasHandle: true, Handle: handle, DeliveryCount: l.count, LinkCredit: credit,
	}
	c.out = flow.Append(c.out, 0)
}

func (c *client) receiveTransfer(performative amqp10.Value, payload []byte) error {
	s, in := c.session, c.consumer
	var t amqp10.TransferFrame
	if err := t.Read(performative); err != nil {
		return malformed(err)
	}
	handle, known := s.handles[t.Handle]
	if !known {
		return fmt.Errorf("the broker delivered on the unknown link %d", t.Handle)
	}
	if s.received++; len(s.assembly) == 0 {
		in.from, in.deliveryTag = &in.subscriptions[handle], uint64(t.DeliveryID)
	}
	if t.More || len(s.assembly) > 0 {
		if s.assembly = append(s.assembly, payload...); t.More {
			return nil
		}
		payload, s.assembly = s.assembly, s.assembly[:0]
	}
	l := &s.links[handle]
	if l.count == l.limit {
		return fmt.Errorf("the broker delivered from queue %s without credit", in.from.queue)
	}
	if l.count++; l.limit-l.count <= c.round.workload.linkCredit()/2 {
		c.grant(handle)
	}
	// The data section is the last, so the others need not be read.
	var room [8]byte
	size := c.round.bodies.bodyBytes
	start := len(payload) - size
	if start < 0 || !bytes.HasSuffix(payload[:start], amqp10.AppendDataStart(room[:0], size)) {
		return in.damaged(fmt.Sprintf("it does not end with a data section of %d bytes", size))
	}
	in.received = 0
	return c.body(payload[start:])
}

// accept queues the disposition of the deliveries that have none yet.
func (c *client) accept() {
	in := c.consumer
	last := uint32(in.deliveryTag)
	d := amqp10.DispositionFrame{Receiver: true, First: last - uint32(in.unacked-1), Last: last, Settled: true, State: amqp10.OutcomeAccepted}
	c.out, in.unacked = d.Append(c.out, 0), 0
}
