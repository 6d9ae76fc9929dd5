package leveret_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, config leveret.Config) *leveret.Server {
	t.Helper()
	server, err := leveret.Start(config)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

func logsIn(url string) bool {
	conn, err := amqp.Dial(url)
	return err == nil && conn.Close() == nil
}

// footprint is what a broker could leave behind in the process.
type footprint struct{ goroutines, descriptors, mappings, files int }

func measure(t *testing.T) footprint {
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	mappings, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	files, err := os.ReadDir(os.TempDir())
	must(t, err)
	return footprint{runtime.NumGoroutine(), len(descriptors), strings.Count(string(mappings), os.TempDir()), len(files)}
}

func expectNothingLeft(t *testing.T, use func()) {
	t.Setenv("TMPDIR", t.TempDir())
	before := measure(t)
	use()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		after := measure(t)
		// An earlier test's clients may have ended since.
		after.goroutines, after.descriptors = max(after.goroutines, before.goroutines), max(after.descriptors, before.descriptors)
		if after == before {
			return
		}
		if time.Now().After(deadline) {
			stacks := make([]byte, 1<<20)
			t.Fatalf("there was %+v, and is %+v\n%s", before, after, stacks[:runtime.Stack(stacks, true)])
		}
	}
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	expectNothingLeft(t, func() {
		server := start(t, leveret.Config{HTTPListen: []string{"127.0.0.1:0"}})
		ch := openChannel(server.URL())
		_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-message-ttl": 3_600_000})
		must(t, err)
		for _, mode := range []uint8{amqp.Transient, amqp.Persistent} {
			must(t, ch.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: mode}))
		}
		_, _, err = ch.Get("q", false)
		must(t, err)
		response, err := http.Get("http://" + server.HTTPAddresses()[0] + "/healthz")
		must(t, err)
		must(t, response.Body.Close())
		must(t, server.Ping(t.Context()))
		must(t, server.Close())
	})
}

func TestFailedStartLeavesNothingBehind(t *testing.T) {
	expectNothingLeft(t, func() {
		given, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		_, err = leveret.Start(leveret.Config{
			Listeners:  map[leveret.Protocol][]net.Listener{leveret.Metrics: {given}},
			HTTPListen: []string{"127.0.0.1:0", given.Addr().String()},
		})
		if !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("got %v, want the address to be in use", err)
		}
	})
}

func TestFirstUserReplacesGuestInANewDirectoryOnly(t *testing.T) {
	config := leveret.Config{DataDir: t.TempDir(), DefaultUser: "ann@shop", DefaultPass: "p:/?#", DefaultVHost: "/shop 1"}
	server := start(t, config)
	if !logsIn(server.URL()) || logsIn("amqp://guest:guest@"+server.AMQPAddresses()[0]) {
		t.Errorf("%s must log in, and guest must not", server.URL())
	}
	must(t, server.Close())
	config.DefaultPass = "another"
	if logsIn(start(t, config).URL()) {
		t.Error("a later start changed the password")
	}
}

func TestDataDirectoryIsMadePrivate(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o775))
	start(t, leveret.Config{DataDir: dir})
	for path, want := range map[string]fs.FileMode{dir: 0o700, filepath.Join(dir, "control.sock"): 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
		}
	}
}

func TestSharedDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o777|fs.ModeSticky))
	if _, err := leveret.Start(leveret.Config{DataDir: dir}); err == nil || !strings.Contains(err.Error(), "shared") {
		t.Errorf("got %v, want a refusal", err)
	}
	info, err := os.Stat(dir)
	must(t, err)
	if info.Mode().Perm() != 0o777 {
		t.Errorf("its mode became %v", info.Mode())
	}
}

func TestPingFailsOnceClosed(t *testing.T) {
	server := start(t, leveret.Config{})
	must(t, server.Ping(t.Context()))
	must(t, server.Close())
	if err := server.Ping(context.Background()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v, want it closed", err)
	}
}

func BenchmarkStart(b *testing.B) {
	var starting time.Duration
	for b.Loop() {
		began := time.Now()
		server, err := leveret.Start(leveret.Config{})
		starting += time.Since(began)
		must(b, err)
		must(b, server.Close())
	}
	b.ReportMetric(starting.Seconds()*1000/float64(b.N), "ms/start")
}
