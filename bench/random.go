package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
)

const maxRandomWorkloads = 10_000

// RandomWorkloads draws count workloads of shapes that nobody has tuned for. A seed always gives the same ones.
func RandomWorkloads(seed uint64, count int) []Workload {
	r := rand.New(rand.NewPCG(seed, 0))
	workloads := make([]Workload, count)
	for i := range workloads {
		workloads[i] = randomWorkload(r)
		workloads[i].Name = fmt.Sprintf("random-%d", i+1)
	}
	return workloads
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomWorkload(r *rand.Rand) Workload {
	const (
		largestBodyLog2 = 22
		inFlightBytes   = 64 << 20
	)
	w := Workload{
		Pattern:    oneOf(r, Stream, Stream, Stream, Stream, Stream, Backlog, Transactions),
		Publishers: oneOf(r, 1, 1, 2, 4, 16, 50),
		Consumers:  oneOf(r, 1, 1, 2, 4, 16),
		Queues:     oneOf(r, 1, 1, 2, 8, 32),
		BodyBytes:  int(math.Exp2(r.Float64()*largestBodyLog2)) - 1,
		Window:     oneOf(r, 0, 1, 10, 100, 1000),
		AckEvery:   oneOf(r, 0, 1, 1, 10, 100),
		Prefetch:   oneOf(r, 0, 1, 10, 100, 1000),
		Persistent: r.IntN(4) > 0,
		Exchange:   oneOf(r, "", "", "direct", "fanout", "topic", "headers"),
		Headers:    oneOf(r, 0, 0, 3, 20),
		Writes:     oneOf(r, WriteBatch, WriteMessage, WriteFrame),
		QueueArgs: oneOf(r, nil, nil, nil,
			map[string]any{"x-message-ttl": int64(600_000)},
			map[string]any{"x-max-length": int64(10_000_000)},
			map[string]any{"x-dead-letter-exchange": "amq.fanout"}),
	}
	// Every shape must get several messages through in a round, on the slowest broker too.
	fits := max(1, inFlightBytes/(w.BodyBytes+1)/16)
	if w.Exchange == "fanout" {
		w.Queues = min(w.Queues, fits)
	}
	w.Publishers = min(w.Publishers, 2*fits)
	w.Window = min(w.Window, max(1, 16*fits/w.Publishers))
	switch w.Pattern {
	case Transactions:
		w.Window = min(max(w.Window, 1), 100, fits)
	case Backlog:
		w.Messages = min(50_000, 32*fits)
		if w.Exchange == "fanout" {
			w.Messages = max(w.Messages/w.Queues, w.Publishers)
		}
	}
	if w.routesByBinding() {
		w.Bindings = w.Queues * oneOf(r, 1, 10)
	}
	if w.AckEvery == 0 {
		w.Prefetch = 0
	} else if w.Prefetch > 0 {
		w.AckEvery = min(w.AckEvery, w.Prefetch)
	}
	return w
}
