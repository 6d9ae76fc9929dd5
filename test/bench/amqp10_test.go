package bench_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/bench"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMainWorkloadsRunOverAMQP10(t *testing.T) {
	t.Parallel()
	broker, err := bench.ParseBroker("amqp10://" + brokertest.Start(t).AMQPAddr)
	brokertest.Must(t, err)
	workloads := slices.DeleteFunc(bench.MainWorkloads(), func(w bench.Workload) bool {
		return !slices.Contains([]string{"many-queues", "transient", "topic", "large"}, w.Name)
	})
	for i := range workloads {
		w := &workloads[i]
		w.Rate, w.Bindings = min(3000, (16<<20)/w.BodyBytes), min(w.Bindings, w.Queues) // leaves the machine to other tests
	}
	report, err := bench.Run(t.Context(), []bench.Broker{broker}, workloads, bench.Options{Rounds: 1, WarmUp: time.Millisecond, Duration: time.Second})
	if err != nil || len(report.Results) != len(workloads) {
		t.Fatalf("got %d results and %v", len(report.Results), err)
	}
	if _, err := bench.Run(t.Context(), []bench.Broker{broker}, bench.FeatureWorkloads(), bench.Options{}); err == nil || !strings.Contains(err.Error(), "over AMQP 1.0") {
		t.Errorf("got %v", err)
	}
}
