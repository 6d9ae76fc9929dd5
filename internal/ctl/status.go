package ctl

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/internal/process"
)

var errNotMonitor = failf(exitRefused, "this needs a user with the monitoring tag")

type status struct{}

// nodeStatus has the keys of rabbitmqctl's JSON that mean something here.
type nodeStatus struct {
	PID              int64            `json:"pid"`
	Uptime           int64            `json:"uptime"`
	ProductName      string           `json:"product_name"`
	ProductVersion   string           `json:"product_version"`
	RabbitMQVersion  string           `json:"rabbitmq_version"`
	Node             string           `json:"node"`
	DataDirectory    string           `json:"data_directory"`
	Alarms           []object         `json:"alarms"`
	Totals           map[string]int64 `json:"totals"`
	Listeners        []object         `json:"listeners"`
	Plugins          []string         `json:"active_plugins"`
	UnderMaintenance bool             `json:"is_under_maintenance"`
	Leader           string           `json:"leader"`
	*resources                        // nil of a follower

	clusterName string
	nodes       []nodeInfo
}

type resources struct {
	Memory        map[string]object `json:"memory"`
	MemoryLimit   uint64            `json:"vm_memory_high_watermark_limit"`
	DiskFree      uint64            `json:"disk_free"`
	DiskFreeLimit uint64            `json:"disk_free_limit"`
	Descriptors   map[string]int    `json:"file_descriptors"`

	memoryUsed uint64
}

type nodeInfo struct {
	Name          string
	PID           json.Number `json:"os_pid"`
	UptimeMillis  int64       `json:"uptime"`
	DataDirectory string      `json:"db_dir"`
	MemoryUsed    uint64      `json:"mem_used"`
	MemoryLimit   uint64      `json:"mem_limit"`
	MemoryAlarm   bool        `json:"mem_alarm"`
	DiskFree      uint64      `json:"disk_free"`
	DiskFreeLimit uint64      `json:"disk_free_limit"`
	DiskAlarm     bool        `json:"disk_free_alarm"`
	Files         int         `json:"fd_used"`
	FileLimit     int         `json:"fd_total"`
	Plugins       []string    `json:"enabled_plugins"`
	Processors    int
}

func (*status) Run(s *session) error {
	n, err := s.nodeStatus()
	if err != nil {
		return err
	}
	s.inform("Status of node %s ...", n.Node)
	if s.wantsJSON() {
		s.printJSON(n)
	} else {
		n.print(s)
	}
	return nil
}

type alarms struct{}

func (*alarms) Run(s *session) error {
	s.inform("Asking the broker to report any known resource alarms ...")
	n, err := s.nodeStatus()
	if err != nil {
		return err
	}
	if s.wantsJSON() {
		return s.printOK(object{"alarms": n.Alarms})
	}
	n.printAlarms(s)
	return nil
}

type listeners struct{}

func (*listeners) Run(s *session) error {
	s.inform("Asking the broker to report its protocol listeners ...")
	n, err := s.nodeStatus()
	if err != nil {
		return err
	}
	if s.wantsJSON() {
		return s.printOK(object{"listeners": n.Listeners})
	}
	n.printListeners(s)
	return nil
}

func (s *session) nodeStatus() (*nodeStatus, error) {
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return nil, err
	}
	var nodes []nodeInfo
	var vhosts []struct{}
	if err := cmp.Or(s.api.Get(s.ctx, "/nodes", &nodes), s.api.Get(s.ctx, "/vhosts?columns=name", &vhosts)); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(nodes, func(n nodeInfo) bool { return n.Name == overview.Node })
	if at < 0 {
		return nil, errNotMonitor
	}
	return statusOf(overview, nodes[at], nodes, len(vhosts)), nil
}

