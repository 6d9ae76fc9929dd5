package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Commits records the log's group commits. It exists before the broker, which reports to it.
type Commits struct {
	seconds, bytes prometheus.Histogram
	count          atomic.Uint64
	nanoseconds    atomic.Int64
}

// NewCommits returns an empty record.
func NewCommits() *Commits {
	return &Commits{
		seconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "leveret_commit_duration_seconds", Help: "How long the sync of a group commit took.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 2, 18),
		}),
		bytes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "leveret_commit_size_bytes", Help: "How much of the log one group commit made durable.",
			Buckets: prometheus.ExponentialBuckets(256, 4, 10),
		}),
	}
}

// Observe is a store's OnSync.
func (c *Commits) Observe(bytes int64, took time.Duration) {
	c.seconds.Observe(took.Seconds())
	c.bytes.Observe(float64(bytes))
	c.nanoseconds.Add(int64(took))
	c.count.Add(1)
}

// Totals returns how many commits there have been, and how long they took together.
func (c *Commits) Totals() (count uint64, total time.Duration) {
	return c.count.Load(), time.Duration(c.nanoseconds.Load())
}
