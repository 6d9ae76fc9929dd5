package relay

import (
	"context"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// End is a channel to a broker: a relay's source or its destination. Only the relay's goroutine calls it.
type End interface {
	// ClusterName is what the broker calls itself. It may be empty.
	ClusterName() string

	// These wait for the answer. A refusal is a *proto.Error, after which the end is as if new.

	FindQueue(ctx context.Context, name string) (QueueCounts, error)
	// DeclareQueue makes a queue exclusive if spec has no name, and returns the name.
	DeclareQueue(ctx context.Context, spec broker.QueueSpec) (string, error)
	DeleteQueue(ctx context.Context, name string) error
	FindExchange(ctx context.Context, name string) error
	DeclareExchange(ctx context.Context, spec broker.ExchangeSpec) error
	DeleteExchange(ctx context.Context, name string) error
	// Bind makes the bindings in order, and waits once for them all.
	Bind(ctx context.Context, specs ...broker.BindingSpec) error
	Unbind(ctx context.Context, spec broker.BindingSpec) error
	Consume(ctx context.Context, spec broker.ConsumerSpec, prefetch int) error
	// Cancel leaves what has been delivered to be polled and acknowledged.
	Cancel(ctx context.Context, tag string) error
	selectConfirms(ctx context.Context) error

	// These do not wait for the other broker. A failure shows in the next Poll.

	// Poll returns what has come. With recheck, the end has messages that it cannot give yet.
	Poll(wantMessages bool) (events amqpclient.Events, recheck bool)
	AckUpTo(tag uint64)
	publish([]amqpclient.Publication)

	// Close gives back what has not been acknowledged.
	Close()
}

// QueueCounts is what a passive declare tells.
type QueueCounts struct{ Ready, Consumers int }

// IsNotFound reports whether err says that a queue or an exchange does not exist.
func IsNotFound(err error) bool { return amqpclient.HasCode(err, proto.NotFound) }

// EnsureQueue declares a queue that is missing, unless it is predeclared. One that exists is taken as it is, whatever its arguments.
func EnsureQueue(ctx context.Context, e End, spec broker.QueueSpec, predeclared bool) (counts QueueCounts, missing bool, err error) {
	counts, err = e.FindQueue(ctx, spec.Name)
	missing = IsNotFound(err)
	if missing && !predeclared {
		_, err = e.DeclareQueue(ctx, spec)
	}
	return counts, missing, err
}
