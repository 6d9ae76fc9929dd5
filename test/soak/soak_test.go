//go:build soak

package soak

import (
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/scale/footprint"
)

var duration = flag.Duration("duration", 20*time.Minute, "how long the load runs")

// roleVariable turns the test binary into one client, so that it can be killed as a process.
const roleVariable = "LEVERET_SOAK_ROLE"

const (
	samples     = 240
	longestLife = 12 * time.Second
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		log.Fatalf("the %s ended before it was killed: %v", role, play(role, os.Getenv("AMQP_URL")))
	}
	brokertest.Main(m)
}

func TestNothingGrowsWhileClientsAreKilled(t *testing.T) {
	b := brokertest.Start(t)
	if err := declareTopology(b.Channel()); err != nil {
		t.Fatal(err)
	}
	idle := footprint.Of(t, b)

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var kills atomic.Int64
	for role := range roles {
		for range 2 {
			clients.Go(func() {
				for ctx.Err() == nil && liveAndDie(ctx, t, b, role) {
					kills.Add(1)
				}
			})
		}
	}
	var history []footprint.Footprint
	for tick := time.Tick(*duration / samples); len(history) < samples && !t.Failed(); {
		<-tick
		if history = append(history, footprint.Of(t, b)); len(history)%(samples/20) == 0 {
			t.Logf("%3d%%: %v; %d clients killed", 100*len(history)/samples, history[len(history)-1], kills.Load())
		}
	}
	stop()
	clients.Wait()
	if t.Failed() {
		return
	}

	checkFlat(t, "RssAnon (KiB)", history, 2<<10, func(f footprint.Footprint) int64 { return f.AnonBytes >> 10 })
	checkFlat(t, "disk (MiB)", history, 64, func(f footprint.Footprint) int64 { return f.DiskBytes >> 20 })
	checkFlat(t, "descriptors", history, 2, func(f footprint.Footprint) int64 { return f.Descriptors })
	checkFlat(t, "mappings", history, 8, func(f footprint.Footprint) int64 { return f.Mappings })

	const openLogFiles = 4
	for deadline := time.Now().Add(brokertest.Patience); footprint.Of(t, b).Descriptors > idle.Descriptors+openLogFiles; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("with the clients gone: %v; before they came: %v", footprint.Of(t, b), idle)
		}
	}
	if _, found, err := b.Channel().Get(idleQueue, true); !found {
		t.Errorf("the idle message is gone: %v", err)
	}
}

// liveAndDie runs a client, and reports whether it lasted until it was killed.
func liveAndDie(ctx context.Context, t *testing.T, b *brokertest.Broker, role string) bool {
	life, cancel := context.WithTimeout(ctx, rand.N(longestLife))
	defer cancel()
	cmd := b.Client(life, os.Args[0])
	cmd.Env = append(cmd.Env, roleVariable+"="+role)
	output, err := cmd.CombinedOutput()
	if life.Err() == nil {
		t.Errorf("%s: %v\n%s", role, err, output)
	}
	return life.Err() != nil
}

// checkFlat compares the medians of the run's second and last quarters. The first is the warm-up.
func checkFlat(t *testing.T, name string, history []footprint.Footprint, noise int64, figure func(footprint.Footprint) int64) {
	t.Helper()
	var medians []int64
	for quarter := range slices.Chunk(history, len(history)/4) {
		var values []int64
		for _, f := range quarter {
			values = append(values, figure(f))
		}
		slices.Sort(values)
		medians = append(medians, values[len(values)/2])
	}
	t.Logf("%s, the median of each quarter: %v", name, medians)
	if limit := medians[1] + medians[1]/10 + noise; medians[3] > limit {
		t.Errorf("%s trends up: the last quarter is over %d", name, limit)
	}
}
