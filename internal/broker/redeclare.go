package broker

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/leveretmq/leveret/proto"
)

// A declare of something that exists must agree with it. The first difference is reported as RabbitMQ would.

// quorumComparesFirst is where the order for a quorum queue's redeclaration departs from that of queueRules.
var quorumComparesFirst = []string{
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-dead-letter-strategy", "x-expires", "x-max-length", "x-max-length-bytes",
	"x-max-in-memory-length", "x-max-in-memory-bytes", "x-overflow", "x-single-active-consumer", "x-queue-type",
	"x-quorum-initial-group-size", "x-delivery-limit",
}

func (q *Queue) checkSame(spec QueueSpec) error {
	r := q.resource()
	if q.owner != spec.owner {
		return q.errLocked()
	}
	err := cmp.Or(sameSetting("durable", r, spec.Durable, q.durable), sameSetting("auto_delete", r, spec.AutoDelete, q.autoDelete))
	if q.queueType == quorum {
		for _, name := range quorumComparesFirst {
			err = cmp.Or(err, sameArgument(name, r, spec.Arguments, q.arguments))
		}
	}
	for _, rule := range queueRules {
		if err == nil && rule.types&q.queueType != 0 {
			err = sameArgument(rule.name, r, spec.Arguments, q.arguments)
		}
	}
	return err
}

func (x *Exchange) checkSame(spec ExchangeSpec) error {
	r := x.resource()
	err := cmp.Or(
		sameSetting("type", r, atom(spec.Type), atom(x.spec.Type)),
		sameSetting("durable", r, spec.Durable, x.spec.Durable),
		sameSetting("auto_delete", r, spec.AutoDelete, x.spec.AutoDelete),
		sameSetting("internal", r, spec.Internal, x.spec.Internal),
		sameArgument(alternateExchangeArgument, r, spec.Arguments, x.spec.Arguments),
	)
	if err == nil && x.held != nil {
		return sameArgument(delayedTypeArgument, r, spec.Arguments, x.spec.Arguments)
	}
	return err
}

func inequivalent(name string, r resource, received, current string) error {
	return proto.Errorf(proto.PreconditionFailed, "inequivalent arg '%s' for %s: received %s but current is %s", name, r, received, current)
}

// sameSetting refuses a redeclaration in which a flag or a type differs.
func sameSetting[T comparable](name string, r resource, received, current T) error {
	if received != current {
		return inequivalent(name, r, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
	}
	return nil
}

// sameArgument refuses a redeclaration in which an argument differs. Numbers compare by value.
func sameArgument(name string, r resource, received, current proto.Table) error {
	now, isGiven := received.Get(name)
	was, wasGiven := current.Get(name)
	typed := func(v proto.Value) string { return fmt.Sprintf("the value '%s' of type '%s'", formatValue(v), v.Kind) }
	switch {
	case !isGiven && !wasGiven:
		return nil
	case !isGiven:
		return inequivalent(name, r, "none", typed(was))
	case !wasGiven:
		return inequivalent(name, r, typed(now), "none")
	case bytes.Equal(appendCanonical(nil, now), appendCanonical(nil, was)):
		return nil
	}
	return inequivalent(name, r, quoteValue(now), quoteValue(was))
}

func quoteValue(v proto.Value) string {
	if v.Kind == proto.KindVoid {
		return "none"
	}
	return "'" + formatValue(v) + "'"
}
