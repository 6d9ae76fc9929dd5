package admin

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/proto"
)

func readQueue(info *broker.QueueInfo) reading { return trafficOf(info.Counters, lengthsOf(info)) }

func lengthsOf(info *broker.QueueInfo) reading {
	return reading{placeMessages: float64(info.Live), placeReady: float64(info.Ready), placeUnacked: float64(info.Live - info.Ready - info.Waiting)}
}

// queuesOf returns a vhost's queues roughly in the order in which they lie in memory. Reading
// 100,000 of them in a map's order is mostly waiting for cache misses.
func queuesOf(v *broker.VHost) []*broker.Queue {
	queues := v.Queues()
	const regions, regionBytes = 1 << 14, 8 << 10
	if len(queues) < regions {
		return queues
	}
	region := func(q *broker.Queue) uintptr { return reflect.ValueOf(q).Pointer() / regionBytes % regions }
	next := make([]int, regions+1)
	for _, q := range queues {
		next[region(q)+1]++
	}
	for i := range regions {
		next[i+1] += next[i]
	}
	ordered := make([]*broker.Queue, len(queues))
	for _, q := range queues {
		i := &next[region(q)]
		ordered[*i] = q
		*i++
	}
	return ordered
}

func identifyQueue(q *broker.Queue) (vhost, name string) { return q.VHost().Name(), q.Name() }

func (s *Server) listQueues(r *request) error {
	return listing[*broker.Queue]{
		identify: identifyQueue,
		describe: func(q *broker.Queue) any { return s.describeQueue(r, q) },
		sortBy:   s.queueKey,
	}.send(r, gather(s, r, queuesOf))
}

// queueKeys holds the fields that lists are usually sorted by, apart from those of a reading.
var queueKeys = map[string]func(broker.QueueInfo) sortKey{
	"consumers":     func(info broker.QueueInfo) sortKey { return sortKey{number: float64(info.Consumers)} },
	"message_bytes": func(info broker.QueueInfo) sortKey { return sortKey{number: float64(info.LiveBytes)} },
	"type":          func(info broker.QueueInfo) sortKey { return sortKey{text: info.Type} },
	"policy":        func(info broker.QueueInfo) sortKey { return keyOf(policyName(info.Policy)) },
}

func (s *Server) queueKey(field string) func(*broker.Queue) sortKey {
	if field == "name" {
		return func(q *broker.Queue) sortKey { return sortKey{text: q.Name()} }
	}
	if key := queueKeys[field]; key != nil {
		return func(q *broker.Queue) sortKey { return key(q.Info()) }
	}
	field, byRate := strings.CutSuffix(strings.TrimPrefix(field, "message_stats."), "_details.rate")
	place := slices.Index(slices.Concat(lengthNames, countNames), field)
	if place < 0 {
		return nil
	}
	return func(q *broker.Queue) sortKey {
		info := q.Info()
		now := readQueue(&info)
		if byRate && now != (reading{}) {
			t := s.trend(q.VHost(), q, now)
			now = t.rates()
		}
		return sortKey{number: now[place]}
	}
}

func policyName(p *broker.Policy) any {
	if p == nil {
		return nil
	}
	return p.Name
}

// effectivePolicy merges a policy with an operator policy. Of two numbers the lower holds; otherwise the operator decides.
func effectivePolicy(policy, operator *broker.Policy) map[string]json.RawMessage {
	merged := map[string]json.RawMessage{}
	if policy != nil {
		maps.Copy(merged, policy.Definition)
	}
	if operator != nil {
		for key, value := range operator.Definition {
			var own, limit float64
			if json.Unmarshal(merged[key], &own) != nil || json.Unmarshal(value, &limit) != nil || limit < own {
				merged[key] = value
			}
		}
	}
	return merged
}

func (s *Server) describeQueue(r *request, q *broker.Queue) object {
	info := q.Info()
	queue := object{
		"name": q.Name(), "vhost": q.VHost().Name(), "node": s.node, "type": info.Type, "state": "running",
		"durable": info.Durable, "auto_delete": info.AutoDelete, "exclusive": info.Owner != nil,
		"arguments": jsontable.Table(q.Arguments()), "consumers": info.Consumers, "messages_waiting": info.Waiting,
		"policy": policyName(info.Policy), "operator_policy": policyName(info.OperatorPolicy),
		"effective_policy_definition": effectivePolicy(info.Policy, info.OperatorPolicy),

		"message_bytes": info.LiveBytes, "message_bytes_ready": info.ReadyBytes,
		"message_bytes_unacknowledged": info.LiveBytes - info.ReadyBytes,
	}
	if info.Owner != nil {
		queue["owner_pid_details"] = connectionDetails(info.Owner)
	}
	t := s.trend(q.VHost(), q, readQueue(&info))
	t.describeTraffic(r, queue, queue)
	return queue
}

func (r *request) queue() (*broker.Queue, error) {
	if q := r.vhost.Queue(r.names["name"]); q != nil {
		return q, nil
	}
	return nil, errNotFound
}

func (s *Server) getQueue(r *request) error {
	q, err := r.queue()
	if err != nil {
		return err
	}
	queue, consumers := s.describeQueue(r, q), q.Consumers()
	queue["consumer_details"] = s.describeConsumers(consumers)
	queue["exclusive_consumer_tag"], queue["single_active_consumer_tag"] = nil, nil
	for _, c := range consumers {
		if c.Exclusive {
			queue["exclusive_consumer_tag"] = c.Tag
		}
		if c.SingleActive && c.Active {
			queue["single_active_consumer_tag"] = c.Tag
		}
	}
	return r.reply(queue)
}

func (s *Server) putQueue(r *request) error {
	var queue definitions.Queue
	if err := r.decode(&queue); err != nil {
		return err
	}
	if queue.Name = r.names["name"]; queue.Name == "" {
		return errNotFound
	}
	var status broker.QueueStatus
	err := s.asCaller(r, func(v *visit) (err error) {
		status, err = v.DeclareQueue(queue.Spec(), false)
		return err
	})
	return r.changed(status.Created, err)
}

// onQueue works as the caller on the route's queue, which must exist.
func (s *Server) onQueue(r *request, work func(v *visit, queue string) error) error {
	q, err := r.queue()
	if err != nil {
		return err
	}
	return s.asCaller(r, func(v *visit) error { return work(v, q.Name()) })
}

func (s *Server) deleteQueue(r *request) error {
	return r.done(s.onQueue(r, func(v *visit, queue string) error {
		_, err := v.DeleteQueue(queue, r.flag("if-unused"), r.flag("if-empty"))
		return err
	}))
}

func (s *Server) updateQueue(r *request) error {
	var body struct{ Arguments *jsontable.Table }
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	if body.Arguments == nil {
		return errors.New("arguments is missing")
	}
	return r.done(s.onQueue(r, func(v *visit, queue string) error { return v.UpdateQueue(queue, proto.Table(*body.Arguments)) }))
}

func (s *Server) purge(r *request) error {
	return r.done(s.onQueue(r, func(v *visit, queue string) error {
		_, err := v.Purge(queue)
		return err
	}))
}
