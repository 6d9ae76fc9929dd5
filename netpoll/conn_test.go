package netpoll

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// large is more than the kernel buffers for a connection that is not being read.
var large = noise(24 << 20)

const testInputLimit = 1 << 20

func TestContract(t *testing.T) {
	for name, test := range map[string]func(*fixture){
		"DescribesItself":                    describesItself,
		"FramesSurviveAnySplit":              framesSurviveAnySplit,
		"InputBeforeFINIsDelivered":          inputBeforeFINIsDelivered,
		"InputOutlivesFailedWrite":           inputOutlivesFailedWrite,
		"UnconsumedInputIsBounded":           unconsumedInputIsBounded,
		"PauseHoldsThePeerBack":              pauseHoldsThePeerBack,
		"ResumeOffersTheRestAgain":           resumeOffersTheRestAgain,
		"PausedConnectionNoticesClose":       pausedConnectionNoticesClose,
		"PausedConnectionNoticesReset":       pausedConnectionNoticesReset,
		"FullOutputWakesWhenDrained":         fullOutputWakesWhenDrained,
		"PeerThatNeverReadsIsNotRead":        peerThatNeverReadsIsNotRead,
		"CloseFlushesDespiteUnreadInput":     closeFlushesDespiteUnreadInput,
		"CloseGivesUpOnPeerThatNeverReads":   closeGivesUpOnPeerThatNeverReads,
		"PanicClosesOneConnection":           panicClosesOneConnection,
		"WakesInOneRoundMerge":               wakesInOneRoundMerge,
		"WakeNowBorrowsASleepingLoop":        wakeNowBorrowsASleepingLoop,
		"NoWakeIsLost":                       noWakeIsLost,
		"WakeAfterReplacesTheTimer":          wakeAfterReplacesTheTimer,
		"SelfWakingConnectionStarvesNoOther": selfWakingConnectionStarvesNoOther,
		"StaleEventsAreHarmless":             staleEventsAreHarmless,
	} {
		forTransports(t, name, func(t *testing.T, secure bool) {
			test(newFixture(t, secure, Options{MaxInputBytes: testInputLimit}))
		})
	}
}

func forTransports(t *testing.T, name string, test func(t *testing.T, secure bool)) {
	t.Run(name+"/plain", func(t *testing.T) { test(t, false) })
	t.Run(name+"/tls", func(t *testing.T) { test(t, true) })
}

func (f *fixture) expectClosed(a *actor, want error) {
	f.Helper()
	if err := await(f, a.closed); !errors.Is(err, want) {
		f.Fatalf("Closed(%v), want %v", err, want)
	}
}

func describesItself(f *fixture) {
	c, a := f.connect(script{receive: echo.receive, open: func(c *Conn) {
		if state := c.TLS(); (state != nil && state.ServerName == "localhost") != f.secure {
			f.Errorf("TLS() = %v", state)
		}
		if on, err := unix.GetsockoptInt(int(c.socket), unix.IPPROTO_TCP, unix.TCP_NODELAY); on == 0 {
			f.Errorf("TCP_NODELAY is off (%v)", err)
		}
		send(c, []byte("hi"))
	}})
	f.expect(c, []byte("hi"))
	f.ping(c)
	f.eventually("bytes are counted", func() bool { return a.conn.BytesIn() == 4 && a.conn.BytesOut() == 6 })
	if a.conn.RemoteAddr().String() != c.LocalAddr().String() || a.conn.LocalAddr().String() != c.RemoteAddr().String() {
		f.Errorf("addresses are %v and %v", a.conn.LocalAddr(), a.conn.RemoteAddr())
	}
}

func framesSurviveAnySplit(f *fixture) {
	c, _ := f.connect(script{receive: func(c *Conn, data []byte) (consumed int) {
		for len(data)-consumed >= 4 {
			end := consumed + 4 + int(binary.BigEndian.Uint32(data[consumed:]))
			if end > len(data) {
				break
			}
			send(c, data[consumed:end])
			consumed = end
		}
		return consumed
	}})
	random := rand.New(rand.NewPCG(1, 2))
	var stream []byte
	for i := range 300 {
		size := random.IntN(1 << random.IntN(21))
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(size)), large[i:i+size]...)
	}
	go func() {
		for rest := stream; len(rest) > 0; {
			n, err := c.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(20)))])
			if err != nil {
				return
			}
			rest = rest[n:]
		}
	}()
	f.expect(c, stream)
}

func inputBeforeFINIsDelivered(f *fixture) {
	c, a := f.connect(echo)
	data := large[:3<<20]
	f.write(c, data)
	f.check(c.tcp.CloseWrite())
	f.expect(c, data)
	f.expectEOF(c)
	f.expectClosed(a, io.EOF)
}

