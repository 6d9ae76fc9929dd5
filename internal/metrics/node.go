package metrics

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/amqp10"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/process"
)

func (s *scrape) collectIdentity() {
	s.info("rabbitmq_identity_info", "The node and the cluster name.",
		prometheus.Labels{"rabbitmq_node": s.Broker.NodeName(), "rabbitmq_cluster": s.Broker.ClusterName(), "rabbitmq_endpoint": string(s.endpoint)})
	s.info("rabbitmq_build_info", "Leveret's release, and the RabbitMQ release whose behaviour it follows.",
		prometheus.Labels{"rabbitmq_version": amqp091.RabbitMQVersion, "leveret_version": s.Version, "go_version": runtime.Version()})
}

func (s *scrape) collectResources() {
	store, memory := s.Broker.Store(), s.Broker.Memory()
	stats := store.Stats()
	s.send("rabbitmq_erlang_uptime_seconds", "Time since the broker started.", time.Since(s.started).Seconds())
	s.send("rabbitmq_resident_memory_limit_bytes", "The memory limit.", float64(s.MemoryLimitBytes))
	s.send("rabbitmq_disk_space_available_bytes", "Free space for the data directory.", float64(stats.FreeBytes))
	s.send("rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers wait.", float64(stats.ReserveBytes))
	s.send("rabbitmq_alarms_free_disk_space_watermark", "1 while publishers wait for disk space.", oneIf(store.DiskLow()))
	s.send("rabbitmq_alarms_memory_used_watermark", "1 while publishers may be held back or refused for lack of memory.", oneIf(memory.Alarm()))
	if files, err := process.ReadDescriptors(); err == nil {
		s.send("rabbitmq_alarms_file_descriptor_limit", "1 while no descriptor is left for another connection.", oneIf(files.Exhausted()))
	}
	s.send("leveret_client_memory_bytes", "Memory held for clients: input, output, transactions and deliveries.", float64(memory.Used()))
	s.send("leveret_client_memory_limit_bytes", "The most that is held for clients before they are slowed.", float64(memory.Limit()))
	queuesUsed, queuesLimit := memory.Queues()
	s.send("leveret_queue_memory_bytes", "Memory that queues hold for due times, delivery counts, keys and dead letters.", float64(queuesUsed))
	s.send("leveret_queue_memory_limit_bytes", "The most that they hold before publishers to the largest wait.", float64(queuesLimit))
	s.send("leveret_log_size_bytes", "Size of the log's files in use.", float64(stats.LogBytes))
	s.send("leveret_log_live_bytes", "How much of that was still needed at the last sweep.", float64(stats.LiveBytes))
	s.send("leveret_log_failed", "1 once a write or sync has failed, after which nothing is confirmed.", oneIf(store.Err() != nil))
	s.send("leveret_log_written_bytes_total", "Bytes appended to the log.", float64(stats.WrittenBytes))
	s.send("leveret_compacted_bytes_total", "Bytes rewritten by compaction.", float64(stats.CompactedBytes))
	s.send("leveret_audit_events_dropped_total", "Events that were only counted, or did not reach the event exchange.", float64(s.Broker.DroppedEvents()))
	s.send("leveret_trace_messages_dropped_total", "Trace messages that there was no room for.", float64(s.Broker.DroppedTraces()))
	s.send("leveret_checkpoints_total", "Checkpoints written.", float64(stats.Checkpoints))
	s.send("leveret_damage_reports_total", "Times that stored data was found damaged.", float64(stats.DamageReports))
}

func (s *scrape) collectClients() {
	var connections, channels, publishers, consumers, unconfirmed, unacked int
	byProtocol := make(map[string]int)
	var senders, receivers int
	for _, client := range s.Broker.Clients() {
		connections++
		sending, receiving := amqp10.Links(client)
		senders, receivers = senders+sending, receivers+receiving
		byProtocol[client.Identity().Peer.Protocol]++
		for _, channel := range client.Info().Channels {
			channels++
			consumers += len(channel.Consumers)
			unconfirmed += channel.Unconfirmed
			unacked += channel.Unacked
			if channel.Counters[broker.Published] > 0 {
				publishers++
			}
		}
	}
	s.send("rabbitmq_connections", "Open connections.", float64(connections))
	speaking := s.declare("leveret_connections", "Open connections that speak a protocol.", "protocol")
	for protocol, count := range byProtocol {
		speaking.send(float64(count), protocol)
	}
	links := s.declare("leveret_amqp10_links", "Attached AMQP 1.0 links, by the role of their client.", "role")
	links.send(float64(senders), "sender")
	links.send(float64(receivers), "receiver")
	s.send("rabbitmq_channels", "Open channels.", float64(channels))
	s.send("rabbitmq_global_publishers", "Open channels that have published.", float64(publishers))
	s.send("rabbitmq_global_consumers", "Consumers.", float64(consumers))
	s.send("rabbitmq_consumers", "Consumers.", float64(consumers))
	s.send("rabbitmq_channel_consumers", "Consumers.", float64(consumers))
	s.send("rabbitmq_channel_messages_unacked", "Deliveries that wait for their acknowledgement.", float64(unacked))
	s.send("rabbitmq_channel_messages_unconfirmed", "Messages that wait for their confirm.", float64(unconfirmed))
}
