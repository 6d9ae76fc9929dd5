package bench

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTableShowsMediansAndRatios(t *testing.T) {
	report := Report{Results: []Result{
		{Workload: Workload{Name: "flat-out"}, Outcomes: []Outcome{
			{Broker: "a", Rounds: []Figures{{Rate: 9e6, P99: 1}, {Rate: 1, P99: 70}, {Rate: 2e6, P99: 61.5}}},
			{Broker: "b", Rounds: []Figures{{Rate: 30_000, P99: 100}, {Rate: 50_000, P99: 300}}},
		}},
		{Workload: Workload{Name: "paced", Rate: 10}, Outcomes: []Outcome{
			{Broker: "a", Rounds: []Figures{{Rate: 10, P99: 100}}},
			{Broker: "b", Rounds: []Figures{{Rate: 10, P99: 700}}},
		}},
	}}
	for i := range report.Results {
		report.Results[i].summarize()
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil {
		t.Fatal(err)
	}
	var rows []string
	for line := range strings.Lines(table.String()) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	want := []string{"workload broker msgs/s p99 µs ratio", "flat-out a 2,000,000 61.5", "flat-out b 40,000 200 50.0x", "paced a 10.0 100", "paced b 10.0 700 7.00x"}
	if diff := cmp.Diff(want, rows[:len(want)]); diff != "" {
		t.Error(diff)
	}
}
