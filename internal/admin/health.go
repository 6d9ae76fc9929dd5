package admin

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/process"
)

// health answers a check, with the reason if it has failed.
func (r *request) health(healthy bool, reason string, facts object) error {
	if healthy {
		facts["status"] = "ok"
		return r.send(http.StatusOK, facts)
	}
	facts["status"], facts["reason"] = "failed", reason
	return r.send(http.StatusServiceUnavailable, facts)
}

// checkService stands for all of RabbitMQ's checks on parts of a node: here they all live in one log.
func (s *Server) checkService(r *request) error {
	if err := s.broker.Store().Health(); err != nil {
		return r.health(false, err.Error(), object{})
	}
	return r.health(true, "", object{})
}

func (s *Server) checkAlarms(r *request) error {
	return s.checkAlarmsOf(r, func(string) bool { return true })
}

func (s *Server) checkLocalAlarms(r *request) error {
	asked := s.entrance(r).Node
	return s.checkAlarmsOf(r, func(node string) bool { return node == asked })
}

func (s *Server) checkAlarmsOf(r *request, concerns func(node string) bool) error {
	var alarms []object
	var resources []string
	raise := func(node, resource string, short bool) {
		if short && concerns(node) {
			alarms = append(alarms, object{"node": node, "resource": resource})
			resources = append(resources, resource)
		}
	}
	for _, n := range s.clusterStatus().Nodes {
		raise(n.Name, "disk", n.Running && n.DiskLow)
	}
	files, err := process.ReadDescriptors()
	raise(s.node, "memory", s.memoryAlarm())
	raise(s.node, "file descriptors", err == nil && files.Exhausted())
	if alarms == nil {
		return s.checkService(r)
	}
	return r.health(false, "a resource alarm is in effect: "+strings.Join(slices.Compact(resources), ", "), object{"alarms": alarms})
}

func (*Server) checkDescriptors(r *request) error {
	files, err := process.ReadDescriptors()
	if err != nil {
		return r.health(false, err.Error(), object{})
	}
	return r.health(!files.Exhausted(), "no file descriptor is left for another connection", object{"limit": files.Limit})
}

func (s *Server) checkPort(r *request) error {
	wanted, err := strconv.Atoi(r.names["port"])
	if err != nil {
		return errors.New("the port must be a number")
	}
	var ports []int
	for _, l := range s.entrance(r).Listeners {
		_, port := hostAndPort(l.Address)
		ports = append(ports, port)
	}
	if slices.Contains(ports, wanted) {
		return r.health(true, "", object{"port": wanted})
	}
	return r.health(false, "No active listener", object{"missing": wanted, "ports": ports})
}

var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp/tls": "amqp/ssl", "prometheus": "http/prometheus",
	"stomps": "stomp/ssl", "stomp/tls": "stomp/ssl", "web-stomp": "http/web-stomp", "web-stomp/ssl": "https/web-stomp", "web-stomp/tls": "https/web-stomp",
	"amqp10": "amqp", "amqp1.0": "amqp", "mqtts": "mqtt/ssl", "mqtt/tls": "mqtt/ssl",
	// One WebSocket listener serves both protocols.
	"web-mqtt": "http/web-stomp", "http/web-mqtt": "http/web-stomp",
	"web-mqtt/ssl": "https/web-stomp", "web-mqtt/tls": "https/web-stomp", "https/web-mqtt": "https/web-stomp",
}

func (s *Server) checkProtocols(r *request) error {
	var protocols, missing []string
	for _, l := range s.entrance(r).Listeners {
		protocols = append(protocols, l.Protocol)
	}
	for wanted := range strings.SplitSeq(strings.ToLower(r.names["protocols"]), ",") {
		if !slices.Contains(protocols, wanted) && !slices.Contains(protocols, protocolAliases[wanted]) {
			missing = append(missing, wanted)
		}
	}
	facts := object{"protocols": protocols}
	if missing != nil {
		facts["missing"] = missing
	}
	return r.health(missing == nil, "No active listener", facts)
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func (s *Server) checkCertificate(r *request) error {
	count, err := strconv.ParseUint(r.names["within"], 10, 16)
	if err != nil || daysIn[r.names["unit"]] == 0 {
		return errors.New("give a number and one of days, weeks, months or years")
	}
	expiry := s.entrance(r).CertificateExpiry
	if expiry.IsZero() {
		return r.health(true, "", object{})
	}
	horizon := time.Now().AddDate(0, 0, int(count)*daysIn[r.names["unit"]])
	return r.health(expiry.After(horizon), "the certificate expires within that time", object{"expires_on": expiry})
}
