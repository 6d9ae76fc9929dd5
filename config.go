package leveret

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
)

// Config says how a broker runs. Its tags declare the settings of the leveret command, and a field
// that is left zero gets the default in its tag. So the zero Config is a broker for a test: AMQP
// on a free port of 127.0.0.1, no HTTP, no log, and a temporary directory that Close removes.
type Config struct {
	DataDir     string `default:"${data_dir=}" placeholder:"DIR" predictor:"directory" help:"Directory for messages and definitions."`
	Definitions string `placeholder:"PATH" predictor:"file" help:"A definitions file, or a directory of them, to import at every start. No guest is made then."`

	AMQPListen    []string `group:"Listeners" name:"amqp-listen" default:"${amqp_listen=}" placeholder:"HOST:PORT" help:"Addresses for AMQP."`
	AMQPSListen   []string `group:"Listeners" name:"amqps-listen" placeholder:"HOST:PORT" help:"Addresses for AMQP over TLS."`
	MQTTListen    []string `group:"Listeners" name:"mqtt-listen" placeholder:"HOST:PORT" help:"Addresses for MQTT."`
	MQTTSListen   []string `group:"Listeners" name:"mqtts-listen" placeholder:"HOST:PORT" help:"Addresses for MQTT over TLS."`
	STOMPListen   []string `group:"Listeners" name:"stomp-listen" placeholder:"HOST:PORT" help:"Addresses for STOMP."`
	STOMPSListen  []string `group:"Listeners" name:"stomps-listen" placeholder:"HOST:PORT" help:"Addresses for STOMP over TLS."`
	WSListen      []string `group:"Listeners" name:"ws-listen" placeholder:"HOST:PORT" help:"Addresses for MQTT, STOMP and AMQP over WebSocket, at /ws."`
	WSSListen     []string `group:"Listeners" name:"wss-listen" placeholder:"HOST:PORT" help:"Addresses for the same over TLS."`
	HTTPListen    []string `group:"Listeners" name:"http-listen" default:"${http_listen=}" placeholder:"HOST:PORT" help:"Addresses for the API and the console."`
	HTTPSListen   []string `group:"Listeners" name:"https-listen" placeholder:"HOST:PORT" help:"Addresses for the same over TLS."`
	MetricsListen []string `group:"Listeners" placeholder:"HOST:PORT" help:"Addresses for /metrics with no login."`

	Node              string   `group:"Cluster" placeholder:"NAME" help:"This node's name, if it is one of a cluster."`
	Cluster           []string `group:"Cluster" placeholder:"NAME=HOST:PORT" help:"Where the nodes reach each other, this one too."`
	ClusterSecretFile string   `group:"Cluster" placeholder:"FILE" predictor:"file" help:"A secret that all the nodes have, of 16 characters or more."`
	ClusterListen     []string `group:"Cluster" placeholder:"HOST:PORT" help:"Addresses for the other nodes, in place of this node's in cluster."`

	TLSCert          string `group:"TLS" placeholder:"FILE" predictor:"file" help:"The broker's certificate chain, in PEM."`
	TLSKey           string `group:"TLS" placeholder:"FILE" predictor:"file" help:"Its private key, in PEM."`
	TLSClientCA      string `group:"TLS" placeholder:"FILE" predictor:"file" help:"Authorities that sign messaging clients' certificates, in PEM."`
	TLSClientAuth    string `group:"TLS" default:"none" enum:"none,optional,required" help:"Whether messaging clients show a certificate: ${enum}."`
	TLSClientIssuers int    `group:"TLS" default:"0" help:"Most authorities above a client's certificate, with the root; 0 sets no limit."`
	TLSLoginFrom     string `group:"TLS" default:"distinguished-name" enum:"distinguished-name,common-name,dns,email,uri" help:"The part of a certificate that names an EXTERNAL user: ${enum}."`

	DefaultUser  string `group:"A new data directory" placeholder:"NAME" help:"The first administrator, in place of guest."`
	DefaultPass  string `group:"A new data directory" placeholder:"PASSWORD" help:"That user's password."`
	DefaultVHost string `group:"A new data directory" name:"default-vhost" placeholder:"NAME" help:"The first vhost, in place of /."`

	LoopbackUsers    []string `group:"Logins" default:"guest" placeholder:"NAME" help:"Users who can log in only from this machine, or none."`
	TrustedProxies   []string `group:"Logins" placeholder:"ADDRESS" help:"Addresses or networks whose X-Forwarded-For and PROXY headers are believed."`
	ProxyProtocol    bool     `group:"Logins" help:"Expect a PROXY header on their messaging connections."`
	MQTTRequireLogin bool     `group:"Logins" name:"mqtt-require-login" help:"Refuse an MQTT client with no login, which from this machine is otherwise guest."`

	OAuth OAuthConfig `group:"OAuth 2" embed:"" prefix:"oauth-"`
	LDAP  LDAPConfig  `group:"LDAP" embed:"" prefix:"ldap-"`

	MaxMessageSize   Size          `group:"Limits" default:"16MiB" help:"Largest message body, up to 128MiB."`
	MaxConnections   int           `group:"Limits" default:"0" help:"Most messaging connections; 0 leaves it to the descriptor limit."`
	ChannelMax       uint16        `group:"Limits" default:"2047" help:"Most channels on a connection."`
	AckTimeout       time.Duration `group:"Limits" default:"30m" help:"How long a delivery may stay unacknowledged."`
	HandshakeTimeout time.Duration `group:"Limits" default:"10s" help:"How long a client may take to connect."`
	Heartbeat        time.Duration `group:"Limits" default:"60s" help:"The heartbeat timeout proposed to clients; 0 proposes none."` // In Go, [Off] proposes none.
	DiskReserve      Size          `group:"Limits" default:"64MiB" help:"Free space below which publishers wait; 0 keeps none."`     // In Go, [Off] keeps none.
	MemoryLimit      Size          `group:"Limits" default:"0" help:"Memory that the broker may use; 0 follows the cgroup or the machine."`
	Loops            int           `group:"Limits" default:"0" help:"Event loops; 0 means one for each processor."` // In Go, 0 leaves half of them to the program.

	// Listeners are open sockets, served in place of the addresses of their protocol. The server closes them.
	Listeners map[Protocol][]net.Listener `kong:"-"`
	Logger    *slog.Logger                `kong:"-"`
	// LoggerLevel, if the logger follows one, lets leveretctl set_log_level change it.
	LoggerLevel *slog.LevelVar `kong:"-"`
}

