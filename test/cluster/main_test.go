package cluster

import (
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for elections, so more can run at once than there are processors.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	brokertest.Main(m)
}

type node = brokertest.Node

var must, eventually = brokertest.Must, brokertest.Eventually

// A trial is one go at a test. A busy machine can bring an election at any time, which rightly
// ends every connection. So a trial that fails after one does not count, and the test starts over.
type trial struct {
	testing.TB
	*brokertest.Cluster
	elections int  // how many had been called when the cluster last settled
	counts    bool // no election excuses a failure from here on
	failures  []string
	cleanups  []func()
}

const maxTrials = 6

// try runs a test, in parallel with others, on three nodes that it has yet to start.
func try(t *testing.T, test func(t *trial)) {
	t.Parallel()
	brokertest.Build(t, "cmd/leveret")
	brokertest.Build(t, "cmd/leveretctl")
	for left := maxTrials - 1; ; left-- {
		tr, began := &trial{TB: t}, time.Now()
		tr.run(func() {
			tr.Cluster = brokertest.NewCluster(tr, "--log-level=debug")
			test(tr)
		})
		again := left > 0 && time.Since(began) < brokertest.Patience && tr.isExcused()
		if again {
			t.Logf("starting over, as an election came before this: %s", tr.failures)
		} else {
			tr.report()
		}
		tr.failures = nil
		tr.cleanUp()
		if tr.report(); !again {
			return
		}
	}
}

// isExcused reports whether the trial has failed in a way that an election explains.
func (t *trial) isExcused() bool {
	crashed := strings.Contains(fmt.Sprint(t.failures), "broker ended with")
	return len(t.failures) > 0 && !t.counts && !crashed && t.countElections() > t.elections
}

// run returns when f does, or has failed for good.
func (t *trial) run(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (t *trial) cleanUp() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.run(cleanup)
	}
}

func (t *trial) report() {
	for _, failure := range t.failures {
		t.TB.Error(failure)
	}
}

func (t *trial) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *trial) Errorf(format string, args ...any) { t.Error(fmt.Sprintf(format, args...)) }
func (t *trial) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *trial) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}

// Error notes the lines of this package that led to a failure.
func (t *trial) Error(args ...any) {
	failure := fmt.Sprint(args...)
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if _, name, ours := strings.Cut(file, "test/cluster/"); ours && name != "main_test.go" {
			failure = fmt.Sprintf("%s:%d: %s", name, line, failure)
		}
	}
	t.failures = append(t.failures, failure)
}

// countElections goes by Raft's own log, since an election that nobody wins also ends connections.
func (t *trial) countElections() (count int) {
	for _, n := range t.Nodes {
		logs := n.Logs()
		count += strings.Count(logs, "is starting a new election") + strings.Count(logs, "stepped down to follower")
	}
	return count
}

// settle waits until the nodes that run are in sync. It returns the leader, and a follower that runs if there is one.
func (t *trial) settle() (leader, follower *node) {
	return t.settleOn(t.Leader())
}

func (t *trial) settleOn(leader *node) (_, follower *node) {
	t.elections = t.countElections()
	for _, n := range t.Others(leader) {
		if n.Running() {
			return leader, n
		}
	}
	return leader, nil
}

// start starts the nodes that are stopped, and settles.
func (t *trial) start() (leader, follower *node) {
	t.Start()
	return t.settle()
}

// add gives a node more arguments, from its next start.
func (t *trial) add(n *node, args ...string) {
	n.Extra = append(n.Extra, args...)
	t.Configure()
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	brokertest.Equal(t, got, want)
}

func expectIn(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("want %q in %q", phrase, text)
		}
	}
}
