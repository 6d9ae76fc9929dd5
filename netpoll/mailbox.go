package netpoll

import (
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Signals say why a connection is in its loop's mailbox.
const (
	signalOpen     uint32 = 1 << iota // newly accepted
	signalWake                        // call Handler.Wake
	signalInput                       // input is left over from the last read
	signalDeadline                    // closing has taken too long
)

// A mailbox lists the connections that want to run.
type mailbox struct {
	newest atomic.Pointer[Conn] // heads a stack linked by Conn.next
	asleep atomic.Bool          // the loop will not look here again unless the bell rings

	mu     sync.RWMutex // keeps a late ring from reaching a reused descriptor
	closed bool
	bell   int // an edge-triggered eventfd, which never needs reading
}

func (m *mailbox) open() (err error) {
	m.bell, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	return os.NewSyscallError("eventfd", err)
}

// post may be called from any goroutine. Whoever sets the first signal lists the connection.
func (c *Conn) post(signal uint32) {
	if c.signals.Or(signal) == 0 {
		c.loop.mailbox.push(c)
	}
}

func (m *mailbox) push(c *Conn) {
	for {
		previous := m.newest.Load()
		c.next = previous
		if m.newest.CompareAndSwap(previous, c) {
			if previous == nil {
				m.ring()
			}
			return
		}
	}
}

// ring wakes the loop if it sleeps. The caller has first given it a reason.
func (m *mailbox) ring() {
	if !m.asleep.Load() || !m.asleep.Swap(false) {
		return
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if !m.closed {
		one := uint64(1) // the write cannot fail before the 2^64th ring
		_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(m.bell), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	}
}

// deliver runs each listed connection, oldest first. What is posted
// meanwhile to one that has run waits for the next poll.
func (m *mailbox) deliver() {
	var oldest *Conn
	for c := m.newest.Swap(nil); c != nil; {
		c.next, oldest, c = oldest, c, c.next
	}
	for oldest != nil {
		c := oldest
		oldest, c.next = c.next, nil
		// A released connection keeps its signals, so it is never listed again.
		switch {
		case c.state == released:
		case c.busy:
			c.loop.busy = append(c.loop.busy, c)
		default:
			c.runTimed(c.signals.Swap(0))
		}
	}
}

func (m *mailbox) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	return os.NewSyscallError("close", unix.Close(m.bell))
}
