// Package ctltest runs the built leveretctl binary for tests.
package ctltest

import (
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/leveretmq/leveret/test/brokertest"
)

// Ctl is leveretctl, aimed at one broker by its environment.
type Ctl struct {
	t   *testing.T
	env []string
	// Stdin is its standard input, and Dir its working directory.
	Stdin, Dir string
}

// New returns leveretctl with some environment variables set.
func New(t *testing.T, env ...string) Ctl { return Ctl{t: t, env: env} }

// Local returns leveretctl for a broker's control socket.
func Local(t *testing.T, b *brokertest.Broker) Ctl { return New(t, "LEVERET_DATA_DIR="+b.Dir) }

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Command prepares a command line.
func (c Ctl) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := brokertest.Command(ctx, brokertest.Build(c.t, "cmd/leveretctl"), args...)
	cmd.Env = append(cmd.Env, c.env...)
	cmd.Stdin, cmd.Dir = strings.NewReader(c.Stdin), c.Dir
	return cmd
}

// Try runs a command that may fail.
func (c Ctl) Try(args ...string) Result {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*brokertest.Patience)
	defer cancel()
	cmd := c.Command(ctx, args...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		c.t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its output.
func (c Ctl) Run(args ...string) string {
	c.t.Helper()
	result := c.Try(args...)
	if result.Status != 0 {
		c.t.Fatalf("leveretctl %q ended with status %d:\n%s%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Prints runs a command whose output must be want.
func (c Ctl) Prints(want string, args ...string) {
	c.t.Helper()
	if diff := cmp.Diff(want, c.Run(args...)); diff != "" {
		c.t.Errorf("leveretctl %q (-want +got):\n%s", args, diff)
	}
}

// Await repeats a command until its output is want.
func (c Ctl) Await(want string, args ...string) {
	c.t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); c.Run(args...) != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("leveretctl %q prints %q, want %q", args, c.Run(args...), want)
		}
	}
}

// Fails runs a command that must end with a status, and with an error that holds some text.
func (c Ctl) Fails(status int, text string, args ...string) Result {
	c.t.Helper()
	result := c.Try(args...)
	if result.Status != status || !strings.Contains(result.Stderr, text) {
		c.t.Errorf("leveretctl %q: status %d and %q, want %d and %q", args, result.Status, result.Stderr, status, text)
	}
	return result
}

// JSON runs a command with the JSON formatter and decodes its output.
func (c Ctl) JSON(into any, args ...string) {
	c.t.Helper()
	output := c.Run(append([]string{"--formatter", "json"}, args...)...)
	if err := json.Unmarshal([]byte(output), into); err != nil {
		c.t.Fatalf("leveretctl %q printed %q: %v", args, output, err)
	}
}

// Must fails the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test unless text holds each of the parts.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
