package router

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
)

const workloadBindings = 10_000

// topicWorkload binds four shapes of pattern and returns five-word keys that
// each match one. Crossed keys also begin a second pattern, so a plain subset
// construction would need a state for each pair.
func topicWorkload(crossed bool) (*Topic[int], [][]byte) {
	patterns := []string{"t%d.*.created.#", "t%d.#", "*.u%d.#", "#.e%d"}
	topic := new(Topic[int])
	for n := range workloadBindings {
		topic.Bind(fmt.Sprintf(patterns[n%4], n), n)
	}
	shapes := []string{"t%[1]d.eu.created.%[3]d.v1", "t%[1]d.eu.updated.%[3]d.v1", "app.u%[1]d.login.%[3]d.v1", "app.eu.audit.%[3]d.e%[1]d"}
	if crossed {
		shapes[2], shapes[3] = "t%[2]d.u%[1]d.login.%[3]d.v1", "t%[2]d.eu.audit.%[3]d.e%[1]d"
	}
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([][]byte, 1<<16)
	for i := range keys {
		n := random.IntN(workloadBindings)
		keys[i] = fmt.Appendf(nil, shapes[n%4], n, 4*random.IntN(workloadBindings/4), random.Uint32())
	}
	return topic, keys
}

func BenchmarkTopicRoute(b *testing.B) {
	for _, c := range []struct {
		name                string
		crossed, noStates   bool
		routesBetweenChange int
	}{
		{name: "workload"},
		{name: "crossed", crossed: true},
		{name: "bound-hit", noStates: true},
		{name: "churn-10", routesBetweenChange: 10},
		{name: "churn-1000", routesBetweenChange: 1000},
	} {
		b.Run(c.name, func(b *testing.B) {
			topic, keys := topicWorkload(c.crossed)
			if c.noStates {
				topic.patterns.maxBytes = 0
			}
			var dst []int
			for i := range 2_000_000 {
				dst = topic.Route(dst[:0], keys[i%len(keys)])
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if c.routesBetweenChange > 0 && i%c.routesBetweenChange == 0 {
					topic.Bind("reply.*", -1)
					topic.Unbind("reply.*", -1)
				}
				if dst = topic.Route(dst[:0], keys[i&(len(keys)-1)]); len(dst) != 1 {
					b.Fatalf("matched %v", dst)
				}
			}
		})
	}
}

func BenchmarkTopicBindAmongMillion(b *testing.B) {
	var topic Topic[int]
	before := liveBytes()
	for n := range 1_000_000 {
		topic.Bind("user."+strconv.Itoa(n)+".#", n)
	}
	held := liveBytes() - before
	for b.Loop() {
		topic.Bind("user.new.#", -1)
		topic.Unbind("user.new.#", -1)
	}
	b.ReportMetric(float64(held)/1e6, "B/binding")
}

func BenchmarkHeadersRoute(b *testing.B) {
	var headers Headers[int]
	for n := range 100_000 {
		headers.Bind([]Condition{{Name: "row", Value: strconv.Itoa(n / 300)}, {Name: "column", Value: strconv.Itoa(n % 300)}}, true, n)
	}
	fields := []Field{{[]byte("row"), []byte("7")}, {[]byte("trace"), []byte("abc")}, {[]byte("column"), []byte("9")}}
	var dst []int
	b.ReportAllocs()
	for b.Loop() {
		if dst = headers.Route(dst[:0], fields); len(dst) != 1 {
			b.Fatalf("matched %v", dst)
		}
	}
}
