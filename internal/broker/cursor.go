package broker

import "github.com/leveretmq/leveret/internal/store"

// A step of a cursor holds the queue's lock for at most this much.
const (
	stepMessages = 512
	stepBytes    = 1 << 20
)

// cursor goes through the messages that a queue had when it was made, in the order of delivery,
// whether they are ready or not. In a stream it sees only those that are committed.
type cursor struct {
	queue *Queue
	spans []span // what is left, the highest priority first
}

type span struct{ next, end store.Ref }

func (q *Queue) newCursor() *cursor {
	q.Lock()
	defer q.Unlock()
	return &cursor{q, q.spans()}
}

// spans returns each lane's messages, the highest priority first. The caller holds the queue's lock.
func (q *Queue) spans() (spans []span) {
	for lane := q.stored.Lanes() - 1; lane >= 0; lane-- {
		first, end := q.stored.Span(lane)
		if s, ok := q.kind.(*stream); ok {
			end = s.readableEnd()
		}
		spans = append(spans, span{first, end})
	}
	return spans
}

// seek goes on from an earlier cursor's next.
func (c *cursor) seek(ref store.Ref) {
	for !c.done() && c.next().Priority() > ref.Priority() {
		c.spans = c.spans[1:]
	}
	if !c.done() && c.next().Priority() == ref.Priority() {
		c.spans[0].next = ref
	}
}

func (c *cursor) done() bool      { return len(c.spans) == 0 }
func (c *cursor) next() store.Ref { return c.spans[0].next }

// peek moves on to the next message, and returns the size of its body. The caller holds the queue's lock.
func (c *cursor) peek() (bodyBytes int, ok bool) {
	for stored := c.queue.stored; !c.done(); c.spans = c.spans[1:] {
		if ref, ok := stored.Following(c.next()); ok && ref < c.spans[0].end {
			c.spans[0].next = ref
			e, _ := stored.Entry(ref)
			return e.BodyBytes(), true
		}
	}
	return 0, false
}

// nextStepBytes returns how much the next step must be allowed to read.
func (c *cursor) nextStepBytes() int {
	c.queue.Lock()
	defer c.queue.Unlock()
	bodyBytes, _ := c.peek()
	return max(bodyBytes, stepBytes)
}

// step visits some messages under the queue's lock: one, and more while their bodies fit in room. If
// visit returns false, it stops before that one. It may wait for the disk, so it is not for an event loop.
func (c *cursor) step(b *batch, room int, visit func(store.Ref) bool) {
	c.load(b)
	c.stepLoaded(b, room, visit)
}

// load waits until the next messages are in memory, which keeps the wait for the disk out from under any lock.
func (c *cursor) load(b *batch) {
	loaded := make(chan struct{})
	if c.prefetch(b, signalOnce(loaded)) {
		<-loaded
	}
}

// stepLoaded is step for a caller that has called load. It returns how many it visited.
func (c *cursor) stepLoaded(b *batch, room int, visit func(store.Ref) bool) (visited int) {
	c.queue.Lock()
	defer c.queue.Unlock()
	for ; visited < stepMessages && !b.spent() || visited == 0; visited++ {
		bodyBytes, ok := c.peek()
		if room -= bodyBytes; !ok || room < 0 && visited > 0 || !visit(c.next()) {
			break
		}
		c.spans[0].next++
	}
	c.peek() // so that done is true after the last
	return visited
}

func (c *cursor) prefetch(b *batch, waker Waker) bool {
	c.queue.Lock()
	defer c.queue.Unlock()
	_, ok := c.peek()
	return ok && b.reader.Prefetch(c.queue.stored, c.next(), waker)
}

type signalOnce chan struct{}

func (s signalOnce) Wake() { close(s) }
