package admin

import (
	"maps"
	"math"
	"runtime"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/plugins"
	"github.com/leveretmq/leveret/internal/process"
)

// A reading of the node holds these, one list after the other.
var (
	churnNames = []string{
		"connection_created", "connection_closed", "channel_created", "channel_closed", "queue_declared", "queue_created", "queue_deleted",
	}
	gaugeNames = []string{"mem_used", "disk_free", "fd_used", "sockets_used", "io_write_bytes", "io_sync_count", "io_sync_avg_time"}
)

type commits struct {
	count uint64
	total time.Duration
}

func (s *Server) readCommits() (c commits) {
	if s.options.Commits != nil {
		c.count, c.total = s.options.Commits()
	}
	return c
}

func (s *Server) readNode() reading {
	s.history.mu.RLock()
	before, latest := s.history.commits, s.history.node.at(s.history.ticks.latest)
	s.history.mu.RUnlock()
	// The latency is the mean since the last sampling, and stands while there are no commits.
	now, latencyMillis := s.readCommits(), latest[len(churnNames)+len(gaugeNames)-1]
	if now.count > before.count {
		latencyMillis = (now.total - before.total).Seconds() * 1000 / float64(now.count-before.count)
	}
	c, log := s.broker.Totals(), s.broker.Store().Stats()
	files, _ := process.ReadDescriptors() // none are known without /proc
	return reading{
		float64(c[broker.ConnectionsOpened]), float64(c[broker.ConnectionsClosed]), float64(c[broker.ChannelsOpened]), float64(c[broker.ChannelsClosed]),
		float64(c[broker.QueuesDeclared]), float64(c[broker.QueuesCreated]), float64(c[broker.QueuesDeleted]),
		float64(process.ReadRuntime().HeldBytes), float64(log.FreeBytes), float64(files.Used),
		float64(c[broker.ConnectionsOpened]) - float64(c[broker.ConnectionsClosed]), float64(log.WrittenBytes), float64(now.count), latencyMillis,
	}
}

func (s *Server) nodeTrend() trend {
	return s.trendFrom(s.readNode(), func(h *history) series { return h.node })
}

func (s *Server) memoryAlarm() bool { return s.broker.Memory().Alarm() }

var authMechanisms = []object{
	{"name": "PLAIN", "description": "A name and a password", "enabled": true},
	{"name": "AMQPLAIN", "description": "A name and a password, in a field table", "enabled": true},
	{"name": "EXTERNAL", "description": "The name in a verified client certificate", "enabled": true},
}

// describeNode adds to what the cluster knows of a node all that the node has said of itself.
func (s *Server) describeNode(r *request, status cluster.Status, n cluster.NodeStatus) object {
	node := describeMember(status, n)
	if n.Name == s.node {
		maps.Copy(node, describeProcess(s.self()))
		maps.Copy(node, s.describeResources(r))
	} else if e := s.entrance(r); n.Name == e.Node {
		maps.Copy(node, describeProcess(e))
	}
	return node
}

func describeProcess(e Entrance) object {
	return object{
		"os_pid": strconv.Itoa(e.PID), "uptime": time.Since(e.Started).Milliseconds(), "db_dir": e.DataDir,
		"enabled_plugins": plugins.BuiltIn, "contexts": e.describeContexts(),
	}
}

func (s *Server) describeResources(r *request) object {
	log, held := s.broker.Store(), process.ReadRuntime()
	node := object{
		"cluster_links": []string{}, "processors": runtime.NumCPU(),
		"rates_mode": "basic", "exchange_types": exchangeTypes, "auth_mechanisms": authMechanisms,
		"mem_limit": s.broker.Memory().Limit(), "mem_alarm": s.memoryAlarm(), "mem_calculation_strategy": memoryStrategy,
		"disk_free_limit": log.Stats().ReserveBytes,
		// Goroutines stand for Erlang's processes. They have no limit, but checks divide by one.
		"proc_used": held.Goroutines, "proc_total": math.MaxInt32, "run_queue": held.Runnable,
	}
	maps.Copy(node, versions)
	if d, err := process.ReadDescriptors(); err == nil {
		node["fd_total"], node["sockets_total"] = d.Limit, d.Limit
	}
	t := s.nodeTrend()
	t.describe(node, 0, churnNames, r.gauges)
	return t.describe(node, len(churnNames), gaugeNames, r.gauges)
}

func identifyByName(o object) (vhost, name string) { return "", o["name"].(string) }

func (s *Server) listNodes(r *request) error {
	var nodes []object
	status := s.clusterStatus()
	for _, n := range status.Nodes {
		nodes = append(nodes, s.describeNode(r, status, n))
	}
	return list(r, nodes, identifyByName)
}

func (s *Server) getNode(r *request) error {
	n, ok := s.member(r.names["name"])
	if !ok {
		return errNotFound
	}
	return r.reply(s.describeNode(r, s.clusterStatus(), n))
}

func (s *Server) metrics(r *request) error {
	if s.options.Metrics == nil {
		return errNotFound
	}
	s.options.Metrics.ServeHTTP(r.response, r.Request)
	return nil
}
