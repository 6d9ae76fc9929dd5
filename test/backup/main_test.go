package backup

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must, eventually = brokertest.Must, brokertest.Eventually

func program(t testing.TB, name string, args ...string) *exec.Cmd {
	return brokertest.Command(t.Context(), brokertest.Build(t, "cmd/"+name), args...)
}

func backUp(t testing.TB, b *brokertest.Broker, args ...string) *exec.Cmd {
	return program(t, "leveretctl", append([]string{"--data-dir", b.Dir, "backup"}, args...)...)
}

func restore(t testing.TB, args ...string) *exec.Cmd {
	return program(t, "leveret", append([]string{"restore"}, args...)...)
}

// begin starts a command. end waits for it, and checks whether it succeeded and what it printed.
func begin(t testing.TB, cmd *exec.Cmd) (end func(succeeds bool, phrases ...string)) {
	t.Helper()
	var output strings.Builder
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &output
	}
	must(t, cmd.Start())
	return func(succeeds bool, phrases ...string) {
		t.Helper()
		err := cmd.Wait()
		missing := slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(output.String(), phrase) })
		if (err == nil) != succeeds || !cmd.ProcessState.Exited() || missing {
			t.Fatalf("%s ended with %v; want success = %v, and %q in:\n%s", cmd, err, succeeds, phrases, &output)
		}
	}
}

func succeeds(t testing.TB, cmd *exec.Cmd, phrases ...string) {
	t.Helper()
	begin(t, cmd)(true, phrases...)
}

func fails(t testing.TB, cmd *exec.Cmd, phrases ...string) {
	t.Helper()
	begin(t, cmd)(false, phrases...)
}

// revive restores a backup, checks the directory and starts a broker on it.
func revive(t *testing.T, backup []byte) *brokertest.Broker {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	cmd := restore(t, "-", dir)
	cmd.Stdin = bytes.NewReader(backup)
	succeeds(t, cmd, "Restored")
	succeeds(t, program(t, "leveret", "check", dir), "No damage")
	b := brokertest.StartIn(t, dir)
	if logs := b.Logs(); strings.Contains(logs, "rebuilding") || strings.Contains(logs, "ERROR") {
		t.Errorf("the restored broker logged:\n%s", logs)
	}
	return b
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func names(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // one that is missing holds nothing
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func expectNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := names(dir); !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", dir, got, want)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// publisher is a channel in confirm mode.
type publisher struct {
	*amqp.Channel
	t testing.TB
}

func newPublisher(t testing.TB, b *brokertest.Broker) publisher {
	p := publisher{b.Channel(), t}
	must(t, p.Confirm(false))
	return p
}

func (p publisher) declare(queue string, arguments amqp.Table) {
	p.t.Helper()
	_, err := p.QueueDeclare(queue, true, false, false, false, arguments)
	must(p.t, err)
}

// send returns when the messages are confirmed.
func (p publisher) send(exchange, key string, headers amqp.Table, bodies ...[]byte) {
	p.t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, body := range bodies {
		confirm, err := p.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: headers, Body: body})
		must(p.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			p.t.Fatal("a message was refused")
		}
	}
}

func (p publisher) count(queue string) int {
	p.t.Helper()
	q, err := p.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(p.t, err)
	return q.Messages
}

// filled starts a broker whose backup is larger than any pipe or socket holds.
func filled(t *testing.T) (*brokertest.Broker, publisher) {
	b := brokertest.Start(t)
	p := newPublisher(t, b)
	p.declare("orders", nil)
	p.send("", "orders", nil, slices.Repeat([][]byte{noise(1 << 20)}, 4)...)
	return b, p
}
