package netpoll

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/internal/nap"
)

const (
	readBufferBytes = 256 << 10
	trimDelay       = time.Second // how long a loop keeps more spare buffers than spareBytes
)

// A loop is one goroutine that serves its connections one after another.
type loop struct {
	// Used by any goroutine.
	server        *Server
	mailbox       mailbox
	timers        timers
	load          atomic.Int32 // connections reserved and not yet released
	stopRequested atomic.Bool
	trimRequested atomic.Bool
	pings         chan chan struct{} // the loop closes each

	// Owned by the loop's goroutine.
	poller   poller
	busyPoll busyPoll
	slice    nap.TimeSlice
	busy     []*Conn // the busy connections that want to run, next first
	stopping bool

	// mu is held by whoever serves the loop's connections: its goroutine, or one in WakeNow.
	// It guards the rest, and the connections.
	mu         sync.Mutex
	conns      []*Conn // by descriptor
	input      []byte  // every connection reads into it
	ciphertext []byte  // the same for TLS records; made on first use
	spare      freeList
	trimTimer  *time.Timer // nil unless a trim is due
}

func newLoop(server *Server) (*loop, error) {
	l := &loop{server: server, pings: make(chan chan struct{}, 1), input: make([]byte, readBufferBytes)}
	if err := l.poller.open(); err != nil {
		return nil, err
	}
	if err := l.mailbox.open(); err != nil {
		return nil, errors.Join(err, l.poller.close())
	}
	if err := l.poller.add(l.mailbox.bell, unix.EPOLLIN); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *loop) run() error {
	for !l.stopping || l.load.Load() > 0 {
		events, err := l.nextEvents()
		if err != nil {
			err = fmt.Errorf("netpoll: event loop failed: %w", err)
			l.mu.Lock() // for good
			l.endAll(err, signalDeadline)
			return errors.Join(err, l.close())
		}
		if len(events) > 0 || l.summoned() {
			l.busyPoll.endWait()
			l.serve(events)
		}
	}
	l.mu.Lock() // for good
	return l.close()
}

// nextEvents sleeps only if the loop has nothing else to do.
func (l *loop) nextEvents() ([]unix.EpollEvent, error) {
	if l.summoned() {
		return l.poller.poll()
	}
	// The loop keeps its processor while it polls or sleeps, and so does the thread that syncs.
	if runtime.GOMAXPROCS(0) <= l.server.options.Loops+1 {
		runtime.Gosched()
	} else if l.server.options.BusyPoll && l.busyPoll.again() {
		return l.poller.poll()
	}
	l.slice.Renew()
	l.mailbox.asleep.Store(true)
	defer l.mailbox.asleep.Store(false)
	if l.summoned() { // by someone who saw it awake, and so did not ring
		return l.poller.poll()
	}
	return l.poller.wait()
}

// summoned reports whether the loop has work that no socket will announce.
func (l *loop) summoned() bool {
	stop := l.stopRequested.Load() && (!l.stopping || l.load.Load() == 0)
	return stop || l.mailbox.newest.Load() != nil || len(l.busy) > 0 || l.trimRequested.Load() || len(l.pings) > 0
}

// serve runs the connections that have events, then those in the mailbox, then some of the busy ones.
func (l *loop) serve(events []unix.EpollEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		if fd := int(event.Fd); fd != l.mailbox.bell && l.conns[fd] != nil {
			l.conns[fd].notice(event.Events)
		}
	}
	// Read first: every connection is posted before the request to stop, so none is missed.
	stop := l.stopRequested.Load()
	l.mailbox.deliver()
	l.serveBusy()
	l.trim()
	if len(l.pings) > 0 {
		close(<-l.pings)
	}
	if stop && !l.stopping {
		l.stopping = true
		l.endAll(nil, 0)
	}
}

func (l *loop) trim() {
	if l.trimRequested.Load() {
		l.trimRequested.Store(false)
		l.spare, l.trimTimer = freeList{}, nil
	}
	if l.spare.bytes > spareBytes && l.trimTimer == nil {
		l.trimTimer = time.AfterFunc(trimDelay, l.requestTrim)
	}
}

func (l *loop) register(c *Conn) error {
	fd := int(c.socket)
	if missing := fd + 1 - len(l.conns); missing > 0 {
		l.conns = append(l.conns, make([]*Conn, missing)...)
	}
	l.conns[fd] = c
	return l.poller.add(fd, readEvents|unix.EPOLLOUT|unix.EPOLLRDHUP)
}

func (l *loop) endAll(cause error, signals uint32) {
	for _, c := range l.conns {
		if c != nil {
			c.end(cause)
			c.run(signals)
		}
	}
}

func (l *loop) requestTrim() {
	l.trimRequested.Store(true)
	l.mailbox.ring()
}

func (l *loop) stop() {
	l.stopRequested.Store(true)
	l.mailbox.ring()
}

func (l *loop) close() error {
	if l.trimTimer != nil {
		l.trimTimer.Stop()
	}
	return errors.Join(l.mailbox.close(), l.poller.close())
}
