package admin

import (
	"math"

	"github.com/leveretmq/leveret/internal/process"
)

// memoryStrategy is RabbitMQ's word for counting what the runtime has taken, and not resident pages.
const memoryStrategy = "allocated"

// absentMemory is the parts of RabbitMQ's breakdown that take nothing of their own here. Typed clients need each.
var absentMemory = []string{
	"connection_readers", "connection_writers", "connection_channels", "queue_procs", "quorum_queue_procs", "quorum_queue_dlx_procs",
	"stream_queue_procs", "stream_queue_replica_reader_procs", "stream_queue_coordinator_procs", "plugins", "metadata_store", "metrics",
	"mgmt_db", "mnesia", "quorum_ets", "metadata_store_ets", "other_ets", "binary", "msg_index", "code", "atom",
}

// memoryParts divides the process's memory under RabbitMQ's names, and gives its totals.
func (s *Server) memoryParts(r *request) (parts, totals map[string]uint64, err error) {
	if err := s.requireLeader(r.names["name"]); err != nil {
		return nil, nil, err
	}
	resident, err := process.ResidentBytes()
	if err != nil {
		return nil, nil, unavailable(err.Error())
	}
	held := process.ReadRuntime()
	clients := min(uint64(max(s.broker.Memory().Used(), 0)), held.ObjectBytes)
	parts = map[string]uint64{
		"connection_other":     clients,
		"other_proc":           held.ObjectBytes - clients,
		"other_system":         held.HeldBytes - held.ObjectBytes - held.UnusedBytes,
		"allocated_unused":     held.UnusedBytes,
		"reserved_unallocated": max(resident, held.HeldBytes) - held.HeldBytes,
	}
	for _, name := range absentMemory {
		parts[name] = 0
	}
	return parts, map[string]uint64{"rss": resident, "allocated": held.HeldBytes, "erlang": held.HeldBytes - held.UnusedBytes}, nil
}

func (s *Server) getMemory(r *request) error {
	parts, totals, err := s.memoryParts(r)
	if err != nil {
		return err
	}
	memory := fieldsOf(parts)
	memory["strategy"], memory["total"] = memoryStrategy, totals
	return r.reply(object{"memory": memory})
}

func (s *Server) getRelativeMemory(r *request) error {
	parts, totals, err := s.memoryParts(r)
	if err != nil {
		return err
	}
	percents := object{"total": 100}
	for name, bytes := range parts {
		percents[name] = math.Ceil(100 * float64(bytes) / float64(max(totals["rss"], totals["allocated"])))
	}
	return r.reply(object{"memory": percents})
}