// Off turns off the heartbeat or the disk reserve, for which zero means the default.
const Off = -1

// Size is a number of bytes.
type Size int64

// UnmarshalText reads a size such as 4096, 64MiB or 2GB.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 || strings.Contains(string(text), ",") { // "1,5GB" would be read as 15
		return fmt.Errorf("expected a size such as 64MiB but got %q", text)
	}
	*s = Size(n)
	return nil
}

const (
	minMemoryLimit = 16 << 20
	maxLoops       = 1024
	// clientMemoryShare is the part of the memory limit that clients can fill. The rest is for
	// the garbage collector's slack, the definitions and the page cache.
	clientMemoryShare = 4
)

// complete fills in the defaults, and refuses what cannot work.
func (c *Config) complete() error {
	if err := kong.ApplyDefaults(c); err != nil {
		return err
	}
	if !c.serves(isAMQP) {
		c.AMQPListen = []string{"127.0.0.1:0"}
	}
	c.Node = strings.TrimSpace(c.Node)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Loops = cmp.Or(c.Loops, max(1, runtime.GOMAXPROCS(0)/2))
	if c.MemoryLimit == 0 {
		limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
		if err != nil {
			return fmt.Errorf("finding the machine's memory: %w; set memory-limit", err)
		}
		c.MemoryLimit = Size(limit)
	}
	return c.validate()
}

func (c *Config) validate() (err error) {
	require := func(holds bool, format string, args ...any) {
		if !holds {
			err = errors.Join(err, fmt.Errorf(format, args...))
		}
	}
	require(c.MaxMessageSize > 0 && c.MaxMessageSize <= broker.MaxMessageBytes,
		"max-message-size must be from 1 byte to %s, not %d bytes", humanize.IBytes(broker.MaxMessageBytes), c.MaxMessageSize)
	require(c.MaxConnections >= 0, "max-connections must not be negative, as %d is", c.MaxConnections)
	require(c.AckTimeout >= time.Millisecond, "ack-timeout must be at least 1ms, not %v", c.AckTimeout)
	require(c.HandshakeTimeout >= time.Millisecond, "handshake-timeout must be at least 1ms, not %v", c.HandshakeTimeout)
	require(c.Heartbeat == Off || c.Heartbeat > 0 && c.Heartbeat%time.Second == 0 && c.Heartbeat <= math.MaxUint16*time.Second,
		"heartbeat must be whole seconds, up to %d, not %v", math.MaxUint16, c.Heartbeat)
	require(c.DiskReserve >= Off, "disk-reserve must not be negative, as %d is", c.DiskReserve)
	require(c.MemoryLimit >= minMemoryLimit, "memory-limit must be at least %s, not %d bytes", humanize.IBytes(minMemoryLimit), c.MemoryLimit)
	require(c.Loops > 0 && c.Loops <= maxLoops, "loops must be from 1 to %d, not %d", maxLoops, c.Loops)
	require(c.DefaultPass != "" || cmp.Or(c.DefaultUser, auth.GuestUser) == auth.GuestUser, "default-user needs default-pass")

	if c.serves(isSecure) {
		require(c.TLSCert != "" && c.TLSKey != "", "%s needs tls-cert and tls-key", c.settingsOf(isSecure))
	} else {
		require(c.TLSCert == "" && c.TLSKey == "", "tls-cert and tls-key have no effect without %s", c.settingsOf(isSecure))
	}
	if c.TLSClientAuth == "none" {
		require(c.TLSClientCA == "", "tls-client-ca has no effect while tls-client-auth is none")
		require(c.TLSClientIssuers == 0, "tls-client-issuers has no effect while tls-client-auth is none")
		require(c.TLSLoginFrom == "distinguished-name", "tls-login-from has no effect while tls-client-auth is none")
	} else {
		require(c.TLSClientCA != "" && c.serves(takesClientCertificates),
			"tls-client-auth needs tls-client-ca and %s", c.settingsOf(takesClientCertificates))
		require(c.TLSClientIssuers >= 0, "tls-client-issuers must not be negative, as %d is", c.TLSClientIssuers)
	}
	for protocol := range c.Listeners {
		require(slices.Contains(Protocols(), protocol), "a socket is named %q, which is none of %q", protocol, Protocols())
	}
	return err
}
