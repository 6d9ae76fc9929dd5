package leveret

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/amqp10"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/metrics"
	"github.com/leveretmq/leveret/internal/mqtt"
	"github.com/leveretmq/leveret/internal/stomp"
	"github.com/leveretmq/leveret/internal/websocket"
	"github.com/leveretmq/leveret/netpoll"
)

// Protocol is what a listener serves.
type Protocol string

// The protocols. Each is also the first word of its setting, and the name of its systemd socket.
const (
	AMQP    Protocol = "amqp"
	AMQPS   Protocol = "amqps"
	MQTT    Protocol = "mqtt"
	MQTTS   Protocol = "mqtts"
	STOMP   Protocol = "stomp"
	STOMPS  Protocol = "stomps"
	WS      Protocol = "ws"
	WSS     Protocol = "wss"
	HTTP    Protocol = "http"
	HTTPS   Protocol = "https"
	Metrics Protocol = "metrics"
	Cluster Protocol = "cluster"
)

// service says how a protocol is served. One for clients has either a front end or a handler.
type service struct {
	protocol   Protocol
	addresses  []string // its setting
	secure     bool
	rabbitName string

	frontEnd func(*Server) front.End    // runs on the event loops
	handler  func(*Server) http.Handler // runs on net/http

	// On a node of a cluster that cannot pass a client on, one of these answers it.
	refuse  func(conn io.ReadWriter, reason string)
	standby func(*Server) http.Handler
}

// services has a row for each protocol.
func (c *Config) services() []service {
	return []service{
		{protocol: AMQP, addresses: c.AMQPListen, rabbitName: "amqp", frontEnd: (*Server).amqp, refuse: refuseAMQP},
		{protocol: AMQPS, addresses: c.AMQPSListen, secure: true, rabbitName: "amqp/ssl", frontEnd: (*Server).amqp, refuse: refuseAMQP},
		{protocol: MQTT, addresses: c.MQTTListen, rabbitName: "mqtt", frontEnd: (*Server).mqtt, refuse: mqtt.Refuse},
		{protocol: MQTTS, addresses: c.MQTTSListen, secure: true, rabbitName: "mqtt/ssl", frontEnd: (*Server).mqtt, refuse: mqtt.Refuse},
		{protocol: STOMP, addresses: c.STOMPListen, rabbitName: "stomp", frontEnd: (*Server).stomp, refuse: stomp.Refuse},
		{protocol: STOMPS, addresses: c.STOMPSListen, secure: true, rabbitName: "stomp/ssl", frontEnd: (*Server).stomp, refuse: stomp.Refuse},
		{protocol: WS, addresses: c.WSListen, rabbitName: "http/web-stomp", frontEnd: (*Server).webSocket, refuse: websocket.Refuse},
		{protocol: WSS, addresses: c.WSSListen, secure: true, rabbitName: "https/web-stomp", frontEnd: (*Server).webSocket, refuse: websocket.Refuse},
		{protocol: HTTP, addresses: c.HTTPListen, rabbitName: "http", handler: (*Server).management, standby: (*Server).unavailable},
		{protocol: HTTPS, addresses: c.HTTPSListen, secure: true, rabbitName: "https", handler: (*Server).management, standby: (*Server).unavailable},
		{protocol: Metrics, addresses: c.MetricsListen, rabbitName: "http/prometheus", handler: (*Server).metrics, standby: (*Server).ownMetrics},
		{protocol: Cluster, addresses: c.ClusterListen, rabbitName: "clustering"},
	}
}

var refuseAMQP = amqp10.RefuseBeside(amqp091.Refuse)

func (s *Server) frontOptions() front.Options {
	c := &s.config
	return front.Options{
		Broker: s.broker, Logins: s.logins, Logger: c.Logger, HandshakeTimeout: c.HandshakeTimeout, NameCertificate: certificateUsers[c.TLSLoginFrom],
	}
}

func (s *Server) amqp() front.End {
	options := &amqp091.Options{Options: s.frontOptions(), Version: Version, Heartbeat: max(s.config.Heartbeat, 0), ChannelMax: s.config.ChannelMax}
	return amqp10.Beside(func(conn front.Conn) netpoll.Handler { return amqp091.New(conn, options) }, &amqp10.Options{
		Options: options.Options, Properties: amqp091.Identity(Version), Heartbeat: options.Heartbeat, MaxSessions: options.ChannelMax,
	})
}

func (s *Server) mqtt() front.End {
	if s.mqttServer == nil {
		s.mqttServer = mqtt.NewServer(s.frontOptions())
		s.mqttServer.RequireLogin = s.config.MQTTRequireLogin
		s.onClose(func() error {
			s.mqttServer.Stop()
			return nil
		})
	}
	return func(conn front.Conn) netpoll.Handler { return mqtt.New(conn, s.mqttServer) }
}

func (s *Server) stomp() front.End {
	options := &stomp.Options{Options: s.frontOptions(), Server: "RabbitMQ/" + amqp091.RabbitMQVersion, ChannelMax: s.config.ChannelMax}
	return func(conn front.Conn) netpoll.Handler { return stomp.New(conn, options) }
}

func (s *Server) webSocket() front.End {
	options := &websocket.Options{Options: s.frontOptions(), Proxies: s.proxies, Subprotocols: []websocket.Subprotocol{
		{Names: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, End: s.stomp(), Text: true},
		{Names: []string{"mqtt", "mqttv3.1"}, End: s.mqtt()},
		{Names: []string{"amqp"}, End: s.amqp()},
	}}
	return func(conn front.Conn) netpoll.Handler { return websocket.New(conn, options) }
}

func (s *Server) management() http.Handler { return s.api.Handler() }

func (s *Server) unavailable() http.Handler { return admin.Standby(s.node, false) }

func (s *Server) metrics() http.Handler { return admin.WithLiveness(s.scrapes) }

// ownMetrics serves a node that does not lead. Each scrape connects anew, because by then it may.
func (s *Server) ownMetrics() http.Handler {
	own := admin.WithLiveness(metrics.Handler(metrics.Options{Cluster: s.node, Commits: s.commits, Logger: s.config.Logger, Version: Version}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		own.ServeHTTP(w, r)
	})
}

// Protocols lists them all.
func Protocols() (protocols []Protocol) {
	for _, v := range new(Config).services() {
		protocols = append(protocols, v.protocol)
	}
	return protocols
}

func (v service) setting() string { return string(v.protocol) + "-listen" }

// serves reports whether any service of a kind has an address or a socket.
func (c *Config) serves(kind func(service) bool) bool {
	return slices.ContainsFunc(c.services(), func(v service) bool {
		return kind(v) && len(v.addresses)+len(c.Listeners[v.protocol]) > 0
	})
}

// settingsOf names the settings of the services of a kind.
func (c *Config) settingsOf(kind func(service) bool) string {
	var names []string
	for _, v := range c.services() {
		if kind(v) {
			names = append(names, v.setting())
		}
	}
	return strings.Join(names, " or ")
}

func isAMQP(v service) bool { return v.protocol == AMQP || v.protocol == AMQPS }

func isSecure(v service) bool { return v.secure }

func takesClientCertificates(v service) bool { return v.secure && v.frontEnd != nil }
