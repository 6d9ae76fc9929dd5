package relay

import (
	"context"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// closeTimeout is how long the other broker has to answer a close.
const closeTimeout = time.Second

// remote is an end in any AMQP 0-9-1 broker.
type remote struct{ conn *amqpclient.Conn }

func connectRemote(ctx context.Context, a *Address, name string, maxBodyBytes int, wake amqpclient.Signal) (End, error) {
	config, err := a.Config()
	if err != nil {
		return nil, err
	}
	config.Name, config.MaxBodyBytes, config.Wake = name, maxBodyBytes, wake
	conn, err := amqpclient.Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	return remote{conn}, nil
}

func (r remote) call(ctx context.Context, request, reply proto.Method) error {
	return r.reopenAfter(ctx, r.conn.Call(ctx, request, reply))
}

// reopenAfter replaces the channel that a refusal has closed, and returns the refusal.
func (r remote) reopenAfter(ctx context.Context, err error) error {
	if err != nil {
		_ = r.conn.Reopen(ctx) // if this fails, so does the next call
	}
	return err
}

func (r remote) ClusterName() string { return r.conn.ClusterName() }

func (r remote) FindQueue(ctx context.Context, name string) (QueueCounts, error) {
	var ok proto.QueueDeclareOk
	err := r.call(ctx, &proto.QueueDeclare{Queue: name, Passive: true}, &ok)
	return QueueCounts{int(ok.MessageCount), int(ok.ConsumerCount)}, err
}

func (r remote) DeclareQueue(ctx context.Context, s broker.QueueSpec) (string, error) {
	var ok proto.QueueDeclareOk
	request := &proto.QueueDeclare{Queue: s.Name, Durable: s.Durable, Exclusive: s.Name == "", AutoDelete: s.AutoDelete, Arguments: s.Arguments}
	err := r.call(ctx, request, &ok)
	return ok.Queue, err
}

func (r remote) DeleteQueue(ctx context.Context, name string) error {
	return r.call(ctx, &proto.QueueDelete{Queue: name}, &proto.QueueDeleteOk{})
}

func (r remote) FindExchange(ctx context.Context, name string) error {
	return r.call(ctx, &proto.ExchangeDeclare{Exchange: name, Passive: true}, &proto.ExchangeDeclareOk{})
}

func (r remote) DeclareExchange(ctx context.Context, s broker.ExchangeSpec) error {
	request := &proto.ExchangeDeclare{
		Exchange: s.Name, Type: s.Type, Durable: s.Durable, AutoDelete: s.AutoDelete, Internal: s.Internal, Arguments: s.Arguments,
	}
	return r.call(ctx, request, &proto.ExchangeDeclareOk{})
}

func (r remote) DeleteExchange(ctx context.Context, name string) error {
	return r.call(ctx, &proto.ExchangeDelete{Exchange: name}, &proto.ExchangeDeleteOk{})
}

// Bind asks for an answer to one binding in so many, since each answer must come within the timeout.
func (r remote) Bind(ctx context.Context, specs ...broker.BindingSpec) error {
	const bindsPerAnswer = 100
	for group := range slices.Chunk(specs, bindsPerAnswer) {
		last := len(group) - 1
		for _, spec := range group[:last] {
			request, _ := bindMethods(spec, true)
			r.conn.Send(request)
		}
		request, reply := bindMethods(group[last], false)
		if err := r.call(ctx, request, reply); err != nil {
			return err
		}
	}
	return nil
}

func bindMethods(s broker.BindingSpec, noWait bool) (request, reply proto.Method) {
	if s.ToExchange {
		return &proto.ExchangeBind{Destination: s.Destination, Source: s.Source, RoutingKey: s.RoutingKey, NoWait: noWait, Arguments: s.Arguments},
			&proto.ExchangeBindOk{}
	}
	return &proto.QueueBind{Queue: s.Destination, Exchange: s.Source, RoutingKey: s.RoutingKey, NoWait: noWait, Arguments: s.Arguments},
		&proto.QueueBindOk{}
}

func (r remote) Unbind(ctx context.Context, s broker.BindingSpec) error {
	if s.ToExchange {
		request := &proto.ExchangeUnbind{Destination: s.Destination, Source: s.Source, RoutingKey: s.RoutingKey, Arguments: s.Arguments}
		return r.call(ctx, request, &proto.ExchangeUnbindOk{})
	}
	request := &proto.QueueUnbind{Queue: s.Destination, Exchange: s.Source, RoutingKey: s.RoutingKey, Arguments: s.Arguments}
	return r.call(ctx, request, &proto.QueueUnbindOk{})
}

func (r remote) Consume(ctx context.Context, s broker.ConsumerSpec, prefetch int) error {
	_, err := r.conn.Consume(ctx, &proto.BasicConsume{Queue: s.Queue, ConsumerTag: s.Tag, Arguments: s.Arguments}, prefetch)
	return r.reopenAfter(ctx, err)
}

func (r remote) Cancel(ctx context.Context, tag string) error {
	return r.call(ctx, &proto.BasicCancel{ConsumerTag: tag}, &proto.BasicCancelOk{})
}

func (r remote) selectConfirms(ctx context.Context) error {
	return r.call(ctx, &proto.ConfirmSelect{}, &proto.ConfirmSelectOk{})
}

func (r remote) Poll(wantMessages bool) (amqpclient.Events, bool) {
	return r.conn.Poll(wantMessages), false
}

func (r remote) publish(batch []amqpclient.Publication) { r.conn.Publish(batch...) }

func (r remote) AckUpTo(tag uint64) { r.conn.AckUpTo(tag) }

func (r remote) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = r.conn.Close(ctx) // an ack that was not read only has its message delivered again
}