func inputOutlivesFailedWrite(f *fixture) {
	entered, gone := make(chan bool), make(chan bool)
	var received []byte
	c, a := f.connect(script{
		wake: func(c *Conn) {
			entered <- true
			<-gone
			send(c, []byte("too late"))
		},
		receive: func(_ *Conn, data []byte) int {
			received = append(received, data...)
			return len(data)
		},
	})
	a.conn.Wake()
	await(f, entered)
	f.write(c, []byte("last words"))
	f.reset(c)
	close(gone)
	f.expectClosed(a, unix.ECONNRESET)
	if string(received) != "last words" {
		f.Errorf("received %q", received)
	}
}

func (f *fixture) reset(c client) {
	f.check(c.tcp.SetLinger(0))
	f.check(c.tcp.Close())
}

func unconsumedInputIsBounded(f *fixture) {
	c, a := f.connect(script{receive: func(*Conn, []byte) int { return 0 }})
	f.write(c, large[:testInputLimit])
	f.eventually("all is read", func() bool { return a.conn.BytesIn() == testInputLimit })
	f.settle()
	if len(a.closed) > 0 {
		f.Fatal("closed at the limit, not beyond it")
	}
	f.write(c, []byte{0})
	f.expectClosed(a, ErrInputLimit)
	f.expectEOF(c)
}

func pauseHoldsThePeerBack(f *fixture) {
	c, a := f.connect(script{open: (*Conn).PauseReading, wake: (*Conn).ResumeReading, receive: echo.receive})
	written := f.writeUntilBlocked(c, a, large)
	if a.conn.BytesIn() > 0 || len(written) > 0 {
		f.Fatalf("read %d bytes while paused", a.conn.BytesIn())
	}
	a.conn.Wake()
	f.expect(c, large)
	f.check(await(f, written))
}

func resumeOffersTheRestAgain(f *fixture) {
	c, a := f.connect(script{wake: (*Conn).ResumeReading, receive: func(c *Conn, data []byte) int {
		send(c, data)
		c.PauseReading()
		c.PauseReading()
		return 1
	}})
	f.write(c, []byte("abc"))
	for _, offered := range []string{"abc", "bc", "c"} {
		f.expect(c, []byte(offered))
		a.conn.Wake()
	}
	f.ping(c)
}

func (f *fixture) connectPaused() (client, *actor) {
	c, a := f.connect(script{open: (*Conn).PauseReading, receive: func(*Conn, []byte) int {
		f.Error("Receive was called while paused")
		return 0
	}})
	f.write(c, []byte("unread"))
	return c, a
}

func pausedConnectionNoticesClose(f *fixture) {
	c, a := f.connectPaused()
	f.check(c.Close())
	f.expectClosed(a, io.EOF)
}

func pausedConnectionNoticesReset(f *fixture) {
	c, a := f.connectPaused()
	f.reset(c)
	f.expectClosed(a, unix.ECONNRESET)
}

func fullOutputWakesWhenDrained(f *fixture) {
	const piece = 1 << 10
	rest := large
	produce := func(c *Conn) {
		for len(rest) > 0 && !c.Full() {
			send(c, rest[:piece])
			rest = rest[piece:]
		}
		if len(c.Output()) >= fullOutputBytes+piece {
			f.Errorf("%d bytes are pending", len(c.Output()))
		}
	}
	var stalled atomic.Bool
	c, _ := f.connect(script{open: produce, wake: produce, receive: func(c *Conn, data []byte) int {
		stalled.Store(c.Stalled())
		return len(data)
	}})
	becomes := func(want bool) func() bool {
		return func() bool {
			f.write(c, []byte("?"))
			return stalled.Load() == want
		}
	}
	f.eventually("the socket stalls", becomes(true))
	f.expect(c, large)
	f.eventually("the stall ends", becomes(false))
}

func peerThatNeverReadsIsNotRead(f *fixture) {
	c, a := f.connect(echo)
	written := f.writeUntilBlocked(c, a, large)
	if pending := a.conn.BytesIn() - a.conn.BytesOut(); pending > floodOutputBytes+readBufferBytes {
		f.Fatalf("%d bytes are pending", pending)
	}
	f.expect(c, large)
	f.check(await(f, written))
}

func closeFlushesDespiteUnreadInput(f *fixture) {
	farewell := large[:6<<20]
	c, a := f.connect(script{
		wake: func(*Conn) { f.Error("Wake was called after Close") },
		receive: func(c *Conn, _ []byte) int {
			send(c, farewell)
			c.Close()
			c.Wake()
			return 0
		},
	})
	f.write(c, large[:1<<20])
	f.expect(c, farewell)
	f.expectEOF(c)
	f.expectClosed(a, nil)
}

func closeGivesUpOnPeerThatNeverReads(f *fixture) {
	_, a := f.connect(script{open: func(c *Conn) {
		send(c, large)
		c.Close()
	}})
	f.expectClosed(a, nil)
	f.eventually("the socket is released", func() bool { return a.conn.loop.load.Load() == 0 })
}

