package broker

import (
	"math"

	"github.com/leveretmq/leveret/proto"
)

// What a full queue does with another message.
const (
	dropHead         = "drop-head"
	rejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"
)

const (
	unlimited = math.MaxInt64

	quorumDeliveryLimit = 20
)

// settings is what a queue's arguments and policies come to. It is replaced whole, never changed.
type settings struct {
	policy, operatorPolicy *Policy

	// Each is unlimited where it is not set. Times are in milliseconds.
	messageTTL, expires, ackTimeout int64
	maxLength, maxBytes             int64
	deliveryLimit                   int64

	overflow         string // "" if the queue has no length limit
	countsDeliveries bool

	deadLetter *deadLetterRoute
	retry      *retryPolicy
	dedup      *dedupPolicy
}

type deadLetterRoute struct {
	exchange    string
	routingKey  []byte
	replacesKey bool
	atLeastOnce bool // a dead letter that no queue takes is kept and tried again
}

// plainSettings is shared by all the queues that use no feature.
var plainSettings = newSettings(sources{queueType: classic})

// sources is where a queue's settings come from.
type sources struct {
	queueType              queueType
	arguments              proto.Table
	policy, operatorPolicy *Policy
}

// all returns the values given for an argument, the one that wins a conflict first.
func (s sources) all(name string) (found []proto.Value) {
	if findRule(name).types&s.queueType == 0 {
		return nil
	}
	for _, table := range [...]proto.Table{s.operatorPolicy.table(), s.arguments, s.policy.table()} {
		if v, ok := table.Get(name); ok {
			found = append(found, v)
		}
	}
	return found
}

// least returns the strictest of the numbers given for an argument. A negative one means unlimited.
func (s sources) least(name string, otherwise int64) int64 {
	found := s.all(name)
	if len(found) == 0 {
		return otherwise
	}
	least := int64(unlimited)
	for _, v := range found {
		if n, ok := v.Int(); ok && n >= 0 {
			least = min(least, n)
		}
	}
	return least
}

func (s sources) first(name string) (v proto.Value) {
	if found := s.all(name); len(found) > 0 {
		return found[0]
	}
	return v
}

func (s sources) text(name string) (string, bool) { return s.first(name).Text() }

func newSettings(from sources) *settings {
	t := from.queueType
	s := &settings{
		policy: from.policy, operatorPolicy: from.operatorPolicy,
		messageTTL:    from.least("x-message-ttl", unlimited),
		expires:       from.least("x-expires", unlimited),
		ackTimeout:    from.least("x-consumer-timeout", unlimited),
		maxLength:     from.least("x-max-length", unlimited),
		maxBytes:      from.least("x-max-length-bytes", unlimited),
		deliveryLimit: from.least("x-delivery-limit", unlimited),
	}
	if t == quorum {
		s.deliveryLimit = from.least("x-delivery-limit", quorumDeliveryLimit)
	}
	s.retry, s.dedup = newRetryPolicy(from), newDedupPolicy(from)
	s.countsDeliveries = t == quorum || s.deliveryLimit != unlimited || s.retry != nil
	for _, v := range from.all("x-max-age") {
		age, _ := parseAge(v)
		s.messageTTL = min(s.messageTTL, age)
	}

	overflow, chosen := from.text("x-overflow")
	if !chosen || t == quorum && overflow == rejectPublishDLX {
		overflow = dropHead
	}
	if s.maxLength != unlimited || s.maxBytes != unlimited {
		s.overflow = overflow
	}
	if exchange, ok := from.text("x-dead-letter-exchange"); ok {
		key, replacesKey := from.text("x-dead-letter-routing-key")
		strategy, _ := from.text("x-dead-letter-strategy")
		s.deadLetter = &deadLetterRoute{exchange, []byte(key), replacesKey, strategy == "at-least-once" && overflow == rejectPublish}
	}
	return s
}

// configure works out the queue's settings and acts on them. The caller holds the topology lock.
func (q *Queue) configure(b *batch) {
	target := [...]string{classic: "classic_queues", quorum: "quorum_queues", stream: "streams"}[q.queueType]
	from := sources{
		queueType:      q.queueType,
		arguments:      q.arguments.Without("x-queue-type"),
		policy:         matchPolicy(q.vhost.policies, q.name, "queues", target),
		operatorPolicy: matchPolicy(q.vhost.operatorPolicies, q.name, "queues", target),
	}
	s := plainSettings
	if q.queueType != classic || len(from.arguments) > 0 || from.policy != nil || from.operatorPolicy != nil {
		s = newSettings(from)
	}
	q.configureDedup(b, s)
	q.Lock()
	defer q.Unlock()
	if old := q.settings.Swap(s); old.expires != s.expires {
		q.usedAt = b.now
	}
	q.awaited = false
	q.advance(b)
}
