package netpoll

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func openDescriptors() int { return len(must(os.ReadDir("/proc/self/fd"))) }

func TestServerCloseLeavesNothing(t *testing.T) {
	forTransports(t, "over", func(t *testing.T, secure bool) {
		listen().Close() // Go's own poller stays open once used
		descriptors, goroutines := openDescriptors(), runtime.NumGoroutine()
		f := newFixture(t, secure, Options{Loops: 3})
		c, a := f.connect(script{open: func(c *Conn) { c.WakeAfter(time.Hour) }})
		if !secure {
			f.cast(script{})
		}
		silent := f.dial(f.listener) // with TLS, stuck in the handshake
		f.eventually("it is accepted", func() bool { return f.server.loops[1].load.Load() == 1 })

		f.check(f.server.Close())
		if len(a.closed) != 1 {
			t.Fatal("Close returned before Closed was called")
		}
		f.expectClosed(a, nil)
		a.conn.Wake()
		f.check(await(f, f.served))
		for _, c := range []net.Conn{c, silent} {
			f.expectEOF(c)
			c.Close()
		}
		if now := openDescriptors(); now > descriptors {
			t.Errorf("%d descriptors are open, and %d were before", now, descriptors)
		}
		f.eventually("goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}

func TestConnectionsOutliveTheirListener(t *testing.T) {
	f := newFixture(t, false, Options{})
	c, _ := f.connect(echo)
	f.check(f.listener.Close())
	f.check(await(f, f.served))
	f.ping(c)

	second := must(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	go func() { f.served <- f.server.Serve(second, f.open) }()
	f.cast(echo)
	local := must(net.Dial("unix", second.Addr().String()))
	defer local.Close()
	f.ping(local)
}

func TestConnectionsGoToTheLeastLoadedLoop(t *testing.T) {
	f := newFixture(t, false, Options{Loops: 2})
	_, first := f.connect(echo)
	c, second := f.connect(echo)
	f.check(c.Close())
	f.eventually("the place is free", func() bool { return second.conn.loop.load.Load() == 0 })
	if _, third := f.connect(echo); third.conn.loop == first.conn.loop {
		t.Error("the empty loop was passed over")
	}
}

func TestConnectionsBeyondTheLimitAreRefused(t *testing.T) {
	forTransports(t, "over", func(t *testing.T, secure bool) {
		f := newFixture(t, secure, Options{MaxConnections: 1})
		c, a := f.connect(echo)
		f.expectEOF(f.dial(f.listener))
		if !f.log.contains("MaxConnections") {
			t.Error("the log does not name the limit")
		}
		f.check(c.Close())
		f.eventually("the place is free", func() bool { return a.conn.loop.load.Load() == 0 })
		c, _ = f.connect(echo)
		f.ping(c)
	})
}

func TestNegativeOptionsAreRefused(t *testing.T) {
	if _, err := NewServer(Options{Loops: -1}); err == nil || !strings.Contains(err.Error(), "Loops (-1)") {
		t.Errorf("NewServer returned %v", err)
	}
}

func TestFailedHandshakesAreClosed(t *testing.T) {
	f := newFixture(t, true, Options{})
	config, _ := tlsConfigs()
	hasty := listen()
	go func() { _ = f.server.ServeTLS(hasty, config, 10*time.Millisecond, f.open) }()
	f.expectEOF(f.dial(hasty))

	plain := f.dial(f.listener)
	f.write(plain, []byte("hello, no TLS here"))
	f.expectEOF(plain)
	f.eventually("both are logged and released", func() bool {
		return f.log.contains("deadline exceeded") && f.log.contains("does not look like") && f.server.loops[0].load.Load() == 0
	})
}

// A tricklingConn splits TLS records across reads, by waiting for the loop between their parts.
type tricklingConn struct {
	net.Conn
	pause func()
}

func (c *tricklingConn) Write(p []byte) (int, error) {
	for _, part := range [][]byte{p[:2], p[2 : len(p)-1], p[len(p)-1:]} {
		if _, err := c.Conn.Write(part); err != nil {
			return 0, err
		}
		c.pause()
	}
	return len(p), nil
}

func TestTLSRecordsMayArriveInPieces(t *testing.T) {
	f := newFixture(t, true, Options{})
	f.cast(echo)
	transport := &tricklingConn{f.dial(f.listener), func() {}}
	c := f.secured(transport)
	await(f, f.opened)
	transport.pause = f.settle
	f.ping(c)
	f.ping(c)
}

// The descriptor limit is the whole process's, so the test runs in one of its own.
func TestDescriptorShortagePausesOnlyAccepting(t *testing.T) {
	const variable = "NETPOLL_TEST_FAILING_CALL"
	failing := os.Getenv(variable)
	if failing == "" {
		for _, call := range []string{"accept4", "dup"} {
			child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+call, "GORACE=atexit_sleep_ms=0")
			if output, err := child.CombinedOutput(); err != nil {
				t.Errorf("when %s fails: %v\n%s", call, err, output)
			}
		}
		return
	}

	f := newFixture(t, false, Options{})
	established, _ := f.connect(echo)
	l := listen()
	waiting := f.dial(l)
	f.check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
	var hoard []int
	for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
		hoard = append(hoard, fd)
	}
	if failing == "dup" {
		f.check(unix.Close(hoard[0]))
		hoard = hoard[1:]
	}
	f.cast(echo)
	go func() { _ = f.server.Serve(l, f.open) }()
	f.eventually("accepting pauses", func() bool { return f.log.contains(failing + ": too many open files") })
	f.ping(established)
	for _, fd := range hoard {
		f.check(unix.Close(fd))
	}
	f.ping(waiting)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	f := newFixture(t, false, Options{})
	// Echoing all but the last byte keeps some input left over.
	c, a := f.connect(script{
		receive: func(c *Conn, data []byte) int { return echo.receive(c, data[:len(data)-1]) },
		wake: func(c *Conn) {
			send(c, large[:fullOutputBytes/4])
			c.WakeAfter(time.Hour)
		},
	})
	f.write(c, []byte{0})
	reply := make([]byte, 1000+fullOutputBytes/4)
	allocations := testing.AllocsPerRun(200, func() {
		must(c.Write(large[:1000]))
		a.conn.Wake()
		must(io.ReadFull(c.Conn, reply))
	})
	if allocations > 0 {
		t.Errorf("%v allocations a round trip", allocations)
	}
}

func heapBytes() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

type bareEcho struct{ *Conn }

func (e bareEcho) Receive(data []byte) int { return echo.receive(e.Conn, data) }
func (bareEcho) Wake()                     {}
func (bareEcho) Closed(error)              {}

func TestIdleConnectionsAreSmall(t *testing.T) {
	const count = 300
	f := newFixture(t, false, Options{})
	l := listen()
	go func() { _ = f.server.Serve(l, func(c *Conn) Handler { return bareEcho{c} }) }()
	before := heapBytes()
	for range count {
		c := must(net.Dial("tcp", l.Addr().String()))
		f.ping(c)
		defer must(duplicate(c)).close() // keeps the connection without the client's heap
		f.check(c.Close())
	}
	each := (heapBytes() - before) / count
	t.Logf("%d bytes a connection", each)
	if each > 768 {
		t.Errorf("an idle connection holds %d bytes", each)
	}
}

func TestOversizedBuffersAreDropped(t *testing.T) {
	f := newFixture(t, false, Options{})
	before := heapBytes()
	c, _ := f.connect(script{open: func(c *Conn) { send(c, large) }})
	f.expect(c, large)
	f.eventually("the buffer is freed", func() bool { return heapBytes() < before+len(large)/2 })
}

func TestIdleServerDoesNotSpin(t *testing.T) {
	f := newFixture(t, false, Options{})
	f.connectPaused()
	var stalled atomic.Bool
	f.connect(script{open: func(c *Conn) { send(c, large); c.Wake() }, wake: func(c *Conn) { stalled.Store(c.Stalled()) }})
	f.eventually("a connection stalls", stalled.Load)
	f.eventually("the process is idle", func() bool {
		var before, after unix.Timespec
		f.check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
		time.Sleep(200 * time.Millisecond)
		f.check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
		return time.Duration(after.Nano()-before.Nano()) < 2*time.Millisecond
	})
}

func BenchmarkEcho(b *testing.B) {
	for _, run := range []struct {
		name   string
		secure bool
		size   int
	}{{"plain/64B", false, 64}, {"plain/256KiB", false, 256 << 10}, {"tls/64B", true, 64}, {"tls/256KiB", true, 256 << 10}} {
		b.Run(run.name, func(b *testing.B) {
			c, _ := newFixture(b, run.secure, Options{}).connect(echo)
			message := noise(run.size)
			b.SetBytes(int64(run.size))
			b.ReportAllocs()
			for b.Loop() {
				must(c.Write(message))
				must(io.ReadFull(c.Conn, message))
			}
		})
	}
}
