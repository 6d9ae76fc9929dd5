package shovel

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// goodbyeTimeout is how long the other broker has to answer a close.
const goodbyeTimeout = time.Second

// remote is an end in any AMQP 0-9-1 broker. Properties pass through it as bytes, so nothing in them changes.
type remote struct {
	broker   *broker.Broker
	socket   net.Conn
	stream   net.Conn // the socket, or TLS over it
	timeout  time.Duration
	frameMax int

	wake       signal // the shovel's
	wakeReader signal
	wakeWriter signal
	replies    chan proto.Method
	gone       chan struct{} // closed when the reader has ended
	running    sync.WaitGroup

	mu        sync.Mutex
	news      news
	output    []byte // bounded by the shovel's window
	heartbeat time.Duration
}

func (r *remote) locked(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
}

func (r *remote) send(m proto.Method) {
	channel := uint16(channelNumber)
	if m.ID().Class() == proto.IDConnectionOpen.Class() {
		channel = 0
	}
	r.locked(func() { r.output = m.Append(r.output, channel) })
	r.wakeWriter.Wake()
}

func call[Reply proto.Method](ctx context.Context, r *remote, request proto.Method) (Reply, error) {
	r.send(request)
	return await[Reply](ctx, r)
}

func await[Reply proto.Method](ctx context.Context, r *remote) (none Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	select {
	case m := <-r.replies:
		switch m := m.(type) {
		case *proto.ChannelClose:
			return none, refusal(m.ReplyCode, m.ReplyText)
		case Reply:
			return m, nil
		}
		return none, fmt.Errorf("expected %s and got %s", none.ID(), m.ID())
	case <-r.gone:
		r.locked(func() { err = r.news.err })
		return none, err
	case <-ctx.Done():
		return none, fmt.Errorf("waiting for %s: %w", none.ID(), ctx.Err())
	}
}

// refusal is the error for a close. Its text starts with the code's name, which proto.Error adds again.
func refusal(code uint16, text string) error {
	return &proto.Error{Code: code, Reason: strings.TrimPrefix(text, (&proto.Error{Code: code}).Error())}
}

func (r *remote) openChannel(ctx context.Context) error {
	_, err := call[*proto.ChannelOpenOk](ctx, r, &proto.ChannelOpen{})
	return err
}

func (r *remote) findQueue(ctx context.Context, name string) (int, error) {
	ok, err := call[*proto.QueueDeclareOk](ctx, r, &proto.QueueDeclare{Queue: name, Passive: true})
	if isNotFound(err) { // which has closed the channel
		if err := r.openChannel(ctx); err != nil {
			return 0, err
		}
		r.locked(func() {
			if isNotFound(r.news.err) {
				r.news.err = nil
			}
		})
	}
	if err != nil {
		return 0, err
	}
	return int(ok.MessageCount), nil
}

func (r *remote) declareQueue(ctx context.Context, name string, arguments proto.Table) (string, error) {
	ok, err := call[*proto.QueueDeclareOk](ctx, r, &proto.QueueDeclare{Queue: name, Durable: name != "", Exclusive: name == "", Arguments: arguments})
	if err != nil {
		return "", err
	}
	return ok.Queue, nil
}

func (r *remote) bind(ctx context.Context, queue, exchange, key string) error {
	_, err := call[*proto.QueueBindOk](ctx, r, &proto.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key})
	return err
}

func (r *remote) consume(ctx context.Context, queue string, prefetch int, arguments proto.Table) error {
	if _, err := call[*proto.BasicQosOk](ctx, r, &proto.BasicQos{PrefetchCount: uint16(prefetch)}); err != nil {
		return err
	}
	_, err := call[*proto.BasicConsumeOk](ctx, r, &proto.BasicConsume{Queue: queue, Arguments: arguments})
	return err
}

func (r *remote) selectConfirms(ctx context.Context) error {
	_, err := call[*proto.ConfirmSelectOk](ctx, r, &proto.ConfirmSelect{})
	return err
}

func (r *remote) poll(wantMessages bool) (n news) {
	r.locked(func() { n = r.news.take(wantMessages) })
	if n.bytes >= batchBytes {
		r.wakeReader.Wake()
	}
	return n
}

func (r *remote) publish(batch []broker.Publication) {
	r.locked(func() {
		for i := range batch {
			p := &batch[i]
			method := proto.BasicPublish{Exchange: p.Exchange, RoutingKey: p.RoutingKey, Mandatory: p.Mandatory}
			r.output = proto.AppendContent(method.Append(r.output, channelNumber), channelNumber, p.Properties, p.Body, r.frameMax)
		}
	})
	r.wakeWriter.Wake()
}

func (r *remote) ackUpTo(tag uint64) { r.send(&proto.BasicAck{DeliveryTag: tag, Multiple: true}) }

// close waits for the broker's answer, since that shows the last acks to have been read.
func (r *remote) close() {
	r.fail(net.ErrClosed)
	r.send(&proto.ConnectionClose{ReplyCode: proto.ReplySuccess, ReplyText: "the shovel is disconnecting"})
	select {
	case <-r.gone:
	case <-time.After(goodbyeTimeout):
	}
	r.hangUp()
}

func (r *remote) hangUp() {
	r.fail(net.ErrClosed)
	_ = r.socket.Close()
	r.running.Wait()
}

// fail also sets a paused reader going, which from now on discards deliveries.
func (r *remote) fail(err error) {
	r.locked(func() { r.news.fail(err) })
	r.wakeReader.Wake()
	r.wake.Wake()
}

// write sends the output, and heartbeats when there is none, until the reader has ended.
func (r *remote) write() {
	var sending []byte
	var heartbeat time.Duration
	for last := false; ; {
		r.locked(func() { sending, r.output, heartbeat = r.output, sending[:0], r.heartbeat })
		if len(sending) > 0 {
			if _, err := r.stream.Write(sending); err != nil {
				r.fail(errLost(err))
				return
			}
		}
		if last {
			return
		}
		if cap(sending) > 2*batchBytes {
			sending = nil
		}
		var idle <-chan time.Time
		if heartbeat > 0 {
			idle = time.After(heartbeat / 2)
		}
		select {
		case <-r.wakeWriter:
		case <-idle:
			r.locked(func() { r.output = proto.AppendHeartbeat(r.output) })
		case <-r.gone:
			last = true // a close may still need its answer
		}
	}
}
