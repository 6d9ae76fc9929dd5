package admin

import (
	"maps"

	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/broker"
)

var exchangeTypes = []object{
	{"name": "direct", "description": "Routes by the whole routing key", "enabled": true},
	{"name": "fanout", "description": "Routes to every binding", "enabled": true},
	{"name": "headers", "description": "Routes by headers", "enabled": true},
	{"name": "topic", "description": "Routes by patterns over the routing key's words", "enabled": true},
	{"name": "x-consistent-hash", "description": "Routes to one binding, chosen by a hash", "enabled": true},
	{"name": "x-delayed-message", "description": "Routes after the delay in the x-delay header", "enabled": true},
}

// versions has empty ones for Erlang, because typed clients refuse an answer without them.
var versions = object{"rabbitmq_version": amqp091.RabbitMQVersion, "erlang_version": "", "erlang_full_version": ""}

// overview counts only what the caller may see.
func (s *Server) overview(r *request) error {
	var c census
	var counters broker.Counters
	var exchanges int
	vhosts := s.vhosts(r, observer)
	for _, v := range vhosts {
		c.take(v)
		counters.Add(new(v.Totals()))
		exchanges += len(v.Exchanges())
	}
	clients, lengths, entrance := s.clients(r), object{}, s.entrance(r)
	overview := object{
		"product_name": "Leveret", "product_version": s.options.Version, "leveret_version": s.options.Version,
		"management_version": amqp091.RabbitMQVersion, "cluster_tags": s.clusterTags(), "node_tags": object{},
		"disable_stats": r.flag("disable_stats"), "enable_queue_totals": true, "is_op_policy_updating_enabled": true,
		"cluster_name": s.broker.ClusterName(), "node": entrance.Node, "leader": s.node, "rates_mode": "basic", "default_queue_type": "classic",
		"sample_retention_policies": map[string][]float64{"global": {brokerMemory.Seconds()}, "basic": {subjectMemory.Seconds()}, "detailed": {}},

		"exchange_types": exchangeTypes, "queue_totals": lengths, "message_stats": object{},
		"object_totals": object{
			"connections": len(clients), "channels": len(channelsOf(clients...)),
			"exchanges": exchanges, "queues": c.queues, "consumers": c.Consumers,
		},
	}
	maps.Copy(overview, versions)
	t := s.trendFrom(trafficOf(s.broker.Totals(), lengthsOf(c.Backlog)), func(h *history) series { return h.traffic })
	if r.monitors() {
		node := s.nodeTrend()
		overview["churn_rates"] = node.describe(object{}, 0, churnNames, r.messageRates)
		overview["listeners"], overview["contexts"] = entrance.describeListeners(), entrance.describeContexts()
		overview["statistics_db_event_queue"] = 0 // figures are read, never queued
	} else {
		t.now, t.past = trafficOf(counters, lengthsOf(c.Backlog)), nil
		for _, v := range vhosts {
			t.past = append(t.past, s.trend(v, v, reading{}).past...)
		}
	}
	t.describeTraffic(r, lengths, overview)
	return r.reply(overview)
}

func (s *Server) clusterTags() object {
	for _, p := range s.broker.GlobalParameters() {
		if p.Name != "cluster_tags" {
			continue
		}
		if tags := fieldsOf(p.Value); tags != nil {
			return tags
		}
	}
	return object{}
}

// listExtensions answers that nothing is added to the console.
func (*Server) listExtensions(r *request) error { return r.reply([]object{}) }

func (*Server) version(r *request) error { return r.reply(amqp091.RabbitMQVersion) }
