// Package brokertest runs the built leveret binary for tests that drive it from outside.
//
// A package that uses it calls [Main] from TestMain. Each [Broker] is a process with its
// own directory and ports, so tests may run in parallel; a Broker's methods belong to the
// goroutine of the test that started it.
package brokertest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Patience bounds each wait for something that should happen at once. It is long
// because it only ever runs out in a failing test, and machines can be busy.
const Patience = time.Minute

// A Broker is a "leveret serve" process. When the test ends it is stopped as by Stop,
// and its log is shown if the test failed.
type Broker struct {
	URL      string // amqp://guest:guest@127.0.0.1:PORT/
	HTTPURL  string // http://127.0.0.1:PORT
	AMQPAddr string // 127.0.0.1:PORT
	HTTPAddr string // 127.0.0.1:PORT
	Dir      string // the data directory
	Pid      int    // of the latest process

	Args    []string // added to "leveret serve" at each start
	Wrapper []string // a command that becomes the broker, such as nsenter

	t       testing.TB
	logPath string
	paused  bool
	cmd     *exec.Cmd     // nil while stopped
	exited  chan struct{} // closed once cmd has been waited for
}

// Start runs a broker on an empty directory and free ports, and returns once it is
// ready. The arguments are added to "leveret serve".
func Start(t testing.TB, args ...string) *Broker {
	t.Helper()
	return StartIn(t, t.TempDir(), args...)
}

// StartIn is Start on the given data directory.
func StartIn(t testing.TB, dir string, args ...string) *Broker {
	t.Helper()
	b := New(t, dir, args...)
	b.Restart()
	return b
}

// New returns a broker that is stopped. Its fields may be changed whenever it is.
func New(t testing.TB, dir string, args ...string) *Broker {
	t.Helper()
	b := &Broker{
		AMQPAddr: ReserveAddress(t),
		HTTPAddr: ReserveAddress(t),
		Dir:      dir,
		Args:     args,
		t:        t,
		logPath:  WriteFile(t, ""),
	}
	b.URL, b.HTTPURL = "amqp://guest:guest@"+b.AMQPAddr+"/", "http://"+b.HTTPAddr
	t.Cleanup(b.finish)
	return b
}

// Running reports whether the broker has been started, and not stopped or killed since.
func (b *Broker) Running() bool { return b.cmd != nil }

// Pause returns when every thread of the broker has stopped.
func (b *Broker) Pause() {
	b.t.Helper()
	Must(b.t, syscall.Kill(b.Pid, syscall.SIGSTOP))
	Must(b.t, unix.Waitid(unix.P_PID, b.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil))
	b.paused = true
}

// Resume undoes Pause.
func (b *Broker) Resume() {
	b.t.Helper()
	Must(b.t, syscall.Kill(b.Pid, syscall.SIGCONT))
	b.paused = false
}

// Stop sends SIGTERM and fails the test unless the broker exits with status 0.
func (b *Broker) Stop() {
	b.t.Helper()
	if state := b.end(syscall.SIGTERM); !state.Success() {
		b.t.Errorf("broker ended with %q, want exit status 0 after SIGTERM", state)
	}
}

// Kill sends SIGKILL and waits until the process is gone.
func (b *Broker) Kill() {
	b.t.Helper()
	if state := b.end(syscall.SIGKILL); state.Exited() {
		b.t.Errorf("broker ended with %q before it was killed", state)
	}
}

// Restart stops the broker if it is running, then starts it with the same directory,
// ports and arguments.
func (b *Broker) Restart() {
	b.t.Helper()
	if b.cmd != nil {
		b.Stop()
	}
	b.start()
}

// Serve prepares the command that Restart would run.
func (b *Broker) Serve(ctx context.Context) *exec.Cmd {
	b.t.Helper()
	serve := []string{Build(b.t, "cmd/leveret"), "serve", "--data-dir", b.Dir, "--amqp-listen", b.AMQPAddr, "--http-listen", b.HTTPAddr}
	argv := slices.Concat(b.Wrapper, serve, b.Args)
	return Command(ctx, argv[0], argv[1:]...)
}

// Logs returns what the broker has written to standard error, across restarts.
func (b *Broker) Logs() string {
	b.t.Helper()
	logs, err := os.ReadFile(b.logPath)
	if err != nil {
		b.t.Fatal(err)
	}
	return string(logs)
}

// AwaitLogs returns Logs once it holds a text so many times. Events are logged a moment after they happen.
func (b *Broker) AwaitLogs(text string, times int) (logs string) {
	b.t.Helper()
	Eventually(b.t, fmt.Sprintf("%q, %d times in the log", text, times), func() bool {
		logs = b.Logs()
		return strings.Count(logs, text) >= times
	})
	return logs
}

func (b *Broker) start() {
	b.t.Helper()
	logFile, err := os.OpenFile(b.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		b.t.Fatal(err)
	}
	defer logFile.Close()

	// Not the test's context: that ends before the cleanup that stops the broker in order.
	cmd := b.Serve(context.Background())
	cmd.Stderr = logFile
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		b.t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}

	watchdog := time.AfterFunc(Patience, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) })
	defer watchdog.Stop()
	lines := bufio.NewScanner(stdout)
	var banner []string
	for lines.Scan() && lines.Text() != "Leveret is ready" {
		banner = append(banner, lines.Text())
	}
	if lines.Text() != "Leveret is ready" {
		b.t.Fatalf("broker ended with %v before it was ready; it printed %q", cmd.Wait(), banner)
	}

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for lines.Scan() { // a full pipe would block the broker
		}
		_ = cmd.Wait() // end reads the outcome from ProcessState
	}()
	b.cmd, b.exited, b.Pid = cmd, exited, cmd.Process.Pid
}

func (b *Broker) end(signal syscall.Signal) *os.ProcessState {
	b.t.Helper()
	cmd := b.cmd
	if cmd == nil {
		b.t.Fatal("broker is not running")
	}
	b.cmd = nil
	_ = cmd.Process.Signal(signal) // fails only if it has exited, which the state shows
	if b.paused {
		b.paused = false
		_ = cmd.Process.Signal(syscall.SIGCONT)
	}
	select {
	case <-b.exited:
	case <-time.After(Patience):
		_ = cmd.Process.Signal(syscall.SIGQUIT) // puts its stacks in the log
		<-b.exited
	}
	return cmd.ProcessState
}

func (b *Broker) finish() {
	if b.cmd != nil {
		b.Stop()
	}
	logs := b.Logs()
	// A killed process has no exit status to report a race with.
	if strings.Contains(logs, "WARNING: DATA RACE") {
		b.t.Error("broker has a data race")
	}
	if b.t.Failed() {
		b.t.Logf("broker log:\n%s", logs)
	}
}
