// Package metrics serves the broker's figures to Prometheus, under RabbitMQ's names where the
// meaning is the same.
//
// Only commits are recorded as they happen. The rest is read from the broker on the goroutine of a
// scrape, one queue or client at a time, so the hot path pays nothing for it.
package metrics

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leveretmq/leveret/internal/broker"
)

// maxScrapes bounds the memory of the scrapes in progress on each path. Further ones get 503.
const maxScrapes = 4

// Options says what is measured. Every field is required.
type Options struct {
	Broker           *broker.Broker
	Commits          *Commits
	Logger           *slog.Logger
	Version          string
	MemoryLimitBytes int64
}

// Handler serves /metrics, where queues are summed, and /metrics/per-object, where each has its own series.
func Handler(options Options) http.Handler {
	mux, started := http.NewServeMux(), time.Now()
	for path, perObject := range map[string]bool{"/metrics": false, "/metrics/per-object": true} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(
			&collector{options, started, perObject}, options.Commits.seconds, options.Commits.bytes,
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "rabbitmq"}), collectors.NewGoCollector(),
		)
		mux.Handle("GET "+path, promhttp.HandlerFor(registry, promhttp.HandlerOpts{
			ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn), MaxRequestsInFlight: maxScrapes,
			// A queue that is deleted and declared again during a scrape must not cost all the others.
			ErrorHandling: promhttp.ContinueOnError,
		}))
	}
	return mux
}

type collector struct {
	Options
	started   time.Time
	perObject bool
}

// Describe sends nothing, which lets each metric be declared where its value is read.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	out := scrape(metrics)
	c.collectIdentity(out)
	c.collectResources(out)
	c.collectTotals(out)
	c.collectClients(out)
	c.collectQueues(out)
}

// scrape is where the metrics of one request go.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(name, help string, value float64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value float64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, value)
}

func (s scrape) info(name, help string, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, 1)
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
