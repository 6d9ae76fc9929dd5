//go:build rabbitmq

package bench

import (
	"os"
	"testing"
)

// TestWorkloadsPassOnRabbitMQ covers what the fake broker lacks: topics, headers, dead-lettering, streams and direct reply-to.
func TestWorkloadsPassOnRabbitMQ(t *testing.T) {
	classic, err := ParseBroker(os.Getenv("RABBITMQ_URL"))
	if err != nil {
		t.Fatalf("RABBITMQ_URL: %v", err)
	}
	quorum := classic
	quorum.Name, quorum.QueueType = "quorum", "quorum"
	workloads := append(lookUp("dead-letter"), lookUp("rpc-direct")...)
	stream := lookUp("stream")[0]
	stream.Messages = 1000
	workloads = append(workloads, stream)
	for _, exchange := range []string{"topic", "headers"} {
		workloads = append(workloads, gentle(func(w *Workload) { w.Exchange, w.Queues, w.Bindings, w.BodyBytes = exchange, 3, 40, 5 }))
	}
	options := brief
	options.Rounds = 2
	if _, err := Run(t.Context(), []Broker{classic, quorum}, workloads, options); err != nil {
		t.Fatal(err)
	}
}
