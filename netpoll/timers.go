package netpoll

import (
	"container/heap"
	"sync"
	"time"
)

// longestWait keeps a time from overflowing.
const longestWait = 100 * 365 * 24 * time.Hour

// timers signals a loop's connections when their times come. A [time.Timer] for each would take ten times the memory.
type timers struct {
	mu      sync.Mutex // also guards each connection's timer
	waiting timerHeap
	clock   *time.Timer // fires no later than the first is due
}

// A timer is one connection's place among them.
type timer struct {
	at     time.Duration // since the epoch
	signal uint32        // 0 while it is not set
	index  int32
}

// set replaces a connection's timer.
func (t *timers) set(c *Conn, after time.Duration, signal uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, wasSet := time.Since(epoch), c.timer.signal != 0
	c.timer.at, c.timer.signal = now+min(after, longestWait), signal
	if wasSet {
		heap.Fix(&t.waiting, int(c.timer.index))
	} else {
		heap.Push(&t.waiting, c)
	}
	switch {
	case t.clock == nil:
		t.clock = time.AfterFunc(after, t.fire)
	case t.waiting[0] == c:
		t.clock.Reset(after)
	}
}

func (t *timers) stop(c *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.timer.signal == 0 {
		return
	}
	heap.Remove(&t.waiting, int(c.timer.index))
	c.timer.signal = 0
	if len(t.waiting) == 0 {
		t.clock.Stop()
	}
}

func (t *timers) fire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Since(epoch)
	for len(t.waiting) > 0 {
		c := t.waiting[0]
		if c.timer.at > now {
			t.clock.Reset(c.timer.at - now)
			return
		}
		heap.Pop(&t.waiting)
		c.post(c.timer.signal)
		c.timer.signal = 0
	}
}

type timerHeap []*Conn

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].timer.at < h[j].timer.at }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer.index, h[j].timer.index = int32(i), int32(j)
}

func (h *timerHeap) Push(c any) {
	c.(*Conn).timer.index = int32(len(*h))
	*h = append(*h, c.(*Conn))
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return c
}
