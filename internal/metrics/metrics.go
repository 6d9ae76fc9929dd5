// Package metrics serves the broker's figures to Prometheus, under RabbitMQ's names where the
// meaning is the same.
//
// Only commits are recorded as they happen. The rest is read from the broker on the goroutine of a
// scrape, one queue or client at a time, so the hot path pays nothing for it.
package metrics

import (
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/federation"
)

// maxScrapes bounds the memory of the scrapes in progress on each path. Further ones get 503.
const maxScrapes = 4

// Options says what is measured. A follower has no Broker, and needs no Links or MemoryLimitBytes.
type Options struct {
	Cluster          *cluster.Node // nil on a single broker
	Broker           *broker.Broker
	Commits          *Commits
	Links            func() []federation.Status
	Logger           *slog.Logger
	Version          string
	MemoryLimitBytes int64
}

// An endpoint is a way to show the figures, under the name that RabbitMQ gives it.
type endpoint string

const (
	aggregated endpoint = "aggregated" // queues are summed
	perObject  endpoint = "per-object" // each has its own series
	detailed   endpoint = "detailed"   // the same, but only for the families and vhosts that the query names
)

// Handler serves /metrics, /metrics/per-object and /metrics/detailed.
func Handler(options Options) http.Handler {
	mux, started := http.NewServeMux(), time.Now()
	common := prometheus.NewRegistry()
	common.MustRegister(
		options.Commits.seconds, options.Commits.bytes,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "rabbitmq"}), collectors.NewGoCollector(),
	)
	// A queue that is deleted and declared again during a scrape must not cost all the others.
	handling := promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn), ErrorHandling: promhttp.ContinueOnError}
	for path, endpoint := range map[string]endpoint{"/metrics": aggregated, "/metrics/per-object": perObject, "/metrics/detailed": detailed} {
		scrapes := semaphore.NewWeighted(maxScrapes)
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if !scrapes.TryAcquire(1) {
				http.Error(w, "too many scrapes are in progress", http.StatusServiceUnavailable)
				return
			}
			defer scrapes.Release(1)
			registry := prometheus.NewRegistry()
			registry.MustRegister(&scrape{Options: options, started: started, endpoint: endpoint, query: r.URL.Query()})
			if endpoint != detailed {
				registry.MustRegister(common)
			}
			promhttp.HandlerFor(registry, handling).ServeHTTP(w, r)
		})
	}
	return mux
}

// scrape collects the metrics of one request.
type scrape struct {
	Options
	started  time.Time
	endpoint endpoint
	query    url.Values
	out      chan<- prometheus.Metric
}

// Describe sends nothing, which lets each metric be declared where its value is read.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	if s.Cluster != nil && s.endpoint != detailed {
		s.collectCluster()
	}
	if s.Broker == nil { // without rabbitmq_identity_info, dashboards leave the follower out
		return
	}
	s.collectIdentity()
	s.collectTotals()
	s.collectQueues()
	if s.endpoint != detailed {
		s.collectResources()
		s.collectClients()
		s.collectLimits()
		s.collectRetained()
		s.collectLinks()
	}
}

// wants reports whether any of the families is to be shown.
func (s *scrape) wants(families ...string) bool {
	return s.endpoint != detailed || slices.ContainsFunc(s.query["family"], func(name string) bool { return slices.Contains(families, name) })
}

func (s *scrape) wantsVHost(name string) bool {
	return s.endpoint != detailed || !s.query.Has("vhost") || slices.Contains(s.query["vhost"], name)
}

// series is a metric's name and labels, ready to be given values.
type series struct {
	out         chan<- prometheus.Metric
	description *prometheus.Desc
	kind        prometheus.ValueType
}

// declare returns a series, which is a counter if its name ends in _total. The detailed endpoint has
// names of its own, so that it can be scraped beside the aggregated one.
func (s *scrape) declare(name, help string, labels ...string) series {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	if s.endpoint == detailed {
		name = strings.Replace(name, "_", "_detailed_", 1)
	}
	return series{s.out, prometheus.NewDesc(name, help, labels, nil), kind}
}

func (s series) send(value float64, labels ...string) {
	for i := range labels {
		labels[i] = label(labels[i])
	}
	s.out <- prometheus.MustNewConstMetric(s.description, s.kind, value, labels...)
}

func (s *scrape) send(name, help string, value float64) { s.declare(name, help).send(value) }

func (s *scrape) info(name, help string, labels prometheus.Labels) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, 1)
}

// label quotes a name that is not UTF-8, which Prometheus would refuse.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