func panicClosesOneConnection(f *fixture) {
	bystander, _ := f.connect(echo)
	fail := func(c *Conn) {
		send(c, []byte("half a mess"))
		panic("boom")
	}
	for want, s := range map[string]script{
		"boom":         {wake: fail, open: (*Conn).Wake},
		"conn_test.go": {receive: func(c *Conn, _ []byte) int { fail(c); return 0 }},
		"out of range": {receive: func(_ *Conn, data []byte) int { return len(data) + 1 }},
	} {
		c, a := f.connect(s)
		f.write(c, []byte("x"))
		if err := await(f, a.closed); err == nil || !strings.Contains(err.Error(), want) {
			f.Errorf("Closed(%v), want it to mention %q", err, want)
		}
		f.expectEOF(c)
	}
	c, _ := f.connect(script{open: fail})
	f.expectEOF(c)
	if !f.log.contains("boom") {
		f.Error("a panic in open was not logged")
	}
	f.ping(bystander)
}

func wakesInOneRoundMerge(f *fixture) {
	woken, target := f.connect(script{receive: echo.receive, wake: func(c *Conn) { send(c, []byte("w")) }})
	f.connect(script{open: func(*Conn) {
		for range 100 {
			target.conn.Wake()
		}
	}})
	f.expect(woken, []byte("w"))
	f.settle()
	f.ping(woken)
}

func noWakeIsLost(f *fixture) {
	var wakers sync.WaitGroup
	for range 4 {
		woken := make(chan bool, 1)
		_, a := f.connect(script{wake: func(*Conn) { woken <- true }})
		wakers.Go(func() {
			for range 500 {
				a.conn.Wake()
				await(f, woken)
			}
		})
	}
	wakers.Wait()
}

func wakeAfterReplacesTheTimer(f *fixture) {
	const delay = 300 * time.Millisecond
	started := time.Now()
	c, _ := f.connect(script{
		open: func(c *Conn) {
			c.WakeAfter(time.Hour)
			c.WakeAfter(delay - 50*time.Millisecond)
			c.WakeAfter(delay)
		},
		wake: func(c *Conn) { send(c, []byte("w")) },
	})
	f.expect(c, []byte("w"))
	if waited := time.Since(started); waited < delay {
		f.Errorf("woken after %v, want %v", waited, delay)
	}
}

func selfWakingConnectionStarvesNoOther(f *fixture) {
	var wakes atomic.Int64
	busy, _ := f.connect(script{open: (*Conn).Wake, receive: echo.receive, wake: func(c *Conn) {
		wakes.Add(1)
		c.Wake()
	}})
	f.eventually("it spins", func() bool { return wakes.Load() > 100 })
	f.settle()
	f.ping(busy)
}

func staleEventsAreHarmless(f *fixture) {
	_, paused := f.connect(script{open: (*Conn).PauseReading})
	reader, reading := f.connect(echo)
	_, sender := f.connect(script{wake: func(c *Conn) {
		for _, a := range []*actor{paused, reading} {
			a.conn.notice(unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLERR | unix.EPOLLHUP | unix.EPOLLRDHUP)
		}
		c.Close()
	}})
	sender.conn.Wake()
	f.expectClosed(sender, nil)
	f.ping(reader)
	if len(paused.closed) > 0 {
		f.Error("a stale event closed a paused connection")
	}
}

func TestBufferMovesLinearlyManyBytes(t *testing.T) {
	const size = 128 << 10
	var spare freeList
	var b buffer
	moved := 0
	for i := range size {
		before := b.data
		b.add(&spare, large[i:i+1])
		b.shrink(&spare)
		if i > 0 && &before[0] != &b.data[0] {
			moved += i
		}
	}
	for i := range size - 1 {
		b.consume(&spare, 1)
		before := &b.data[0]
		b.lend(&spare)
		if before != &b.data[0] {
			moved += len(b.data)
		}
		if i%1000 == 0 && !bytes.Equal(b.data, large[i+1:size]) {
			t.Fatalf("the content is wrong after %d bytes", i)
		}
	}
	if moved > 5*size {
		t.Errorf("moved %d bytes to queue %d", moved, size)
	}
}

func wakeNowBorrowsASleepingLoop(f *fixture) {
	var wakes atomic.Int64
	client, a := f.connect(script{wake: func(c *Conn) {
		wakes.Add(1)
		send(c, []byte{'w'})
	}})
	// While the loop is awake the call goes through the mailbox, so it may take a few tries.
	for inline, tries := false, 0; !inline; tries++ {
		if tries == 1000 {
			f.Fatal("WakeNow never ran the handler itself")
		}
		before := wakes.Load()
		a.conn.WakeNow()
		inline = wakes.Load() > before
		if _, err := io.ReadFull(client, make([]byte, 1)); err != nil {
			f.Fatal(err)
		}
	}
}
