package bench

import (
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/proto"
)

const directReplyTo = "amq.rabbitmq.reply-to"

// client is one connection of a round. An RPC caller both publishes and consumes; the others do one.
type client struct {
	*connection
	round     *round
	publisher *publisher
	consumer  *consumer
	session   *session      // over AMQP 1.0
	index     int           // in the round's clients
	polling   bool          // consumes by basic.get
	blocked   bool          // the socket is full, and the loop is watching for room
	readAt    time.Duration // when the bytes being parsed were read
	frames    []byte        // scratch space for one message
}

// adopt makes a client of a connection that has just been opened.
func (r *round) adopt(conn *connection, err error) (*client, error) {
	if err != nil {
		return nil, err
	}
	c := &client{connection: conn, round: r, index: len(r.clients)}
	conn.onOther = c.handle
	r.clients = append(r.clients, c)
	return c, r.poller.add(c.fd, c.index)
}

func (r *round) addConsumer(index int) error {
	c, err := r.adopt(r.topology.connect())
	if err != nil {
		return err
	}
	w := r.workload
	c.polling = w.Pattern == Get
	c.consumer = r.newConsumer(index)
	if w.Pattern.isRPC() {
		c.consumer.replyRoutes = make(map[string]*route)
	}
	if w.Prefetch > 0 {
		if err := c.call(&proto.BasicQos{PrefetchCount: uint16(w.Prefetch)}, &proto.BasicQosOk{}); err != nil {
			return err
		}
	}
	if w.Pattern == Backlog || c.polling {
		return nil
	}
	return c.subscribeAndWait()
}

// newConsumer returns a consumer of its share of the queues.
func (r *round) newConsumer(index int) *consumer {
	w := r.workload
	in := &consumer{expects: proto.FrameMethod, ackEvery: w.AckEvery}
	for _, q := range share(index, w.Consumers, w.Queues) {
		sub := r.queues[q]
		sub.next = make([]uint64, len(sub.arrived))
		in.subscriptions = append(in.subscriptions, sub)
	}
	return in
}

func (c *client) subscribeAndWait() error {
	c.subscribe()
	for range c.consumer.subscriptions {
		if err := amqpclient.Await(c, &proto.BasicConsumeOk{}); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) addPublisher(index int) error {
	c, err := r.adopt(r.topology.connect())
	if err != nil {
		return err
	}
	w := r.workload
	r.publishers = append(r.publishers, c)
	c.publisher = &publisher{index: index, sequences: make([]uint64, w.Queues*w.priorityLevels())}
	var replyTo string
	switch {
	case w.confirms():
		err = c.call(&proto.ConfirmSelect{}, &proto.ConfirmSelectOk{})
	case w.Pattern == Transactions:
		err = c.call(&proto.TxSelect{}, &proto.TxSelectOk{})
	case w.Pattern.isRPC():
		replyTo, err = c.listenForReplies()
	}
	c.publisher.routes = r.routesOf(index, replyTo, c.frameBytes)
	return err
}

func (c *client) listenForReplies() (replyTo string, err error) {
	declared := proto.QueueDeclareOk{Queue: directReplyTo}
	if c.round.workload.Pattern == RPC {
		if err := c.call(&proto.QueueDeclare{Exclusive: true}, &declared); err != nil {
			return "", err
		}
	}
	sources := c.round.workload.Publishers
	c.consumer = &consumer{
		expects:       proto.FrameMethod,
		subscriptions: []subscription{{queue: declared.Queue, arrived: make([]ledger, sources), next: make([]uint64, sources)}},
	}
	return declared.Queue, c.subscribeAndWait()
}

// routesOf returns a publisher's routes: to its share of the queues, or through the exchange to all of them.
func (r *round) routesOf(index int, replyTo string, frameBytes int) (routes []route) {
	w, t := r.workload, r.topology
	switch {
	case w.Exchange == "":
		for _, q := range share(index, w.Publishers, w.Queues) {
			routes = append(routes, r.routesTo(destination{key: t.entrance(q), replyTo: replyTo, lane: q}, frameBytes)...)
		}
	case index > 0:
		return r.publishers[0].publisher.routes
	default:
		for i := range max(w.Bindings, 1) {
			b := bindingOf(w.Exchange, i)
			routes = append(routes, r.routesTo(destination{exchange: t.exchange, key: b.key, headers: b.headers, lane: i % w.Queues}, frameBytes)...)
		}
	}
	return routes
}

// receive makes one read and handles every whole frame.
func (c *client) receive() error {
	if err := c.fill(); err != nil {
		return err
	}
	if c.consumer != nil {
		c.readAt = c.round.clock()
	}
	if c.round.workload.Pattern == MQTT {
		return c.parsePackets()
	}
	if c.session != nil {
		return c.parseFrames()
	}
	return c.parse()
}

func (c *client) parse() error {
	for rest := c.in[c.parsed:]; ; {
		f, size, err := proto.ParseFrame(rest, c.frameBytes)
		if size == 0 || err != nil {
			c.parsed = len(c.in) - len(rest)
			return malformed(err)
		}
		if err := c.handle(f); err != nil {
			return err
		}
		rest = rest[size:]
	}
}

func (c *client) handle(f proto.Frame) error {
	in := c.consumer
	if in != nil && in.expects != proto.FrameMethod && f.Type != proto.FrameHeartbeat {
		switch {
		case f.Type != in.expects:
			return in.damaged(fmt.Sprintf("a frame of type %d cut it short", f.Type))
		case f.Type == proto.FrameHeader:
			return c.header(f.Payload)
		}
		return c.body(f.Payload)
	}
	id, args, _ := proto.SplitMethod(f.Payload)
	switch {
	case f.Type != proto.FrameMethod:
	case id == proto.IDBasicDeliver && in != nil:
		return in.deliver(args)
	case id == proto.IDBasicAck && c.publisher != nil:
		return c.confirm(args)
	case id == proto.IDTxCommitOk && c.publisher != nil:
		c.settle(c.publisher.inFlight)
		return nil
	case id == proto.IDBasicGetOk && c.polling:
		return in.got(args)
	case id == proto.IDBasicGetEmpty && c.polling:
		c.poll()
		return nil
	case id == proto.IDBasicConsumeOk:
		return nil
	}
	return unexpected(f)
}

// transmit writes what is queued, and has the loop finish the job if the socket is full.
func (c *client) transmit() error {
	if err := c.flush(); err != nil {
		// A broker says why it closes, and that is more use than the failed write.
		if reason := c.receive(); reason != nil {
			return reason
		}
		return err
	}
	if c.pending() == c.blocked {
		return nil
	}
	c.blocked = !c.blocked
	return c.round.poller.watchWrites(c.fd, c.index, c.blocked)
}

// leave closes a client that has finished.
func (c *client) leave() error {
	if c.round.workload.Pattern == MQTT {
		return c.closeMQTT()
	}
	if c.session != nil {
		return c.closeAMQP10()
	}
	if c.consumer != nil {
		if err := c.unsubscribe(); err != nil {
			return err
		}
	}
	// Closing the channel first makes sure that the broker has acted on every ack.
	if err := amqpclient.CloseChannel(c); err != nil {
		return err
	}
	return c.close()
}
