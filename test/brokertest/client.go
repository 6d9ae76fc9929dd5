package brokertest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// Dial opens a connection as guest, which is closed when the test ends.
func (b *Broker) Dial() *amqp.Connection {
	b.t.Helper()
	conn, err := amqp.Dial(b.URL)
	if err != nil {
		b.t.Fatalf("connecting to the broker: %v", err)
	}
	b.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) })
	return conn
}

// Channel opens a channel on a connection of its own.
func (b *Broker) Channel() *amqp.Channel {
	b.t.Helper()
	ch, err := b.Dial().Channel()
	if err != nil {
		b.t.Fatalf("opening a channel: %v", err)
	}
	return ch
}

// Client prepares a program that finds this broker in AMQP_URL.
func (b *Broker) Client(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := Command(ctx, program, args...)
	cmd.Env = append(cmd.Env, "AMQP_URL="+b.URL)
	return cmd
}

// Run runs a Client to its end and returns its standard output. It must succeed.
func (b *Broker) Run(program string, args ...string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), Patience)
	defer cancel()
	cmd := b.Client(ctx, program, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// Receive returns the next value from c, and fails the test if none comes.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case value, ok := <-c:
		if !ok {
			t.Fatalf("closed while waiting for a %T", value)
		}
		return value
	case <-time.After(Patience):
		var none T
		t.Fatalf("no %T within %v", none, Patience)
		return none
	}
}

// CheckPatterns runs a subtest, with a broker of its own, for each messaging pattern in
// the examples directory. The program that command names for a pattern must print
// exactly that pattern's output.txt.
func CheckPatterns(t *testing.T, command func(t *testing.T, pattern string) []string) {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	sources, err := filepath.Glob(filepath.Join(root, "examples", "*", "main.go"))
	if err != nil || len(sources) == 0 {
		t.Fatalf("found no examples in %s: %v", root, err)
	}
	for _, source := range sources {
		dir := filepath.Dir(source)
		pattern := filepath.Base(dir)
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			want, err := os.ReadFile(filepath.Join(dir, "output.txt"))
			if err != nil {
				t.Fatal(err)
			}
			argv := command(t, pattern)
			if diff := cmp.Diff(string(want), Start(t).Run(argv[0], argv[1:]...)); diff != "" {
				t.Errorf("output (-want +got):\n%s", diff)
			}
		})
	}
}
