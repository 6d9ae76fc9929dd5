package ctl

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/pbnjay/memory"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type nodeCommands struct {
	Status                 status                 `cmd:"" help:"Show the broker's version, alarms, memory, disk, totals and listeners."`
	Alarms                 alarms                 `cmd:"" help:"List the alarms in effect."`
	Listeners              listeners              `cmd:"" help:"List the listeners."`
	MemoryBreakdown        memoryBreakdown        `cmd:"" name:"memory_breakdown" help:"Show what takes the broker's memory."`
	ServerVersion          serverVersion          `cmd:"" name:"server_version" aliases:"version" help:"Print the RabbitMQ version that the broker follows."`
	SetClusterName         setClusterName         `cmd:"" name:"set_cluster_name" help:"Set the name that clients and dashboards see."`
	SetLogLevel            setLogLevel            `cmd:"" name:"set_log_level" help:"Change the least that is logged, until a restart."`
	SetDiskFreeLimit       setDiskFreeLimit       `cmd:"" name:"set_disk_free_limit" help:"Change the free space below which publishers wait, until a restart."`
	ListFeatureFlags       listFeatureFlags       `cmd:"" name:"list_feature_flags" help:"List the RabbitMQ feature flags that the broker reports."`
	EnableFeatureFlag      enableFeatureFlag      `cmd:"" name:"enable_feature_flag" help:"Check that the broker has a feature flag. All that it has are enabled."`
	ListDeprecatedFeatures listDeprecatedFeatures `cmd:"" name:"list_deprecated_features" help:"List what Leveret permits and RabbitMQ is giving up."`
}

type serverVersion struct{}

func (*serverVersion) Run(s *session) error {
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return err
	}
	return s.printResult(overview.RabbitMQVersion, object{"value": overview.RabbitMQVersion})
}

type setClusterName struct {
	Name string `arg:""`
}

func (c *setClusterName) Run(s *session) error {
	s.inform("Setting cluster name to %s ...", c.Name)
	return s.api.Put(s.ctx, "/cluster-name", object{"name": c.Name})
}

// onNode sends a request about the node that was asked. A follower refuses it.
func (s *session) onNode(method, path string, body, result any) error {
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return err
	}
	return s.api.Do(s.ctx, method, management.Path("nodes", overview.Node)+path, body, result)
}

type memoryBreakdown struct{}

func (*memoryBreakdown) Run(s *session) error {
	s.inform("Reporting memory breakdown ...")
	var answer struct{ Memory object }
	if err := s.onNode(http.MethodGet, "/memory", nil, &answer); err != nil {
		return err
	}
	if s.wantsJSON() {
		s.printJSON(answer.Memory)
		return nil
	}
	for _, part := range slices.Sorted(maps.Keys(answer.Memory)) {
		if bytes, _ := strconv.ParseUint(cellText(answer.Memory[part]), 10, 64); bytes > 0 { // the totals are no number
			s.printLine(part + ": " + humanize.Bytes(bytes))
		}
	}
	return nil
}

type setLogLevel struct {
	Level string `arg:"" help:"debug, info, warning, error, critical or none."`
}

func (c *setLogLevel) Run(s *session) error {
	s.inform(`Setting log level to "%s" ...`, c.Level)
	return s.onNode(http.MethodPatch, "", object{"log_level": c.Level}, nil)
}

type setDiskFreeLimit struct {
	Limit    string   `arg:"" help:"A size such as 2GB, or mem_relative."`
	Fraction *float64 `arg:"" optional:"" help:"After mem_relative: the size as a multiple of this machine's memory."`
}

func (c *setDiskFreeLimit) Run(s *session) error {
	bytes, err := c.bytes(s)
	if err != nil {
		return err
	}
	s.inform("Setting disk free limit to %d bytes ...", bytes)
	return s.onNode(http.MethodPatch, "", object{"disk_free_limit": bytes}, nil)
}

func (c *setDiskFreeLimit) bytes(s *session) (uint64, error) {
	if relative := c.Limit == "mem_relative"; relative != (c.Fraction != nil) {
		return 0, failf(exitUsage, "give a size, or mem_relative and a fraction")
	}
	if c.Fraction != nil {
		bytes := *c.Fraction * float64(memory.TotalMemory())
		if s.URL != "" || !(bytes >= 0 && bytes < math.MaxInt64) {
			return 0, failf(exitUsage, "mem_relative needs a fraction that is not negative, and a broker on this machine")
		}
		return uint64(bytes), nil
	}
	size := c.Limit
	if strings.TrimRight(size, "kKmMgG") != size { // to rabbitmqctl, 1G is 1GiB
		size += "iB"
	}
	bytes, err := humanize.ParseBytes(size)
	if err != nil || bytes > math.MaxInt64 || strings.Contains(size, ",") { // "1,5GB" would be read as 15
		return 0, failf(exitUsage, "expected a size such as 2GB but got %q", c.Limit)
	}
	return bytes, nil
}

type listFeatureFlags struct{ columnChoice }

func (c *listFeatureFlags) Run(s *session) error {
	s.inform("Listing feature flags ...")
	return s.list(table{defaults: "name state", others: "stability provided_by desc doc_url"}, "/feature-flags", c.Columns)
}

type enableFeatureFlag struct {
	Name string `arg:"" help:"Its name, or all."`
}

func (c *enableFeatureFlag) Run(s *session) error {
	if c.Name == "all" {
		s.inform("Enabling all feature flags ...")
		return s.api.Get(s.ctx, "/feature-flags", nil)
	}
	s.inform(`Enabling feature flag "%s" ...`, c.Name)
	return s.api.Put(s.ctx, management.Path("feature-flags", c.Name, "enable"), object{})
}

type listDeprecatedFeatures struct {
	columnChoice
	Used bool `help:"Only those in use."`
}

func (c *listDeprecatedFeatures) Run(s *session) error {
	s.inform("Listing deprecated features ...")
	path := "/deprecated-features"
	if c.Used {
		path += "/used"
	}
	return s.list(table{defaults: "name deprecation_phase", others: "state provided_by desc doc_url"}, path, c.Columns)
}
