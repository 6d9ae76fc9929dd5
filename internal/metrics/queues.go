package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/leveretmq/leveret/internal/broker"
)

var queueGauges = [...]struct {
	name, help string
	value      func(*broker.Backlog) int64
}{
	{"rabbitmq_queue_messages", "Messages in the queue.", func(q *broker.Backlog) int64 { return int64(q.Live) }},
	{"rabbitmq_queue_messages_ready", "Messages ready to be delivered.", func(q *broker.Backlog) int64 { return int64(q.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not acknowledged.", func(q *broker.Backlog) int64 { return int64(q.Unacked()) }},
	{"leveret_queue_messages_waiting", "Messages in retry backoff.", func(q *broker.Backlog) int64 { return int64(q.Waiting) }},
	{"rabbitmq_queue_messages_bytes", "Size of the bodies in the queue.", func(q *broker.Backlog) int64 { return q.LiveBytes }},
	{"rabbitmq_queue_messages_ready_bytes", "Size of the ready bodies.", func(q *broker.Backlog) int64 { return q.ReadyBytes }},
	{"rabbitmq_queue_consumers", "Consumers of the queue.", func(q *broker.Backlog) int64 { return int64(q.Consumers) }},
}

func (c *collector) collectQueues(out scrape) {
	var descriptions [len(queueGauges)]*prometheus.Desc
	for i, gauge := range queueGauges {
		descriptions[i] = prometheus.NewDesc(gauge.name, gauge.help, []string{"vhost", "queue"}, nil)
	}
	var sums [len(queueGauges)]int64
	var backlog broker.Backlog
	queues := 0
	for _, v := range c.Broker.VHosts() {
		for q := range v.AllQueues() {
			queues++
			backlog = q.Backlog()
			for i, gauge := range queueGauges {
				value := gauge.value(&backlog)
				sums[i] += value
				if c.perObject {
					out <- prometheus.MustNewConstMetric(descriptions[i], prometheus.GaugeValue, float64(value), label(v.Name()), label(q.Name()))
				}
			}
		}
	}
	out.gauge("rabbitmq_queues", "Queues.", float64(queues))
	if !c.perObject {
		for i, gauge := range queueGauges {
			out.gauge(gauge.name, gauge.help, float64(sums[i]))
		}
	}
}
