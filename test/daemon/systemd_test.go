package daemon

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

// A supervisor is systemd's end of the notification socket.
type supervisor struct {
	*net.UnixConn
	t *testing.T
}

func supervise(t *testing.T, variables ...string) (*process, supervisor) {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{}) // the kernel picks an abstract name
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return prepare(t, append(variables, "NOTIFY_SOCKET="+socket.LocalAddr().String()), "serve").serve(), supervisor{socket, t}
}

func (s supervisor) next(patience time.Duration) string {
	must(s.t, s.SetReadDeadline(time.Now().Add(patience)))
	message := make([]byte, 1024)
	n, _ := s.Read(message)
	return string(message[:max(n, 0)])
}

func (s supervisor) expect(prefix string) {
	s.t.Helper()
	if got := s.next(brokertest.Patience); !strings.HasPrefix(got, prefix) {
		s.t.Fatalf("was told %q, want %q", got, prefix)
	}
}

func TestSystemdHearsOfStartReloadAndStop(t *testing.T) {
	t.Parallel()
	p, systemd := supervise(t)
	systemd.expect("READY=1")
	dial(t, p.url())
	must(t, p.Process.Signal(syscall.SIGHUP))
	systemd.expect("RELOADING=1\nMONOTONIC_USEC=")
	systemd.expect("READY=1")
	p.stop()
	systemd.expect("STOPPING=1")
}

func TestWatchdogGoesHungryWhileTheDiskIsStuck(t *testing.T) {
	t.Parallel()
	p, systemd := supervise(t, "WATCHDOG_USEC=1000000")
	systemd.expect("READY=1")
	systemd.expect("WATCHDOG=1")

	// Opening a pipe that nobody reads blocks, as a write to a dead disk does.
	pipe := filepath.Join(p.Dir, "pipe")
	probe := filepath.Join(p.Dir, "leveret-data", "probe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	must(t, os.Rename(pipe, probe))
	eventually(t, "the watchdog has gone unfed for its whole timeout", func() bool { return systemd.next(time.Second) == "" })
	p.awaitOutput("the disk or the log does not answer")

	reader, err := os.OpenFile(probe, os.O_RDWR, 0)
	must(t, err)
	defer reader.Close()
	systemd.expect("WATCHDOG=1")
}

// activate passes a listening socket for each name, as systemd does.
func activate(t *testing.T, names ...string) (p *process, addresses []string) {
	p = prepare(t, []string{"LISTEN_FDNAMES=" + strings.Join(names, ":"), "LISTEN_FDS=" + strconv.Itoa(len(names))}, "serve")
	for range names {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		file, err := listener.File()
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		p.ExtraFiles, addresses = append(p.ExtraFiles, file), append(addresses, listener.Addr().String())
		must(t, listener.Close())
	}
	return p.throughShell("export LISTEN_PID=$$"), addresses
}

func TestInheritedSocketsAreServedByName(t *testing.T) {
	t.Parallel()
	p, addresses := activate(t, "metrics", "amqp", "amqp")
	p.serve()
	if status, _ := get(t, http.DefaultClient, "http://"+addresses[0]+"/metrics"); status != http.StatusOK {
		t.Errorf("/metrics answered %d", status)
	}
	dial(t, "amqp://"+addresses[1])
	dial(t, "amqp://"+addresses[2])
	if n := strings.Count(p.output(), "AMQP listening"); n != 2 || p.address("HTTP") == "" {
		t.Error("inherited sockets must replace the addresses of their own protocol, and no others")
	}
	p.stop()
}

func TestInheritedSocketNeedsAKnownName(t *testing.T) {
	t.Parallel()
	p, _ := activate(t, "leveret.socket")
	p.expectExit(false, `"leveret.socket"`, "amqps")
}
