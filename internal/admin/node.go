package admin

import (
	"os"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/internal/broker"
)

// A reading of the node holds these, one list after the other.
var (
	churnNames = []string{
		"connection_created", "connection_closed", "channel_created", "channel_closed", "queue_declared", "queue_created", "queue_deleted",
	}
	gaugeNames = []string{"mem_used", "disk_free", "io_sync_count", "io_sync_avg_time"}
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

// memoryUsed leaves out the log's mapped pages, which the kernel takes back whenever it needs them.
func memoryUsed() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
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
	c := s.broker.Totals()
	return reading{
		float64(c[broker.ConnectionsOpened]), float64(c[broker.ConnectionsClosed]), float64(c[broker.ChannelsOpened]), float64(c[broker.ChannelsClosed]),
		float64(c[broker.QueuesDeclared]), float64(c[broker.QueuesCreated]), float64(c[broker.QueuesDeleted]),
		float64(memoryUsed()), float64(s.broker.Store().Stats().FreeBytes), float64(now.count), latencyMillis,
	}
}

func (s *Server) nodeTrend() trend {
	return s.trendFrom(s.readNode(), func(h *history) series { return h.node })
}

func (s *Server) memoryAlarm() bool { return !s.broker.Memory().Fits(broker.MaxFrameBytes) }

// descriptors returns how many files and sockets are open, and how many may be.
func descriptors() (used, limit int, err error) {
	var rlimit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &rlimit); err != nil {
		return 0, 0, err
	}
	// Since Linux 6.2 the directory's size is the count, which saves listing every connection.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return int(info.Size()), int(rlimit.Cur), nil
	}
	open, err := os.ReadDir("/proc/self/fd")
	return len(open), int(rlimit.Cur), err
}

func (s *Server) describeNode(r *request) object {
	log := s.broker.Store()
	node := object{
		"name": s.node, "type": "disc", "running": true, "being_drained": false, "partitions": []string{},
		"os_pid": strconv.Itoa(os.Getpid()), "processors": runtime.NumCPU(), "uptime": time.Since(s.started).Milliseconds(),
		"db_dir": s.options.DataDir, "rates_mode": "basic", "exchange_types": exchangeTypes,
		"mem_limit": s.broker.Memory().Limit(), "mem_alarm": s.memoryAlarm(),
		"disk_free_limit": log.Stats().ReserveBytes, "disk_free_alarm": log.DiskLow(),
	}
	if used, limit, err := descriptors(); err == nil {
		node["fd_used"], node["fd_total"] = used, limit
	}
	t := s.nodeTrend()
	t.describe(node, 0, churnNames, r.gauges)
	return t.describe(node, len(churnNames), gaugeNames, r.gauges)
}

func identifyByName(o object) (vhost, name string) { return "", o["name"].(string) }

func (s *Server) listNodes(r *request) error {
	return list(r, []object{s.describeNode(r)}, identifyByName)
}

func (s *Server) getNode(r *request) error {
	if !r.wants("name", s.node) {
		return errNotFound
	}
	return r.reply(s.describeNode(r))
}

func (s *Server) metrics(r *request) error {
	if s.options.Metrics == nil {
		return errNotFound
	}
	s.options.Metrics.ServeHTTP(r.response, r.Request)
	return nil
}
