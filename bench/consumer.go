package bench

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/leveretmq/leveret/proto"
)

// subscription is one consumer's view of one queue. Its index in the consumer is its consumer tag.
type subscription struct {
	queue    string
	lane     int
	arrived  []ledger // by source, shared with the queue's other consumers
	returned []ledger // likewise, for deliveries after a requeue
	next     []uint64 // by source, the lowest sequence number that is still in order for this consumer
}

// consumer is the receiving side of a client.
type consumer struct {
	subscriptions []subscription
	ackEvery      int
	unacked       int
	replyRoutes   map[string]*route // by reply-to address, in an RPC server

	// The delivery in progress.
	expects     proto.FrameType
	from        *subscription
	deliveryTag uint64
	redelivered bool
	received    int // bytes of the body
	sealed      [stampBytes]byte
	stamp       stamp
	filler      []byte
	replyRoute  *route
}

// subscribe queues the requests that start deliveries.
func (c *client) subscribe() {
	if c.polling {
		c.poll()
		return
	}
	for i, sub := range c.consumer.subscriptions {
		c.Send(&proto.BasicConsume{Queue: sub.queue, ConsumerTag: strconv.Itoa(i), NoAck: c.consumer.ackEvery == 0, Arguments: c.round.topology.consumerArguments()})
	}
}

// poll asks for a message, until the round has them all.
func (c *client) poll() {
	if !c.round.finished() {
		c.Send(&proto.BasicGet{Queue: []byte(c.consumer.subscriptions[0].queue), NoAck: c.consumer.ackEvery == 0})
	}
}

func (in *consumer) deliver(args []byte) error {
	var m proto.BasicDeliver
	if err := m.Parse(args); err != nil {
		return malformed(err)
	}
	var index uint
	for _, digit := range m.ConsumerTag {
		index = index*10 + uint(digit-'0')
	}
	if index >= uint(len(in.subscriptions)) {
		return fmt.Errorf("the broker delivered to the unknown consumer %q", string(m.ConsumerTag))
	}
	in.expects, in.from, in.deliveryTag, in.redelivered = proto.FrameHeader, &in.subscriptions[index], m.DeliveryTag, m.Redelivered
	return nil
}

func (in *consumer) got(args []byte) error {
	var m proto.BasicGetOk
	err := m.Parse(args)
	in.expects, in.from, in.deliveryTag, in.redelivered = proto.FrameHeader, &in.subscriptions[0], m.DeliveryTag, m.Redelivered
	return malformed(err)
}

func (c *client) header(payload []byte) error {
	in, bodies := c.consumer, c.round.bodies
	_, size, properties, err := proto.ParseContentHeader(payload)
	if err != nil {
		return malformed(err)
	}
	if size != uint64(bodies.bodyBytes) {
		return in.damaged(fmt.Sprintf("its body has %d bytes instead of %d", size, bodies.bodyBytes))
	}
	in.expects, in.received = proto.FrameBody, 0
	if bodies.stampInHeader() || in.replyRoutes != nil {
		if err := c.readProperties(properties); err != nil {
			return err
		}
	}
	if size == 0 {
		return c.arrive()
	}
	return nil
}

func (c *client) readProperties(raw []byte) error {
	in := c.consumer
	var properties proto.Properties
	if err := properties.Parse(raw); err != nil {
		return in.damaged(err.Error())
	}
	if in.replyRoutes != nil {
		if in.replyRoute = in.replyRoutes[string(properties.ReplyTo())]; in.replyRoute == nil {
			address := string(properties.ReplyTo())
			in.replyRoute = &c.round.routesTo(destination{key: address}, c.frameBytes)[0]
			in.replyRoutes[address] = in.replyRoute
		}
	}
	if !c.round.bodies.stampInHeader() {
		return nil
	}
	value, _ := properties.Headers().Get(stampHeader)
	if len(value.Data) != stampBytes {
		return in.damaged("it has no stamp header")
	}
	return c.openStamp((*[stampBytes]byte)(value.Data))
}