func statusOf(overview management.Overview, node nodeInfo, nodes []nodeInfo, vhosts int) *nodeStatus {
	state := &nodeStatus{
		Uptime:          node.UptimeMillis / 1000,
		ProductName:     overview.ProductName,
		ProductVersion:  cmp.Or(overview.LeveretVersion, overview.ProductVersion),
		RabbitMQVersion: overview.RabbitMQVersion,
		Node:            node.Name,
		DataDirectory:   node.DataDirectory,
		Alarms:          []object{},
		Leader:          cmp.Or(overview.Leader, node.Name),
		Totals: map[string]int64{
			"connection_count":   overview.Totals["connections"],
			"queue_count":        overview.Totals["queues"],
			"virtual_host_count": int64(vhosts),
		},
		Listeners:   []object{},
		Plugins:     node.Plugins,
		clusterName: overview.ClusterName,
		nodes:       nodes,
	}
	if state.Leader == node.Name {
		state.resources = &resources{
			Memory: map[string]object{"total": {"rss": node.MemoryUsed}}, MemoryLimit: node.MemoryLimit, memoryUsed: node.MemoryUsed,
			DiskFree: node.DiskFree, DiskFreeLimit: node.DiskFreeLimit,
			Descriptors: map[string]int{"total_used": node.Files, "total_limit": node.FileLimit},
		}
	}
	state.PID, _ = strconv.ParseInt(string(node.PID), 10, 64) // 0 if the broker does not say
	for _, n := range nodes {
		state.Alarms = append(state.Alarms, n.alarms()...)
	}
	for _, l := range overview.Listeners {
		state.Listeners = append(state.Listeners, object{"node": l.Node, "interface": l.Address, "port": l.Port, "protocol": l.Protocol})
	}
	return state
}

func (n *nodeStatus) print(s *session) {
	s.print("Runtime\n\n")
	s.printLinef("OS PID: %d", n.PID)
	s.printLinef("Uptime (seconds): %d", n.Uptime)
	s.printLinef("Product name: %s", n.ProductName)
	s.printLinef("Product version: %s", n.ProductVersion)
	s.printLinef("RabbitMQ version: %s", n.RabbitMQVersion)
	s.printLinef("Node name: %s", n.Node)
	if n.resources == nil {
		s.printLinef("Follows: %s, whose status has the broker's memory, descriptors and disk", n.Leader)
	}
	s.printHeading("Data directory")
	s.printLinef("Node data directory: %s", n.DataDirectory)
	s.printHeading("Alarms")
	n.printAlarms(s)
	if n.resources != nil {
		n.resources.print(s)
	}
	s.printHeading("Totals")
	s.printLinef("Connection count: %d", n.Totals["connection_count"])
	s.printLinef("Queue count: %d", n.Totals["queue_count"])
	s.printLinef("Virtual host count: %d", n.Totals["virtual_host_count"])
	s.printHeading("Listeners")
	n.printListeners(s)
}

func (n *nodeStatus) printAlarms(s *session) {
	if len(n.Alarms) == 0 {
		s.printLine("(none)")
	}
	for _, alarm := range n.Alarms {
		s.printLinef("Low %s alarm on node %s", alarm["resource"], alarm["node"])
	}
}

func (n *nodeStatus) printListeners(s *session) {
	for _, l := range n.Listeners {
		s.printLinef("Interface: %s, port: %d, protocol: %s", l["interface"], l["port"], l["protocol"])
	}
}

func (n *resources) print(s *session) {
	s.printHeading("Memory")
	s.printLinef("Total memory used: %s", humanize.Bytes(n.memoryUsed))
	s.printLinef("Memory high watermark: %s", humanize.Bytes(n.MemoryLimit))
	s.printHeading("File Descriptors")
	s.printLinef("Total: %d, limit: %d", n.Descriptors["total_used"], n.Descriptors["total_limit"])
	s.printHeading("Free Disk Space")
	s.printLinef("Low free disk space watermark: %s", humanize.Bytes(n.DiskFreeLimit))
	s.printLinef("Free disk space: %s", humanize.Bytes(n.DiskFree))
}

func (n nodeInfo) alarms() (alarms []object) {
	raise := func(resource string, short bool) {
		if short {
			alarms = append(alarms, object{"type": "resource_limit", "resource": resource, "node": n.Name})
		}
	}
	raise("memory", n.MemoryAlarm)
	raise("disk", n.DiskAlarm)
	raise("file descriptors", n.FileLimit > 0 && (process.Descriptors{Used: n.Files, Limit: n.FileLimit}).Exhausted())
	return alarms
}
