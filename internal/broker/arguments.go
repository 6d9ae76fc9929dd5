package broker

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/leveretmq/leveret/proto"
)

// maxExpiryMillis is ten years, RabbitMQ's limit for every time to live.
const maxExpiryMillis = 315_360_000_000

// queueType is one bit, so that a rule can name several.
type queueType uint8

const (
	classic queueType = 1 << iota
	quorum
	stream
	anyType = classic | quorum | stream
)

var queueTypes = map[string]queueType{"classic": classic, "quorum": quorum, "stream": stream}

func (t queueType) String() string {
	return [...]string{classic: "classic", quorum: "quorum", stream: "stream"}[t]
}

// A check returns what is wrong with a value, in RabbitMQ's words, or "".
type check func(proto.Value) string

// rule describes a queue argument. An argument without one is kept and has no meaning.
type rule struct {
	name        string
	types       queueType // those that take it; the others refuse it
	check       check
	declareOnly bool // a policy cannot set it
}

// queueRules is in the order in which RabbitMQ checks and compares.
var queueRules = []rule{
	{name: "x-expires", types: classic | quorum, check: both(isExpiry, isNotZero)},
	{name: "x-message-ttl", types: classic | quorum, check: isExpiry},
	{name: "x-dead-letter-exchange", types: classic | quorum, check: isName},
	{name: "x-dead-letter-routing-key", types: classic | quorum, check: isName},
	{name: "x-dead-letter-strategy", types: quorum, check: oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once")},
	{name: "x-max-length", types: classic | quorum, check: isCount},
	{name: "x-max-length-bytes", types: anyType, check: isCount},
	{name: "x-max-in-memory-length", types: quorum, check: isCount},
	{name: "x-max-in-memory-bytes", types: quorum, check: isCount},
	{name: "x-max-priority", types: classic, check: both(isCount, atMost(255, "max_value_exceeded")), declareOnly: true},
	{name: "x-overflow", types: classic | quorum, check: oneOf("invalid_overflow", dropHead, rejectPublish, rejectPublishDLX)},
	{name: "x-queue-mode", types: classic, check: isQueueMode},
	{name: "x-queue-version", types: classic, check: both(isCount, isQueueVersion)},
	{name: "x-single-active-consumer", types: classic | quorum, check: isKind(proto.KindBool), declareOnly: true},
	{name: "x-queue-type", types: anyType, check: isQueueType, declareOnly: true},
	{name: "x-quorum-initial-group-size", types: quorum, check: both(isCount, isNotZero), declareOnly: true},
	{name: "x-max-age", types: stream, check: isAge},
	{name: "x-stream-max-segment-size-bytes", types: stream, check: isCount},
	{name: "x-initial-cluster-size", types: stream, check: both(isCount, isNotZero)},
	{name: "x-queue-leader-locator", types: anyType, check: oneOf("invalid_queue_locator_arg", "client-local", "balanced", "random", "least-leaders")},
	{name: "x-delivery-limit", types: classic | quorum, check: isInteger},
	{name: "x-consumer-timeout", types: anyType, check: isExpiry},
	{name: "x-delayed-retry-min", types: classic | quorum, check: both(isExpiry, isNotZero)},
	{name: "x-delayed-retry-max", types: classic | quorum, check: both(isExpiry, isNotZero)},
	{name: "x-delayed-retry-multiplier", types: classic | quorum, check: isMultiplier},
	{name: "x-delayed-retry-type", types: classic | quorum, check: oneOf("invalid_delayed_retry_type", "all", "failed", "returned", "disabled")},
	{name: "x-message-deduplication", types: anyType, check: isKind(proto.KindBool)},
	{name: "x-cache-ttl", types: anyType, check: both(isExpiry, isNotZero)},
	{name: "x-cache-size", types: anyType, check: both(both(isCount, isNotZero), atMost(maxCacheSize, "value_too_large"))},
}

func findRule(name string) *rule {
	if i := slices.IndexFunc(queueRules, func(r rule) bool { return r.name == name }); i >= 0 {
		return &queueRules[i]
	}
	return nil
}

func invalidArgument(name string, r resource, problem string) error {
	return proto.Errorf(proto.PreconditionFailed, "invalid arg '%s' for %s: %s", name, r, problem)
}

// checkQueueArguments validates the arguments of a new queue.
func checkQueueArguments(r resource, t queueType, arguments proto.Table) error {
	for _, rule := range queueRules {
		value, given := arguments.Get(rule.name)
		if !given || rule.types&t == 0 {
			continue
		}
		if problem := rule.check(value); problem != "" {
			return invalidArgument(rule.name, r, problem)
		}
		if _, hasExchange := arguments.Get("x-dead-letter-exchange"); rule.name == "x-dead-letter-routing-key" && !hasExchange {
			return invalidArgument(rule.name, r, "routing_key_but_no_dlx_defined")
		}
	}
	for name := range arguments.All() {
		if rule := findRule(string(name)); rule != nil && rule.types&t == 0 {
			return errWrongType(name, r, t)
		}
	}
	// The other types ignore this one, and no redeclaration compares it.
	if size, given := arguments.Get("x-stream-filter-size-bytes"); given && t == stream {
		if n, _ := number(size); n < 16 || n > 255 {
			return proto.Errorf(proto.PreconditionFailed, "Invalid value for  x-stream-filter-size-bytes")
		}
	}
	return nil
}

func errWrongType(argument []byte, r resource, t queueType) error {
	return proto.Errorf(proto.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_%s_queue", argument, r, t)
}

// consumerArguments says which types of queue take each argument of a consumer.
var consumerArguments = map[string]queueType{
	"x-priority": classic | quorum, streamOffsetArgument: stream, "x-stream-filter": stream, "x-stream-match-unfiltered": stream,
}

func checkConsumerArguments(r resource, t queueType, arguments proto.Table) error {
	if priority, given := arguments.Get("x-priority"); given && t != stream {
		if problem := isInteger(priority); problem != "" {
			return invalidArgument("x-priority", r, problem)
		}
	}
	for name := range arguments.All() {
		if types, known := consumerArguments[string(name)]; known && types&t == 0 {
			return errWrongType(name, r, t)
		}
	}
	return nil
}

func both(first, second check) check {
	return func(v proto.Value) string {
		if problem := first(v); problem != "" {
			return problem
		}
		return second(v)
	}
}

func isKind(kind proto.Kind) check {
	return func(v proto.Value) string {
		if v.Kind != kind {
			return fmt.Sprintf("{unacceptable_type,%s}", v.Kind)
		}
		return ""
	}
}

var (
	isString = isKind(proto.KindString)
	isExpiry = both(isCount, atMost(maxExpiryMillis, "value_too_large"))
	isName   = both(isString, func(v proto.Value) string {
		if len(v.Data) > MaxNameBytes {
			return fmt.Sprintf("longer than %d bytes", MaxNameBytes)
		}
		return ""
	})
	isQueueMode = both(isString, func(v proto.Value) string {
		return oneOf(fmt.Sprintf(`"unsupported queue mode '%s'"`, v.Data), "default", "lazy")(v)
	})
	isQueueType = both(isString, func(v proto.Value) string {
		if queueTypes[string(v.Data)] == 0 {
			return fmt.Sprintf(`"unsupported queue type '%s'"`, v.Data)
		}
		return ""
	})
)

func isMultiplier(v proto.Value) string {
	if f, ok := number(v); !ok || math.IsNaN(f) || f < 1 {
		return `"expected a number that is at least 1"`
	}
	return ""
}

func isAge(v proto.Value) string {
	if _, ok := parseAge(v); !ok {
		return cmp.Or(isString(v), "invalid_max_age")
	}
	return ""
}

func isInteger(v proto.Value) string {
	if _, ok := v.Int(); !ok {
		return fmt.Sprintf(`"expected integer, got %s"`, v.Kind)
	}
	return ""
}

func isCount(v proto.Value) string {
	if n, _ := v.Int(); n < 0 {
		return fmt.Sprintf("{value_negative,%d}", n)
	}
	return isInteger(v)
}

func isNotZero(v proto.Value) string {
	if n, _ := v.Int(); n == 0 {
		return "{value_zero,0}"
	}
	return ""
}

func isQueueVersion(v proto.Value) string {
	if n, _ := v.Int(); n != 1 && n != 2 {
		return fmt.Sprintf(`"unsupported queue version '%d'"`, n)
	}
	return ""
}

func atMost(limit int64, problem string) check {
	return func(v proto.Value) string {
		if n, _ := v.Int(); n > limit {
			return fmt.Sprintf("{%s,%d}", problem, n)
		}
		return ""
	}
}

func oneOf(problem string, choices ...string) check {
	return both(isString, func(v proto.Value) string {
		if !slices.Contains(choices, string(v.Data)) {
			return problem
		}
		return ""
	})
}
