package amqpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/leveretmq/leveret/proto"
)

// Conn is a connection with one open channel. One goroutine at a time may use it.
type Conn struct {
	socket       net.Conn
	stream       net.Conn // the socket, or TLS over it
	timeout      time.Duration
	maxBodyBytes int

	wake       Signal // the owner's
	wakeReader Signal
	wakeWriter Signal
	wakeCaller Signal
	readerDone chan struct{}
	running    sync.WaitGroup

	mu     sync.Mutex // guards the rest
	tuning Tuning
	events Events
	reply  *reply // for the call that waits, or is about to
	// calling keeps the reader going when events is full, since the reply may be behind more deliveries.
	calling bool
	// channelErr is why the broker closed the channel, and connectionErr why the reader ended.
	channelErr, connectionErr error
	output                    []byte
	// unsentReplies counts the answers to the broker's own requests that are in output.
	unsentReplies int
}

// reply is a method that answers a call, with its message if it is basic.get-ok.
type reply struct {
	payload []byte
	message *Message
	err     error // if the message was refused
}

// Dial connects, logs in and opens the channel.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	if config.MaxBodyBytes <= 0 {
		return nil, errors.New("amqpclient: Config.MaxBodyBytes is not set")
	}
	c := &Conn{
		timeout: config.timeout(), maxBodyBytes: config.MaxBodyBytes, output: []byte(proto.Header),
		wake: config.Wake, wakeReader: NewSignal(), wakeWriter: NewSignal(),
		wakeCaller: NewSignal(), readerDone: make(chan struct{}),
	}
	if c.wake == nil {
		c.wake = NewSignal()
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var err error
	c.stream, err = config.Open(ctx, new(net.Dialer), func(socket *net.TCPConn) net.Conn {
		c.socket = socket
		return socket
	})
	if err != nil {
		return nil, err
	}
	c.running.Go(c.read)
	c.running.Go(c.write)
	tuning, err := Handshake(transport{c, ctx}, &config)
	if err != nil {
		c.hangUp()
		return nil, err
	}
	c.locked(func() {
		c.tuning = tuning
		c.expectHeartbeats()
	})
	c.wakeWriter.Wake()
	return c, nil
}

func (c *Conn) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// transport is a Conn whose waits end with a context.
type transport struct {
	*Conn
	ctx context.Context
}

func (t transport) NextReply(want proto.MethodID) ([]byte, error) {
	r, err := t.nextReply(t.ctx, want)
	return r.payload, err
}

// nextReply ends the connection if it gives up, or the late reply would be taken for the next call's.
func (c *Conn) nextReply(ctx context.Context, want proto.MethodID) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	defer c.locked(func() { c.calling = false })
	for {
		c.mu.Lock()
		r, err := c.reply, cmp.Or(c.channelErr, c.connectionErr)
		c.reply, c.calling = nil, true
		c.mu.Unlock()
		if r != nil {
			return *r, r.err
		}
		if err != nil {
			return reply{}, err
		}
		c.wakeReader.Wake()
		select {
		case <-c.wakeCaller:
		case <-ctx.Done():
			err := fmt.Errorf("waiting for %s: %w", want, ctx.Err())
			c.fail(err)
			c.hangUp()
			return reply{}, err
		}
	}
}

// Send queues a method that has no reply.
func (c *Conn) Send(m proto.Method) {
	c.locked(func() {
		// A broker ends the connection of a client that uses a closed channel.
		if c.channelErr == nil {
			c.output = AppendMethod(c.output, m)
		}
	})
	c.wakeWriter.Wake()
}

// Call sends a request and fills in its reply. The broker's refusal is a *proto.Error, which closes the channel.
func (c *Conn) Call(ctx context.Context, request, reply proto.Method) error {
	return Call(transport{c, ctx}, request, reply)
}

// Reopen opens the channel afresh if the broker has closed it, and drops the old one's events.
func (c *Conn) Reopen(ctx context.Context) error {
	if !c.forgetClosedChannel() {
		return nil
	}
	return OpenChannel(transport{c, ctx})
}

func (c *Conn) forgetClosedChannel() (closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channelErr == nil {
		return false
	}
	c.channelErr, c.events = nil, Events{Blocked: c.events.Blocked, Err: c.connectionErr}
	return true
}

// Consume starts a consumer whose deliveries must be acknowledged, and returns its tag.
func (c *Conn) Consume(ctx context.Context, request *proto.BasicConsume, prefetch int) (tag string, err error) {
	if err := c.Call(ctx, &proto.BasicQos{PrefetchCount: uint16(prefetch)}, &proto.BasicQosOk{}); err != nil {
		return "", err
	}
	var ok proto.BasicConsumeOk
	err = c.Call(ctx, request, &ok)
	return ok.ConsumerTag, err
}

// Get takes one message, which must be acknowledged. It returns nil if the queue has none ready.
func (c *Conn) Get(ctx context.Context, queue string) (*Message, error) {
	c.Send(&proto.BasicGet{Queue: []byte(queue)})
	r, err := c.nextReply(ctx, proto.IDBasicGetOk)
	if err != nil || r.message != nil {
		return r.message, err
	}
	return nil, parseReply(r.payload, &proto.BasicGetEmpty{})
}

// Publish queues messages and does not wait, so the caller must bound what it has unconfirmed. A failure shows in Poll.
func (c *Conn) Publish(batch ...Publication) {
	c.locked(func() {
		for i := 0; i < len(batch) && c.events.Err == nil; i++ {
			p := &batch[i]
			method := proto.BasicPublish{Exchange: p.Exchange, RoutingKey: p.RoutingKey, Mandatory: p.Mandatory}
			c.output = method.Append(c.output, Channel)
			c.output = proto.AppendContent(c.output, Channel, p.Properties, p.Body, c.tuning.FrameBytes)
		}
	})
	c.wakeWriter.Wake()
}

// AckUpTo acknowledges a delivery and all before it.
func (c *Conn) AckUpTo(tag uint64) { c.Send(&proto.BasicAck{DeliveryTag: tag, Multiple: true}) }

// ClusterName returns what the broker calls itself, if anything.
func (c *Conn) ClusterName() string { return c.tuning.ClusterName } // tuning is not written after Dial

// Ready gets a token when Poll may have something new.
func (c *Conn) Ready() <-chan struct{} { return c.wake }

// Poll returns what has come, without waiting. Once BatchBytes are left untaken, no more is read from the broker.
func (c *Conn) Poll(wantMessages bool) Events {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.events.Full() {
		c.wakeReader.Wake()
	}
	return c.events.Take(wantMessages)
}

// Close ends the connection, which gives back what is not acknowledged. It waits for the broker's answer
// until ctx ends or Config.Timeout passes. If it returns nil, the broker has acted on every ack.
func (c *Conn) Close(ctx context.Context) error {
	defer c.hangUp()
	c.fail(net.ErrClosed)
	// Closing the channel first makes RabbitMQ act on the acks that it has read.
	err := CloseChannel(transport{c, ctx})
	c.forgetClosedChannel()
	return cmp.Or(err, CloseConnection(transport{c, ctx}))
}

func (c *Conn) hangUp() {
	c.fail(net.ErrClosed)
	_ = c.socket.Close()
	c.running.Wait()
}

// fail also wakes a reader that waits for room, which discards deliveries from now on.
func (c *Conn) fail(err error) {
	c.locked(func() { c.events.Fail(err) })
	c.wakeReader.Wake()
	c.wake.Wake()
}

func errLost(cause error) error { return fmt.Errorf("the connection was lost: %w", cause) }
