package ctl_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

func TestProbesPassWhileTheBrokerRunsAndFailAfter(t *testing.T) {
	b, ctl := start(t)
	_, port, _ := net.SplitHostPort(b.AMQPAddr)
	host, err := os.Hostname()
	must(t, err)
	if !strings.Contains(host, ".") {
		host += ".nodes.example"
	}
	probes := []string{
		"-q ping", "-t 50 -q check_running", "check_port_connectivity --timeout=50", "-q check_local_alarms", "check_alarms -s", "status",
		"-n rabbit@localhost node_health_check", "--longnames -n rabbit@" + host + " check_virtual_hosts", "check_port_listener " + port,
		"check_protocol_listener amqp", "check_certificate_expiration --within 3 --unit months", "check_if_node_is_quorum_critical",
		"check_if_any_deprecated_features_are_used", "cluster_status", "alarms", "listeners", "memory_breakdown", "enable_feature_flag all",
		"plugins is_enabled --online rabbitmq_management",
	}
	for _, probe := range probes {
		ctl.Run(strings.Fields(probe)...)
	}
	ctl.Prints("", "-s", "check_running")
	contains(t, ctl.Run("check_port_connectivity"), port)
	ctl.Fails(69, "No active listener", "check_port_listener", "1")
	ctl.Fails(69, "No active listener", "check_protocol_listener", "mqtt")
	ctl.Fails(69, "takes no connection", "check_port_connectivity", "--address", "127.0.0.2") // it listens on 127.0.0.1
	ctl.Fails(64, "--url", "-l", "-n", "rabbit@elsewhere.example", "ping")
	_, err = b.Channel().QueueDeclare("transient", false, false, false, false, nil)
	must(t, err)
	ctl.Fails(69, "transient_nonexcl_queues", "check_if_any_deprecated_features_are_used")
	ctl.Prints("transient_nonexcl_queues\n", "-s", "list_deprecated_features", "--used", "name")

	b.Kill()
	for _, probe := range probes {
		ctl.Fails(69, "no answer", strings.Fields(probe)...)
	}
}

func TestAwaitStartupWaitsForABrokerThatIsNotThereYet(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctl := ctltest.New(t, "LEVERET_DATA_DIR="+dir)
	ctl.Fails(75, "has not started within 200ms", "await_startup", "--timeout", "0.2")
	waiting := ctl.Command(t.Context(), "await_startup")
	must(t, waiting.Start())
	b := brokertest.StartIn(t, dir)
	must(t, waiting.Wait())

	pid := strconv.Itoa(b.Pid)
	pidFile := filepath.Join(t.TempDir(), "pid")
	must(t, os.WriteFile(pidFile, []byte(pid+"\n"), 0o600))
	ctl.Run("wait", "--pid", pid, "-t", "60")
	ctl.Run("await_online_nodes", "1")
	ctl.Fails(70, "single broker", "await_online_nodes", "3")
	ctl.Fails(77, "refused", "await_startup", "--url", "http://guest:wrong@"+b.HTTPAddr)
	b.Kill()
	ctl.Fails(70, "process "+pid+" is not running", "wait", pidFile)
}

func TestDiskFreeLimitRaisesAndClearsTheAlarm(t *testing.T) {
	_, ctl := start(t)
	var status struct {
		Limit int64 `json:"disk_free_limit"`
	}
	for size, want := range map[string]int64{"1000": 1000, "2MB": 2e6, "2M": 2 << 20, "3kiB": 3 << 10} {
		ctl.Run("set_disk_free_limit", size)
		if ctl.JSON(&status, "status"); status.Limit != want {
			t.Errorf("%s set a limit of %d, want %d", size, status.Limit, want)
		}
	}
	ctl.Run("set_disk_free_limit", "mem_relative", "1000000")
	ctl.Fails(69, "alarm is in effect: disk", "check_local_alarms")
	contains(t, ctl.Run("alarms"), "Low disk alarm")
	ctl.Run("check_running")
	ctl.Run("set_disk_free_limit", "1MB")
	ctl.Run("check_local_alarms")
	for _, bad := range []string{"much", "1,5GB", "-1", "mem_relative", "mem_relative NaN", "1GB 2"} {
		ctl.Fails(64, "", append([]string{"set_disk_free_limit"}, strings.Fields(bad)...)...)
	}
}

