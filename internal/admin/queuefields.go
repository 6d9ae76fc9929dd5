package admin

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/policy"
)

func lengthsOf(b broker.Backlog) reading {
	return reading{placeMessages: float64(b.Live), placeReady: float64(b.Ready), placeUnacked: float64(b.Unacked())}
}

// hasBacklog is false for a stream, which keeps what has been read.
func hasBacklog(q *broker.Queue) bool { return q.Type() != policy.Stream.String() }

func readQueue(q *broker.Queue) reading {
	backlog, counters := q.Activity()
	return trafficOf(counters, lengthsOf(backlog))
}

// queueView describes queues for one request. It works out only the fields that are
// shown or sorted by, because there may be 100,000 queues.
type queueView struct {
	members, online []string // of the cluster

	server  *Server
	request *request
	shown   []string
	traffic bool // whether rates or message counts are shown

	// policies holds the effective definition for each pair of a policy and an operator policy.
	policies map[[2]*policy.Policy]object
	// lengthRate gives the change a second in a queue's messages.
	lengthRate func(*broker.Queue) float64

	// The fields of one queue are worked out one after another, from one look at it.
	last     *broker.Queue
	lastInfo broker.QueueInfo
}

func (v *queueView) info(q *broker.Queue) *broker.QueueInfo {
	if v.last != q {
		v.last, v.lastInfo = q, q.Info()
	}
	return &v.lastInfo
}

// queueCounts and queueFields are all of a queue's fields but those with a history.
var queueCounts = map[string]func(broker.Backlog) int64{
	"messages":                     func(b broker.Backlog) int64 { return int64(b.Live) },
	"messages_ready":               func(b broker.Backlog) int64 { return int64(b.Ready) },
	"messages_unacknowledged":      func(b broker.Backlog) int64 { return int64(b.Unacked()) },
	"messages_waiting":             func(b broker.Backlog) int64 { return int64(b.Waiting) },
	"message_bytes":                func(b broker.Backlog) int64 { return b.LiveBytes },
	"message_bytes_ready":          func(b broker.Backlog) int64 { return b.ReadyBytes },
	"message_bytes_unacknowledged": func(b broker.Backlog) int64 { return b.LiveBytes - b.ReadyBytes },
	"consumers":                    func(b broker.Backlog) int64 { return int64(b.Consumers) },
}

var queueFields = map[string]func(*queueView, *broker.Queue) any{
	"name":            func(_ *queueView, q *broker.Queue) any { return q.Name() },
	"vhost":           func(_ *queueView, q *broker.Queue) any { return q.VHost().Name() },
	"node":            func(v *queueView, _ *broker.Queue) any { return v.server.node },
	"type":            func(_ *queueView, q *broker.Queue) any { return q.Type() },
	"state":           func(*queueView, *broker.Queue) any { return "running" },
	"durable":         func(v *queueView, q *broker.Queue) any { return v.info(q).Durable },
	"auto_delete":     func(v *queueView, q *broker.Queue) any { return v.info(q).AutoDelete },
	"exclusive":       func(v *queueView, q *broker.Queue) any { return v.info(q).Owner != nil },
	"arguments":       func(_ *queueView, q *broker.Queue) any { return jsontable.Table(q.Arguments()) },
	"policy":          func(v *queueView, q *broker.Queue) any { return policyName(v.info(q).Policy) },
	"operator_policy": func(v *queueView, q *broker.Queue) any { return policyName(v.info(q).OperatorPolicy) },

	"effective_policy_definition": (*queueView).effectivePolicy,
	"owner_pid_details":           (*queueView).owner,
	"drain_time":                  (*queueView).drainTime,
	"delivery_limit":              (*queueView).deliveryLimit,
	"idle_since":                  (*queueView).idleSince,
	"consumer_capacity":           (*queueView).consumerCapacity,
	"consumer_utilisation":        (*queueView).consumerCapacity,
	"head_message_age":            func(v *queueView, q *broker.Queue) any { return secondsSince(v.head(q).Entered) },
	"head_message_timestamp":      (*queueView).headTimestamp,

	"leader":  ifReplicated(func(v *queueView) any { return v.server.node }),
	"members": ifReplicated(func(v *queueView) any { return v.members }),
	"online":  ifReplicated(func(v *queueView) any { return v.online }),

	"exclusive_consumer_tag":     consumerTag(func(c broker.ConsumerInfo) bool { return c.Exclusive }),
	"single_active_consumer_tag": consumerTag(func(c broker.ConsumerInfo) bool { return c.SingleActive && c.Active }),
}

func consumerTag(wanted func(broker.ConsumerInfo) bool) func(*queueView, *broker.Queue) any {
	return func(_ *queueView, q *broker.Queue) any {
		if c, ok := q.FirstConsumer(); ok && wanted(c) {
			return c.Tag
		}
		return nil
	}
}

// ifReplicated makes a field of the queue types that RabbitMQ replicates. Here every node has a copy of every queue.
func ifReplicated(value func(*queueView) any) func(*queueView, *broker.Queue) any {
	return func(v *queueView, q *broker.Queue) any {
		if q.Type() == policy.Classic.String() {
			return nil
		}
		return value(v)
	}
}

