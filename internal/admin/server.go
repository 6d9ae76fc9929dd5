// Package admin serves RabbitMQ's management HTTP API.
//
// Each request runs on its own goroutine, reads the broker as it is at that moment, and holds no
// lock while it writes its answer. One more goroutine samples counters for the history of rates.
// The sessions and the history each have a lock, under which nothing else is taken.
package admin

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/auth/oauth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/internal/trust"
)

// Options says what a server reports on. Broker, Logins, Logger and Self are required.
type Options struct {
	Broker *broker.Broker
	Logins *auth.Authenticator
	Logger *slog.Logger
	// LogLevel is the logger's, if the API may change it.
	LogLevel *slog.LevelVar
	Version  string
	// Self describes the node that runs the broker, but for its name.
	Self             func() Entrance
	Cluster          *cluster.Node // nil on a single broker
	Metrics, Console http.Handler
	// Commits returns how many group commits there have been, and how long they took together.
	Commits func() (count uint64, total time.Duration)
	Shovels *shovel.Supervisor
	Links   *federation.Supervisor
	OAuth   *oauth.Provider // nil without one
	Proxies trust.Proxies
}

// Server is the API of one broker.
type Server struct {
	options  Options
	broker   *broker.Broker
	node     string
	started  time.Time
	origins  http.CrossOriginProtection
	sessions sessions
	// savingSessions is held from reading the sessions until they are saved.
	savingSessions sync.Mutex
	savedSessions  relay.Saved
	history        history
	// updating is held from checking the version of a queue's arguments until they are changed.
	updating sync.Mutex

	stop     context.CancelFunc
	sampling sync.WaitGroup
}

// New starts sampling the broker's rates. The server must be closed before the broker.
func New(options Options) *Server {
	s := &Server{options: options, broker: options.Broker, node: options.Broker.NodeName(), started: time.Now()}
	if options.Cluster != nil {
		s.savedSessions = relay.Saved{Broker: s.broker, Logger: options.Logger, Component: sessionsComponent, Name: "all"}
		s.loadSessions()
		s.broker.Audit().Record(audit.Event{Kind: audit.LeaderElected, Name: s.node}, "term", int64(options.Cluster.Status().Term))
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.sample(s.started)
	s.sampling.Go(func() { s.keepSampling(ctx) })
	return s
}

// Close stops the sampling.
func (s *Server) Close() {
	s.stop()
	s.sampling.Wait()
}

// Handler serves the network. Only the console's files, /healthz, /readyz and /livez need no login. It must not be
// put behind an http.ServeMux, which would rewrite paths that hold names such as "..".
func (s *Server) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, auth.Principal{}) })
}

// OperatorHandler serves the same API with every right and no login, for a socket that only the broker's owner can open.
func (s *Server) OperatorHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, auth.Operator()) })
}

func (s *Server) serve(w http.ResponseWriter, original *http.Request, who auth.Principal) {
	if console := s.options.Console; console != nil && !ownsPath(splitPath(original.URL)) {
		console.ServeHTTP(w, original)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r := &request{Request: original, response: w, who: who, client: s.options.Proxies.ClientOf(original.RemoteAddr, original.Header), query: original.URL.Query()}
	// net/http ends the answer only when this returns, so whoever has an answer finds the change in the log.
	trail := s.broker.Audit()
	defer trail.FlushChanges(trail.Changes())
	if err := s.dispatch(r); err != nil {
		s.recordRefusal(r, err)
		r.fail(err)
	}
}

func (s *Server) dispatch(r *request) error {
	if err := r.undoSecondEscape(); err != nil {
		return err
	}
	route, err := r.match(splitPath(r.URL))
	if err != nil {
		return err
	}
	// A proxy may change the host that the origin is compared with. The console's header is proof enough.
	if err := s.origins.Check(r.Request); err != nil && !r.fromConsole() {
		return &failure{http.StatusForbidden, "forbidden", err.Error()}
	}
	if route.rule != anybody {
		if err := s.admit(r, route.rule); err != nil {
			return err
		}
	}
	if err := r.readOptions(); err != nil {
		return err
	}
	return route.handle(s, r)
}