func TestSetLogLevel(t *testing.T) {
	b, ctl := start(t)
	ctl.Run("set_log_level", "warning")
	ctl.Run("add_vhost", "unlogged")
	ctl.Run("set_log_level", "info")
	ctl.Run("add_vhost", "noted")
	ctl.Fails(65, "level loud is not supported", "set_log_level", "loud")
	b.Stop()
	if logs := b.Logs(); strings.Contains(logs, "unlogged") || !strings.Contains(logs, "noted") {
		t.Errorf("only the second vhost should be logged:\n%s", logs)
	}
}

func TestHashPasswordNeedsNoBrokerAndItsHashLogsIn(t *testing.T) {
	b, ctl := start(t)
	hasher := ctltest.New(t)
	hasher.Stdin = "sésame\r\n"
	ctl.Run("add_user", "--pre-hashed-password", "u", strings.TrimSpace(hasher.Run("-q", "hash_password")))
	ctl.Run("set_permissions", "u", "", "", "")
	if !connects(b, "u", "sésame", "/") || connects(b, "u", "other", "/") {
		t.Error("the hash does not stand for the password")
	}
	hasher.Fails(65, "must not be empty", "hash_password", "")
}

func TestClusterStatusAndFeatureFlags(t *testing.T) {
	_, ctl := start(t)
	ctl.Run("set_cluster_name", "shop")
	var cluster struct {
		Name      string   `json:"cluster_name"`
		Running   []string `json:"running_nodes"`
		Listeners map[string][]struct{ Protocol string }
	}
	if ctl.JSON(&cluster, "cluster_status"); cluster.Name != "shop" || len(cluster.Running) != 1 || len(cluster.Listeners[cluster.Running[0]]) != 2 {
		t.Fatalf("the cluster is %+v", cluster)
	}
	contains(t, ctl.Run("cluster_status"), "Running Nodes\n\n"+cluster.Running[0]+"\n", "Flag: stream_queue, state: enabled")
	ctl.Run("enable_feature_flag", "stream_queue")
	ctl.Fails(65, "unsupported feature flag 'khepri_db'", "enable_feature_flag", "khepri_db")
}

func TestVHostTagsAndProtection(t *testing.T) {
	_, ctl := start(t)
	ctl.Run("add_vhost", "v", "--description", "kept")
	ctl.Run("set_vhost_tags", "v", "a", "b")
	ctl.Run("enable_vhost_deletion_protection", "v")
	contains(t, ctl.Run("list_vhosts", "name", "description", "tags"), "v\tkept\t[a, b]\n")
	ctl.Fails(65, "protected", "delete_vhost", "v")
	ctl.Run("disable_vhost_deletion_protection", "v")
	ctl.Run("delete_vhost", "v")
}

func TestLinkNamedRabbitMQPluginsKnowsWhatIsBuiltIn(t *testing.T) {
	t.Parallel()
	link := filepath.Join(t.TempDir(), "rabbitmq-plugins")
	must(t, os.Symlink(brokertest.Build(t, "cmd/leveretctl"), link))
	must(t, brokertest.Command(t.Context(), link, "enable", "--offline", "rabbitmq_management", "rabbitmq_shovel").Run())
	ctl := ctltest.New(t)
	ctl.Prints("rabbitmq_shovel\nrabbitmq_shovel_management\n", "plugins", "list", "-e", "-m", "shovel")
	ctl.Fails(69, "not built in: rabbitmq_top", "plugins", "enable", "rabbitmq_mqtt", "rabbitmq_top")
}

func TestListingsExplainABacklog(t *testing.T) {
	b, ctl := start(t)
	ch := b.Channel()
	fill(t, ch, "q", nil, "a", "b", "c")
	must(t, ch.Qos(2, 0, false))
	_, err := ch.Consume("q", "stuck", false, false, false, false, nil)
	must(t, err)
	ctl.Prints("guest\t3\n", "-s", "list_publishers", "q", "user", "published")
	ctl.Await("stuck\t2\t0\n", "-s", "list_consumers", "consumer_tag", "messages_unacknowledged", "acks")
	var queues []struct {
		Age float64 `json:"head_message_age"`
	}
	if ctl.JSON(&queues, "list_queues", "head_message_age"); len(queues) != 1 || queues[0].Age <= 0 {
		t.Errorf("the ages are %+v", queues)
	}
	ctl.Fails(65, "no queue 'absent'", "list_publishers", "absent")
}
