package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type nodeCommands struct {
	Status           status           `cmd:"" help:"Show the broker's version, alarms, memory, disk, totals and listeners."`
	Ping             ping             `cmd:"" help:"Check that the broker answers."`
	SetClusterName   setClusterName   `cmd:"" name:"set_cluster_name" help:"Set the name that clients and dashboards see."`
	ListFeatureFlags listFeatureFlags `cmd:"" name:"list_feature_flags" help:"List the RabbitMQ feature flags that the broker reports."`
}

type ping struct{}

func (*ping) Run(s *session) error {
	s.inform("Will ping %s ...", s.api.Place)
	if err := s.api.Get(s.ctx, "/whoami", &object{}); err != nil {
		return err
	}
	return s.printMessage("Ping succeeded")
}

type setClusterName struct {
	Name string `arg:""`
}

func (c *setClusterName) Run(s *session) error {
	s.inform("Setting cluster name to %s ...", c.Name)
	return s.api.Put(s.ctx, "/cluster-name", object{"name": c.Name})
}

type listFeatureFlags struct{ columnChoice }

func (c *listFeatureFlags) Run(s *session) error {
	s.inform("Listing feature flags ...")
	return s.list(table{defaults: "name state", others: "stability provided_by desc doc_url"}, "/feature-flags", c.Columns)
}

type status struct{}

// nodeStatus has the keys of rabbitmqctl's JSON that mean something here.
type nodeStatus struct {
	PID             int64             `json:"pid"`
	Uptime          int64             `json:"uptime"`
	ProductName     string            `json:"product_name"`
	ProductVersion  string            `json:"product_version"`
	RabbitMQVersion string            `json:"rabbitmq_version"`
	Node            string            `json:"node"`
	DataDirectory   string            `json:"data_directory"`
	Alarms          []object          `json:"alarms"`
	Memory          map[string]object `json:"memory"`
	MemoryLimit     uint64            `json:"vm_memory_high_watermark_limit"`
	DiskFree        uint64            `json:"disk_free"`
	DiskFreeLimit   uint64            `json:"disk_free_limit"`
	Totals          map[string]int64  `json:"totals"`
	Listeners       []object          `json:"listeners"`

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
}

func (*status) Run(s *session) error {
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return err
	}
	var nodes []nodeInfo
	var vhosts []struct{}
	if err := cmp.Or(s.api.Get(s.ctx, "/nodes", &nodes), s.api.Get(s.ctx, "/vhosts?columns=name", &vhosts)); err != nil {
		return err
	}
	at := slices.IndexFunc(nodes, func(n nodeInfo) bool { return n.Name == overview.Node })
	if at < 0 {
		return failf(exitRefused, "the status needs a user with the monitoring tag")
	}
	s.inform("Status of node %s ...", overview.Node)
	if state := statusOf(overview, nodes[at], len(vhosts)); s.wantsJSON() {
		s.printJSON(state)
	} else {
		state.print(s)
	}
	return nil
}

func statusOf(overview management.Overview, node nodeInfo, vhosts int) *nodeStatus {
	state := &nodeStatus{
		Uptime:          node.UptimeMillis / 1000,
		ProductName:     overview.ProductName,
		ProductVersion:  cmp.Or(overview.LeveretVersion, overview.ProductVersion),
		RabbitMQVersion: overview.RabbitMQVersion,
		Node:            node.Name,
		DataDirectory:   node.DataDirectory,
		Alarms:          []object{},
		Memory:          map[string]object{"total": {"rss": node.MemoryUsed}},
		MemoryLimit:     node.MemoryLimit,
		DiskFree:        node.DiskFree,
		DiskFreeLimit:   node.DiskFreeLimit,
		Totals: map[string]int64{
			"connection_count":   overview.Totals["connections"],
			"queue_count":        overview.Totals["queues"],
			"virtual_host_count": int64(vhosts),
		},
		Listeners:  []object{},
		memoryUsed: node.MemoryUsed,
	}
	state.PID, _ = strconv.ParseInt(string(node.PID), 10, 64) // 0 if the broker does not say
	raise := func(resource string) {
		state.Alarms = append(state.Alarms, object{"type": "resource_limit", "resource": resource, "node": node.Name})
	}
	if node.MemoryAlarm {
		raise("memory")
	}
	if node.DiskAlarm {
		raise("disk")
	}
	for _, l := range overview.Listeners {
		state.Listeners = append(state.Listeners, object{"node": l.Node, "interface": l.Address, "port": l.Port, "protocol": l.Protocol})
	}
	return state
}

func (n *nodeStatus) print(s *session) {
	line := func(format string, args ...any) { s.printLine(fmt.Sprintf(format, args...)) }
	section := func(title string) { fmt.Fprintf(s.stdout, "\n%s\n\n", title) }

	fmt.Fprint(s.stdout, "Runtime\n\n")
	line("OS PID: %d", n.PID)
	line("Uptime (seconds): %d", n.Uptime)
	line("Product name: %s", n.ProductName)
	line("Product version: %s", n.ProductVersion)
	line("RabbitMQ version: %s", n.RabbitMQVersion)
	line("Node name: %s", n.Node)
	section("Data directory")
	line("Node data directory: %s", n.DataDirectory)
	section("Alarms")
	if len(n.Alarms) == 0 {
		line("(none)")
	}
	for _, alarm := range n.Alarms {
		line("Low %s alarm on node %s", alarm["resource"], n.Node)
	}
	section("Memory")
	line("Total memory used: %s", humanize.Bytes(n.memoryUsed))
	line("Memory high watermark: %s", humanize.Bytes(n.MemoryLimit))
	section("Free Disk Space")
	line("Low free disk space watermark: %s", humanize.Bytes(n.DiskFreeLimit))
	line("Free disk space: %s", humanize.Bytes(n.DiskFree))
	section("Totals")
	line("Connection count: %d", n.Totals["connection_count"])
	line("Queue count: %d", n.Totals["queue_count"])
	line("Virtual host count: %d", n.Totals["virtual_host_count"])
	section("Listeners")
	for _, l := range n.Listeners {
		line("Interface: %s, port: %d, protocol: %s", l["interface"], l["port"], l["protocol"])
	}
}
