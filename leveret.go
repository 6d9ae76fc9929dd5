// Package leveret starts a whole broker inside the calling process: the same one that the leveret
// command runs, on real sockets and a real directory.
//
// A [Server]'s methods may be called from any goroutine. It changes nothing that belongs to the
// whole process, such as signal handlers or the runtime's settings, so several can run at once.
package leveret

import (
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/auth/oauth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/internal/metrics"
	"github.com/leveretmq/leveret/internal/mqtt"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/trust"
	"github.com/leveretmq/leveret/netpoll"
)

// Version is Leveret's release.
const Version = "0.2.0"

// Server is a running broker.
type Server struct {
	// Set by Start, and not changed afterwards.
	config       Config
	started      time.Time
	listeners    map[Protocol][]net.Listener
	certificates *certificates
	definitions  []definitions.File // until they are imported
	commits      *metrics.Commits
	broker       *broker.Broker
	proxies      trust.Proxies
	oauth        *oauth.Provider // nil without one
	backends     []auth.Backend
	logins       *auth.Authenticator
	loops        *netpoll.Server
	mqttServer   *mqtt.Server
	shovels      *shovel.Supervisor
	links        *federation.Supervisor
	api          *admin.Server
	scrapes      http.Handler

	// In a cluster. A node's Server has a membership and no broker, and that of its broker has a replica.
	node       *cluster.Node
	membership *membership
	replica    *store.Store
	relayed    map[Protocol][]net.Listener // of clients that are past TLS and any PROXY header

	accepting sync.WaitGroup

	mu      sync.RWMutex   // read-locked while a probe uses the broker
	closers []func() error // run last to first; nil once closed
}

// Start opens the data directory and the listeners. Clients can connect when it returns.
// A node of a cluster does not wait for the others, and refuses clients until there is a leader.
func Start(config Config) (*Server, error) {
	s := &Server{
		config: config, started: time.Now(), certificates: new(certificates), commits: metrics.NewCommits(),
		listeners: make(map[Protocol][]net.Listener), relayed: make(map[Protocol][]net.Listener),
	}
	maps.Copy(s.listeners, config.Listeners)
	steps := []func() error{s.config.complete, s.prepareBackends, s.Reload, s.readDefinitions}
	if config.isClustered() {
		steps = append(steps, s.prepareCluster, s.openDirectory, s.listen, s.joinCluster, s.serveGateways)
	} else {
		steps = append(append(steps, s.openDirectory, s.listen), s.brokerSteps()...)
	}
	if err := s.run(steps...); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) brokerSteps() []func() error {
	return []func() error{s.openBroker, s.prepareLogins, s.serveFrontEnds, s.startRelays, s.serveHTTP}
}

func (s *Server) run(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return errors.Join(err, s.Close())
		}
	}
	return nil
}

func (s *Server) startRelays() error {
	s.shovels = shovel.Start(s.broker, s.config.Logger)
	s.onStop(s.shovels.Close)
	s.links = federation.Start(s.broker, s.config.Logger)
	s.onStop(s.links.Close)
	return nil
}

// Config returns the settings in effect, with the defaults filled in.
func (s *Server) Config() Config { return s.config }

func (s *Server) onClose(release func() error) { s.closers = append(s.closers, release) }

func (s *Server) onStop(stop func()) {
	s.onClose(func() error {
		stop()
		return nil
	})
}

// Close closes the clients with code 320, syncs, and leaves nothing running. A second call does nothing.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listeners := range slices.AppendSeq(slices.Collect(maps.Values(s.listeners)), maps.Values(s.relayed)) {
		for _, l := range listeners {
			_ = l.Close() // whoever serves it may have been first
		}
	}
	s.accepting.Wait()
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	s.closers = nil
	return err
}

// shutdownGrace is how long clients have to answer the broker's goodbye, or to finish a request.
func (s *Server) shutdownGrace() time.Duration {
	if s.replica != nil {
		return 75 * time.Millisecond // all the others wait for the next leader meanwhile
	}
	return time.Second
}
