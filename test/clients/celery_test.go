//go:build clients

package clients

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

const (
	celeryApp   = "python/tasks.py"
	celeryTasks = 1000
)

func TestCeleryFinishesItsTasksAcrossARestart(t *testing.T) {
	require(t, "apt install python3-celery", python, "-c", "import celery")
	broker := brokertest.Start(t)
	gate := filepath.Join(t.TempDir(), "restarted")

	broker.Run(python, celeryApp, "submit", strconv.Itoa(celeryTasks), gate)
	finished := startCeleryWorker(t, broker)
	for range celeryTasks / 4 {
		brokertest.Receive(t, finished)
	}
	broker.Restart()
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	var results []struct{ Square, Retries int }
	output := broker.Run(python, celeryApp, "collect", strconv.Itoa(celeryTasks))
	if err := json.Unmarshal([]byte(output), &results); err != nil || len(results) != celeryTasks {
		t.Fatalf("got %d results, want %d: %v", len(results), celeryTasks, err)
	}
	for n, got := range results {
		retries := 0
		if n%10 == 0 {
			retries = 2
		}
		if got.Square != n*n || got.Retries != retries {
			t.Errorf("task %d gave %+v, want %d after %d retries", n, got, n*n, retries)
		}
	}
}

// startCeleryWorker runs a worker until the test ends, and signals the tasks it finishes.
func startCeleryWorker(t *testing.T, broker *brokertest.Broker) <-chan struct{} {
	worker := broker.Client(t.Context(), python, celeryApp, "work")
	// The worker forks a pool, which must end with it.
	worker.SysProcAttr.Setpgid = true
	worker.Cancel = func() error { return syscall.Kill(-worker.Process.Pid, syscall.SIGKILL) }
	var logs strings.Builder
	worker.Stderr = &logs
	stdout, err := worker.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = worker.Wait() // it was killed
		if t.Failed() {
			t.Logf("worker log:\n%s", &logs)
		}
	})

	finished := make(chan struct{}, 2*celeryTasks) // the restart makes some tasks run twice
	go func() {
		defer close(finished)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if lines.Text() == "finished" {
				finished <- struct{}{}
			}
		}
	}()
	return finished
}
