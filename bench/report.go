package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Figures are the measurements of one round, or the medians of several. CPU is per delivery, round
// trip or churn cycle, as Rate is.
type Figures struct {
	Rate        float64 `json:"rate"`                // a second; the drain rate of a backlog
	FillRate    float64 `json:"fill_rate,omitempty"` // backlogs only
	P50         float64 `json:"p50_us,omitempty"`    // backlogs have no latencies
	P99         float64 `json:"p99_us,omitempty"`
	P999        float64 `json:"p999_us,omitempty"`
	SendLagP99  float64 `json:"send_lag_p99_us,omitempty"` // paced only: from a send being due to its being made
	ToolCPU     float64 `json:"tool_cpu_us"`
	ToolCores   float64 `json:"tool_cores"`                    // near 1, the tool and not the broker is the limit
	BrokerCPU   float64 `json:"broker_cpu_us,omitempty"`       // needs a pid
	PeakRssAnon float64 `json:"peak_rss_anon_bytes,omitempty"` // backlogs only; needs a pid
}

func (f *Figures) fields() []*float64 {
	return []*float64{&f.Rate, &f.FillRate, &f.P50, &f.P99, &f.P999, &f.SendLagP99, &f.ToolCPU, &f.ToolCores, &f.BrokerCPU, &f.PeakRssAnon}
}

// figuresBetween returns the figures of an interval.
func figuresBetween(from, to reading, l *latencies) (Figures, error) {
	count, elapsed := float64(to.count-from.count), to.at-from.at
	if count == 0 {
		return Figures{}, fmt.Errorf("%w: nothing was completed in the %v that were timed", ErrStalled, elapsed)
	}
	return Figures{
		Rate:      count / elapsed.Seconds(),
		P50:       l.percentile(50),
		P99:       l.percentile(99),
		P999:      l.percentile(99.9),
		ToolCPU:   microseconds(to.toolCPU-from.toolCPU) / count,
		ToolCores: float64(to.toolCPU-from.toolCPU) / float64(elapsed),
		BrokerCPU: microseconds(to.brokerCPU-from.brokerCPU) / count,
	}, nil
}

// median takes the median of each figure separately.
func median(rounds []Figures) Figures {
	var m Figures
	values := make([]float64, len(rounds))
	for i, field := range m.fields() {
		for r := range rounds {
			values[r] = *rounds[r].fields()[i]
		}
		slices.Sort(values)
		*field = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return m
}

// Outcome is how one broker did on one workload.
type Outcome struct {
	Broker string  `json:"broker"`
	Median Figures `json:"median"`
	// Ratio is how many times better the first broker did than this one: by p99 latency if the
	// workload is paced, otherwise by rate.
	Ratio  float64   `json:"ratio"`
	Rounds []Figures `json:"rounds"`
}

// Result is how every broker did on one workload.
type Result struct {
	Workload Workload  `json:"workload"`
	Outcomes []Outcome `json:"brokers"`
}

func (r *Result) summarize() {
	first := &r.Outcomes[0]
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		o.Median = median(o.Rounds)
		if r.Workload.Rate == 0 {
			o.Ratio = first.Median.Rate / o.Median.Rate
		} else if first.Median.P99 > 0 {
			o.Ratio = o.Median.P99 / first.Median.P99
		}
	}
}

// Report is the result of a run. Its JSON form holds every round.
type Report struct {
	Results []Result `json:"results"`
}

// saturatedCores is the use of the tool's one core above which its figures understate the broker.
const saturatedCores = 0.95

// WriteTable writes the medians, leaving out the columns that no row has.
func (r *Report) WriteTable(w io.Writer) error {
	rows := [][]string{{"workload", "broker", "msgs/s", "fill/s", "p50 µs", "p99 µs", "p99.9 µs", "ratio", "tool µs/msg", "broker µs/msg", "peak RssAnon MiB"}}
	var notes strings.Builder
	for _, result := range r.Results {
		for i, o := range result.Outcomes {
			m, ratio := o.Median, ""
			if i > 0 {
				ratio = figure(o.Ratio) + "x"
			}
			rows = append(rows, []string{
				result.Workload.Name, o.Broker, figure(m.Rate), figure(m.FillRate), figure(m.P50), figure(m.P99), figure(m.P999),
				ratio, figure(m.ToolCPU), figure(m.BrokerCPU), figure(m.PeakRssAnon / (1 << 20)),
			})
			if m.ToolCores > saturatedCores && !result.Workload.Pattern.isChurn() {
				fmt.Fprintf(&notes, "%s on %s: the tool used a whole core, so the broker may be faster than shown.\n", result.Workload.Name, o.Broker)
			}
		}
	}
	if len(r.Results) > 0 && len(r.Results[0].Outcomes) > 1 {
		fmt.Fprintf(&notes, "ratio: how many times better %s did than the row's broker, in msgs/s or, if paced, in p99.\n", r.Results[0].Outcomes[0].Broker)
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		for column, cell := range row {
			if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
				fmt.Fprint(table, cell, "\t")
			}
		}
		fmt.Fprintln(table)
	}
	fmt.Fprint(table, notes.String())
	return table.Flush()
}

// figure formats at least three significant figures, and nothing for a figure that was not measured.
func figure(v float64) string {
	switch {
	case v == 0:
		return ""
	case v >= 100:
		return humanize.Comma(int64(math.Round(v)))
	}
	return fmt.Sprintf("%.*f", 2-int(math.Floor(math.Log10(v))), v)
}
