package ctl

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type checkCommands struct {
	Ping                  ping                  `cmd:"" help:"Check that the broker answers."`
	CheckRunning          checkRunning          `cmd:"" name:"check_running" aliases:"is_running,check_virtual_hosts" help:"Check that the broker has started, and can write."`
	CheckLocalAlarms      checkLocalAlarms      `cmd:"" name:"check_local_alarms" aliases:"node_health_check" help:"Check that disk, memory and descriptors are not short on this node."`
	CheckAlarms           checkAlarms           `cmd:"" name:"check_alarms" help:"The same, on every node of a cluster."`
	CheckPortConnectivity checkPortConnectivity `cmd:"" name:"check_port_connectivity" help:"Check that each listener accepts a connection."`
	CheckPortListener     checkPortListener     `cmd:"" name:"check_port_listener" help:"Check that a port is served."`
	CheckProtocolListener checkProtocolListener `cmd:"" name:"check_protocol_listener" help:"Check that a protocol is served."`
	CheckCertificate      checkCertificate      `cmd:"" name:"check_certificate_expiration" help:"Check that the TLS certificate does not run out soon."`
	CheckDeprecated       checkDeprecated       `cmd:"" name:"check_if_any_deprecated_features_are_used" help:"Check that nothing is in use that RabbitMQ is giving up."`
	AwaitStartup          awaitStartup          `cmd:"" name:"await_startup" help:"Wait until the broker has started, by default for 300 seconds."`
	Wait                  wait                  `cmd:"" help:"The same, by default for 10 seconds, and only while a process lives."`
	AwaitOnlineNodes      awaitOnlineNodes      `cmd:"" name:"await_online_nodes" help:"As await_startup, and until so many nodes are running."`
	CheckQuorum           checkQuorum           `cmd:"" name:"check_if_node_is_quorum_critical" help:"Check that the cluster keeps a majority if this node stops."`
	AwaitQuorum           awaitQuorum           `cmd:"" name:"await_online_quorum_plus_one" help:"Wait until it would, by default for 120 seconds."`

	// RabbitMQ's checks on the parts of a node, which here all live in one log.
	CheckMetadata checkRunning `cmd:"" hidden:"" name:"check_if_metadata_store_is_initialized" aliases:"check_if_metadata_store_is_initialized_with_data"`
	CheckLeaders  checkRunning `cmd:"" hidden:"" name:"check_for_quorum_queues_without_an_elected_leader"`
}

type ping struct{}

func (*ping) Run(s *session) error {
	s.inform("Will ping %s ...", s.api.Place)
	err := s.api.Get(s.ctx, "/whoami", &object{})
	if isUnavailable(err) { // with no majority a node still answers at its control socket
		_, err = s.cluster()
	}
	if err != nil {
		return err
	}
	return s.printMessage("Ping succeeded")
}

// askHealth runs one of the API's health checks.
func (s *session) askHealth(check ...string) error {
	err := s.api.Get(s.ctx, "/health/checks"+management.Path(check...), nil)
	if isUnavailable(err) {
		return &failure{exitUnavailable, err}
	}
	return err
}

func isUnavailable(err error) bool { return management.HasStatus(err, http.StatusServiceUnavailable) }

// checkHealth runs a health check, and says that it has passed.
func (s *session) checkHealth(passed string, check ...string) error {
	if err := s.askHealth(check...); err != nil {
		return err
	}
	return s.printPassed(passed)
}

// printPassed says nothing under -s, where a check's exit status is its whole answer.
func (s *session) printPassed(text string) error {
	if s.Silent {
		return nil
	}
	return s.printMessage("%s", text)
}

const inService = "is-in-service"

type checkRunning struct{}

func (*checkRunning) Run(s *session) error {
	s.inform("Checking if the broker at %s is running ...", s.api.Place)
	return s.checkHealth("The broker is fully booted and running", inService)
}

const quorumCritical = "node-is-quorum-critical"

type checkQuorum struct{}

func (*checkQuorum) Run(s *session) error {
	s.inform("Checking if the node at %s is critical for the quorum ...", s.api.Place)
	return s.checkHealth("The node is not critical for the quorum", quorumCritical)
}

type checkLocalAlarms struct{}

func (*checkLocalAlarms) Run(s *session) error {
	s.inform("Asking the broker at %s to report any local resource alarms ...", s.api.Place)
	return s.checkHealth("The broker reported no local alarms", "local-alarms")
}

type checkAlarms struct{}

func (*checkAlarms) Run(s *session) error {
	s.inform("Asking the broker at %s to report any resource alarms ...", s.api.Place)
	return s.checkHealth("The broker reported no alarms", "alarms")
}

type checkPortListener struct {
	Port uint16 `arg:""`
}

func (c *checkPortListener) Run(s *session) error {
	port := strconv.Itoa(int(c.Port))
	s.inform("Asking if there is an active listener on port %s ...", port)
	return s.checkHealth("A listener for port "+port+" is running", "port-listener", port)
}

type checkProtocolListener struct {
	Protocol string `arg:"" help:"amqp, amqps, mqtt, mqtts, web-mqtt, stomp, stomps, web-stomp, http, https or prometheus."`
}

func (c *checkProtocolListener) Run(s *session) error {
	s.inform("Asking if there is an active listener for protocol %s ...", c.Protocol)
	return s.checkHealth("A listener for protocol "+c.Protocol+" is running", "protocol-listener", c.Protocol)
}

type checkCertificate struct {
	Within uint16 `default:"4" help:"How many units ahead to look."`
	Unit   string `default:"weeks" enum:"days,weeks,months,years" help:"One of ${enum}."`
}

func (c *checkCertificate) Run(s *session) error {
	s.inform("Checking certificate expiration ...")
	within := strconv.Itoa(int(c.Within))
	return s.checkHealth("No certificates are expiring within "+within+" "+c.Unit, "certificate-expiration", within, c.Unit)
}

type checkDeprecated struct{}

func (*checkDeprecated) Run(s *session) error {
	s.inform("Checking if any deprecated features are used ...")
	var names []string
	err := s.api.Each(s.ctx, "/deprecated-features/used", func(feature object) { names = append(names, cellText(feature["name"])) })
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return failf(exitUnavailable, "Deprecated features are in use: %s", strings.Join(names, ", "))
	}
	return s.printPassed("The broker reported no deprecated features in use")
}

type checkPortConnectivity struct {
	Address string `help:"The address to connect to (default: the host in --url, or else each listener's own)."`
}

func (c *checkPortConnectivity) Run(s *session) error {
	s.inform("Testing TCP connections to all active listeners ...")
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return err
	}
	if len(overview.Listeners) == 0 {
		return errNotMonitor
	}
	var ports []string
	dialer := net.Dialer{Timeout: s.timeout()}
	for _, l := range overview.Listeners {
		// Go takes the unspecified address to mean this machine.
		port := strconv.Itoa(l.Port)
		socket, err := dialer.DialContext(s.ctx, "tcp", net.JoinHostPort(cmp.Or(c.Address, s.api.Host, l.Address), port))
		if err != nil {
			return failf(exitUnavailable, "the %s listener takes no connection: %v", l.Protocol, err)
		}
		_ = socket.Close()
		ports = append(ports, port)
	}
	slices.Sort(ports)
	return s.printPassed("Successfully connected to ports " + strings.Join(slices.Compact(ports), ", "))
}