// nullable are the fields that every queue shows. Any other is left out where it has no value.
var nullable = map[string]bool{
	"policy": true, "operator_policy": true, "exclusive_consumer_tag": true, "single_active_consumer_tag": true,
	"drain_time": true, "head_message_age": true, "head_message_timestamp": true,
}

func (s *Server) newQueueView(r *request) *queueView {
	v := &queueView{server: s, request: r, traffic: r.columns.wantsTraffic(), policies: map[[2]*policy.Policy]object{}}
	v.members, v.online = s.memberNames()
	v.lengthRate = s.queueRates(placeMessages)
	v.shown = slices.AppendSeq(slices.Collect(maps.Keys(queueCounts)), maps.Keys(queueFields))
	v.shown = slices.DeleteFunc(v.shown, func(name string) bool { return !r.columns.wants(name) })
	return v
}

func (v *queueView) describe(q *broker.Queue) object {
	queue := make(object, len(v.shown))
	backlog, counters := q.Activity() // quicker than its info, which a list of counts does not need
	for _, name := range v.shown {
		if count := queueCounts[name]; count != nil {
			queue[name] = count(backlog)
		} else if value := queueFields[name](v, q); value != nil || nullable[name] {
			queue[name] = value
		}
	}
	if v.traffic {
		t := v.server.trend(q.VHost(), q, trafficOf(counters, lengthsOf(backlog)))
		t.describeTraffic(v.request, queue, queue)
	}
	return queue
}

func (v *queueView) sortBy(path string) func(*broker.Queue) sortKey {
	if count := queueCounts[path]; count != nil {
		return func(q *broker.Queue) sortKey { return sortKey{number: float64(count(q.Backlog()))} }
	}
	name, rest, _ := strings.Cut(path, ".")
	if field := queueFields[name]; field != nil {
		return func(q *broker.Queue) sortKey { return keyAt(field(v, q), rest) }
	}
	figure, byRate := strings.CutSuffix(strings.TrimPrefix(path, "message_stats."), "_details.rate")
	switch place := slices.Index(slices.Concat(lengthNames, countNames), figure); {
	case place >= 0 && byRate:
		rate := v.server.queueRates(place)
		return func(q *broker.Queue) sortKey { return sortKey{number: rate(q)} }
	case place >= 0:
		return func(q *broker.Queue) sortKey { return sortKey{number: readQueue(q)[place]} }
	case strings.Contains(path, "_details."): // an average over the request's window
		return func(q *broker.Queue) sortKey {
			figures, t := object{}, v.server.trend(q.VHost(), q, readQueue(q))
			t.describeTraffic(v.request, figures, figures)
			return keyAt(figures, path)
		}
	}
	return func(*broker.Queue) sortKey { return sortKey{} }
}

// head returns the next message's times, which are zero if none is ready.
func (v *queueView) head(q *broker.Queue) broker.Head {
	if v.info(q).Ready == 0 || !hasBacklog(q) {
		return broker.Head{}
	}
	head, _ := q.Head()
	return head
}

func (v *queueView) headTimestamp(q *broker.Queue) any {
	if head := v.head(q); head.HasTimestamp {
		return head.Timestamp
	}
	return nil
}

// deliveryLimit is shown by every quorum queue, and by any other that has one.
func (v *queueView) deliveryLimit(q *broker.Queue) any {
	if limit := v.info(q).Settings.DeliveryLimit; limit != policy.Unlimited {
		return limit
	}
	if q.Type() == policy.Quorum.String() {
		return "unlimited"
	}
	return nil
}

// idleAfter is how long a queue must have done nothing to count as idle.
const idleAfter = time.Second

func (v *queueView) idleSince(q *broker.Queue) any {
	if active := v.info(q).ActiveAt; time.Since(active) >= idleAfter {
		return active.UTC().Format("2006-01-02T15:04:05.000-07:00")
	}
	return nil
}

func (v *queueView) consumerCapacity(q *broker.Queue) any { return v.info(q).ConsumerCapacity }

// drainTime is in how many seconds the queue will be empty at its present rate, or nil if it is not shrinking.
func (v *queueView) drainTime(q *broker.Queue) any {
	length := v.info(q).Live
	if length == 0 {
		return 0
	}
	if rate := v.lengthRate(q); rate < 0 && hasBacklog(q) {
		return math.Ceil(float64(length) / -rate)
	}
	return nil
}

func (v *queueView) owner(q *broker.Queue) any {
	if owner := v.info(q).Owner; owner != nil {
		return connectionDetails(owner)
	}
	return nil
}

func (v *queueView) effectivePolicy(q *broker.Queue) any {
	info := v.info(q)
	pair := [2]*policy.Policy{info.Policy, info.OperatorPolicy}
	if v.policies[pair] == nil {
		v.policies[pair] = fieldsOf(policy.EffectiveDefinition(pair[0], pair[1]))
	}
	return v.policies[pair]
}
