package bench

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const maxLatency = time.Hour

// latencies is a histogram to three significant figures. Messages that were written together and read
// together have the same latency, so a run of equal values is recorded in one step and none is left out.
type latencies struct {
	histogram *hdrhistogram.Histogram
	value     time.Duration
	repeats   int64
}

func newLatencies() latencies {
	return latencies{histogram: hdrhistogram.New(1, int64(maxLatency), 3)}
}

func (l *latencies) record(d time.Duration) {
	if d != l.value {
		l.flush()
		l.value = d
	}
	l.repeats++
}

func (l *latencies) flush() {
	if l.repeats > 0 {
		// Only a value out of range is an error.
		_ = l.histogram.RecordValues(int64(min(max(l.value, 0), maxLatency)), l.repeats)
		l.repeats = 0
	}
}

func (l *latencies) merge(other *latencies) {
	other.flush()
	l.histogram.Merge(other.histogram)
}

// percentile returns microseconds.
func (l *latencies) percentile(p float64) float64 {
	l.flush()
	return microseconds(time.Duration(l.histogram.ValueAtPercentile(p)))
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
