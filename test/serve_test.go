package test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestHealthCheckAnswersOnceReady(t *testing.T) {
	t.Parallel()
	response, err := http.Get(brokertest.Start(t).HTTPURL + "/healthz")
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("GET /healthz: %s, want 200", response.Status)
	}
}

func TestServeCreatesItsDataDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "not", "there")
	brokertest.StartIn(t, dir)
	_, err := os.ReadDir(dir)
	must(t, err)
}

func TestSIGTERMClosesEveryClientWith320(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	var closes []chan *amqp.Error
	for range 3 {
		closes = append(closes, broker.Dial().NotifyClose(make(chan *amqp.Error, 1)))
	}
	broker.Stop()
	for _, closed := range closes {
		if reason := brokertest.Receive(t, closed); reason.Code != amqp.ConnectionForced || !reason.Server {
			t.Errorf("connection closed with %v, want 320 from the broker", reason)
		}
	}
}

func TestSIGTERMDoesNotWaitForASilentClient(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	silent, err := net.Dial("tcp", broker.AMQPAddr)
	must(t, err)
	defer silent.Close()
	broker.Dial() // accepted after the silent one, so the broker holds both
	broker.Stop()
}

func TestSIGTERMKeepsUnconfirmedMessagesAndAcks(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	ch := broker.Channel()
	_, err := ch.QueueDeclare("kept", true, false, false, false, nil)
	must(t, err)
	for _, body := range []string{"acked", "unacked", "ready"} {
		must(t, ch.Publish("", "kept", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}))
	}
	first, _, err := ch.Get("kept", false)
	must(t, err)
	must(t, first.Ack(false))
	_, _, err = ch.Get("kept", false) // its reply also shows that the ack has arrived
	must(t, err)

	broker.Restart()

	ch = broker.Channel()
	for _, want := range []string{"unacked", "ready", ""} {
		got, _, err := ch.Get("kept", true)
		must(t, err)
		if string(got.Body) != want {
			t.Errorf("got %q after the restart, want %q", got.Body, want)
		}
	}
}

func TestSecondBrokerOnADirectoryIsRefused(t *testing.T) {
	t.Parallel()
	first := brokertest.Start(t)
	expectServeRefused(t, map[string]string{"--data-dir": first.Dir},
		fmt.Sprintf("data directory %s is in use by process %d;", first.Dir, first.Pid))

	_, err := first.Channel().QueueDeclare("unharmed", true, false, false, false, nil)
	must(t, err)
}

func TestServeNamesWhatIsWrongWithItsFlags(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	taken := listener.Addr().String()
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))

	for _, c := range []struct {
		name, flag, value string
		want              []string
	}{
		{"unknown flag", "--amqp-lisen", "127.0.0.1:0", []string{"--amqp-lisen"}},
		{"AMQP address without a port", "--amqp-listen", "127.0.0.1", []string{"127.0.0.1", "port"}},
		{"HTTP address without a port", "--http-listen", "127.0.0.1", []string{"127.0.0.1", "port"}},
		{"port out of range", "--amqp-listen", "127.0.0.1:99999", []string{"99999", "port"}},
		{"AMQP address in use", "--amqp-listen", taken, []string{taken, "in use"}},
		{"HTTP address in use", "--http-listen", taken, []string{taken, "in use"}},
		{"data directory is a file", "--data-dir", file, []string{file, "directory"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			expectServeRefused(t, map[string]string{c.flag: c.value}, c.want...)
		})
	}
}

// expectServeRefused runs "leveret serve" with the overrides laid over flags that work.
// It must fail without claiming to be ready, and its error must hold each phrase.
func expectServeRefused(t *testing.T, overrides map[string]string, phrases ...string) {
	t.Helper()
	flags := map[string]string{"--data-dir": t.TempDir(), "--amqp-listen": "127.0.0.1:0", "--http-listen": "127.0.0.1:0"}
	maps.Copy(flags, overrides)
	args := []string{"serve"}
	for flag, value := range flags {
		args = append(args, flag, value)
	}

	binary := brokertest.Build(t, "cmd/leveret")
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience)
	defer cancel()
	cmd := brokertest.Command(ctx, binary, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() <= 0 || strings.Contains(string(stdout), "Leveret is ready") {
		t.Fatalf("%s was not refused: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(stderr.String(), phrase) {
			t.Errorf("error does not mention %q:\n%s", phrase, &stderr)
		}
	}
}