func (c *client) openStamp(sealed *[stampBytes]byte) error {
	in := c.consumer
	var ok bool
	in.stamp, in.filler, ok = c.round.bodies.open(sealed, in.from.lane)
	if !ok || in.stamp.source >= len(in.from.next) || in.stamp.sequence >= uint64(c.round.published) {
		return in.damaged("its stamp is not that of any message published to this queue in this round")
	}
	return nil
}

func (c *client) body(payload []byte) error {
	in, bodies := c.consumer, c.round.bodies
	if len(payload) > bodies.bodyBytes-in.received {
		return in.damaged("its body is longer than its header says")
	}
	if in.received < stampBytes && !bodies.stampInHeader() {
		n, sealed := stampBytes, &in.sealed
		if in.received == 0 && len(payload) >= stampBytes {
			sealed = (*[stampBytes]byte)(payload)
		} else {
			n = copy(sealed[in.received:], payload)
		}
		if in.received, payload = in.received+n, payload[n:]; in.received < stampBytes {
			return nil
		}
		if err := c.openStamp(sealed); err != nil {
			return err
		}
	}
	if len(payload) > 0 && !bytes.Equal(payload, in.filler[in.received:][:len(payload)]) {
		return c.fault(ErrDamaged, "has the wrong body")
	}
	if in.received += len(payload); in.received < bodies.bodyBytes {
		return nil
	}
	return c.arrive()
}

// arrive accounts for a whole, intact delivery.
func (c *client) arrive() error {
	r, in := c.round, c.consumer
	s, from := &in.stamp, in.from
	in.expects = proto.FrameMethod

	// A requeued message may come back at any place, so its order is not checked.
	requeues := from.returned != nil
	if requeues && in.redelivered {
		if !from.returned[s.source].record(s.sequence) {
			return c.fault(ErrRepeated, "came back twice after one requeue")
		}
	} else {
		if !from.arrived[s.source].record(s.sequence) {
			return c.fault(ErrRepeated, "arrived twice")
		}
		if next := from.next[s.source]; s.sequence < next {
			return c.fault(ErrReordered, fmt.Sprintf("arrived after message %d", next-1))
		}
		from.next[s.source] = s.sequence + 1
		if requeues {
			nack := proto.BasicNack{DeliveryTag: in.deliveryTag, Requeue: true}
			c.out = nack.Append(c.out, channel)
			return nil
		}
	}

	if in.replyRoutes != nil {
		c.out = in.replyRoute.append(c.out, r.bodies, *s, c.frameBytes)
	} else {
		r.delivered++
		if s.sent >= r.timedFrom {
			r.latencies.record(c.readAt - s.sent)
		}
	}
	if c.publisher != nil {
		if s.source != c.publisher.index {
			return c.fault(ErrDamaged, "was answered to another client")
		}
		c.settle(1)
	}
	if in.ackEvery > 0 {
		if in.unacked++; in.unacked == in.ackEvery {
			c.ack()
		}
	}
	if c.polling {
		c.poll()
	}
	return nil
}

// ack queues an acknowledgement of everything delivered so far.
func (c *client) ack() {
	if c.session != nil {
		c.accept()
		return
	}
	in := c.consumer
	ack := proto.BasicAck{DeliveryTag: in.deliveryTag, Multiple: in.unacked > 1}
	c.out, in.unacked = ack.Append(c.out, channel), 0
}

// unsubscribe acks the tail and cancels. Anything that the broker still delivers is checked, and so fails as a repeat.
func (c *client) unsubscribe() error {
	if c.consumer.unacked > 0 {
		c.ack()
	}
	if c.polling {
		return nil
	}
	var err error
	for i := 0; i < len(c.consumer.subscriptions) && err == nil; i++ {
		err = c.call(&proto.BasicCancel{ConsumerTag: strconv.Itoa(i)}, &proto.BasicCancelOk{})
	}
	return err
}

func (in *consumer) damaged(how string) error {
	return fmt.Errorf("%w: delivery %d from queue %s: %s", ErrDamaged, in.deliveryTag, in.from.queue, how)
}

func (c *client) fault(kind error, how string) error {
	in := c.consumer
	return fmt.Errorf("%w: message %d from publisher %d to queue %s %s",
		kind, in.stamp.sequence, in.stamp.source/c.round.workload.priorityLevels(), in.from.queue, how)
}
