package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/refusal"
)

// Memory is the budget for all the heap that use can make grow. It has two parts:
//
//   - What clients hold: messages still arriving, open transactions, unacknowledged deliveries and
//     unread output. Whatever can wait does so from half of it on, which keeps the rest for input.
//   - What queues hold beyond their index: due times, delivery counts, deduplication keys and dead
//     letters on their way. When that is full, the queues that hold much of it take on no more.
type Memory struct {
	limit           int64 // of the clients' part, or 0. The queues' is half as large.
	clients, queues atomic.Int64
}

// Reserve charges n bytes, unless that would pass the limit.
func (m *Memory) Reserve(n int) bool {
	if m.clients.Add(int64(n)) > m.limit && m.limit > 0 && n > 0 {
		m.Charge(-n)
		return false
	}
	return true
}

// Charge counts n bytes that are already in use, or gives back -n.
func (m *Memory) Charge(n int) { m.clients.Add(int64(n)) }

// Fits reports whether n more bytes are within the limit.
func (m *Memory) Fits(n int) bool { return m.limit == 0 || m.clients.Load()+int64(n) <= m.limit }

// Tight reports whether half the limit is used. Deliveries then slow down, which keeps room for publishers.
func (m *Memory) Tight() bool { return m.limit > 0 && m.clients.Load() > m.limit/2 }

// FitsDelivery reports whether a large body may be copied for a client, which might then not read
// it. Deliveries leave the last quarter of the limit, and no body is too large for ever.
func (m *Memory) FitsDelivery(bodyBytes int) bool {
	return m.limit == 0 || m.clients.Load()+min(int64(bodyBytes), m.limit/4) <= m.limit*3/4
}

// Await charges n bytes as soon as FitsDelivery allows it. It is for callers that can wait.
func (m *Memory) Await(ctx context.Context, n int) error {
	for {
		used := m.clients.Load()
		if !m.FitsDelivery(n) {
			select {
			case <-ctx.Done():
				return errMemory("this request")
			case <-time.After(pollMillis * time.Millisecond):
			}
		} else if m.clients.CompareAndSwap(used, used+int64(n)) {
			return nil
		}
	}
}

// pollMillis is how often work that waits for memory looks again.
const pollMillis = 50

func (m *Memory) queuesFull() bool { return m.limit > 0 && m.queues.Load() > m.limit/2 }

// Alarm reports whether either part is used up, so that publishers may be refused or held back.
func (m *Memory) Alarm() bool { return !m.Fits(MaxFrameBytes) || m.queuesFull() }

// Used returns the bytes charged to the clients' part.
func (m *Memory) Used() int64 { return m.clients.Load() }

// Limit returns the size of the clients' part, or 0 if there is no limit.
func (m *Memory) Limit() int64 { return m.limit }

// Queues returns the same two for the queues' part.
func (m *Memory) Queues() (used, limit int64) { return m.queues.Load(), m.limit / 2 }

func errMemory(what string) *refusal.Error {
	return refusal.New(refusal.Exhausted, "the broker's memory limit leaves no room for %s; try again later", what)
}

// Account is one client's input, transactions and output in the budget. Closing the client gives it
// all back. Any goroutine may use it.
type Account struct {
	client *Client

	mu        sync.Mutex
	used      int
	changedAt int64
	closed    bool
}

// Reserve charges n bytes. If there is no room, a client that holds more than this one would, or
// that has sat on its memory for a second, is closed to make some. Only if there is none is this one refused.
func (a *Account) Reserve(n int) bool {
	b := a.client.broker
	for !b.memory.Fits(n) && n > 0 {
		if !b.evict(a, a.Used()+n) {
			return false
		}
	}
	a.Charge(n)
	return true
}

// Charge counts n bytes that are already in use, or gives back -n.
func (a *Account) Charge(n int) {
	if n == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.used += n
		a.changedAt = a.client.now.Load()
		a.client.broker.memory.Charge(n)
	}
}

// Used returns the bytes charged.
func (a *Account) Used() int {
	used, _ := a.state()
	return used
}

func (a *Account) state() (used int, changedAt int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.used, a.changedAt
}

func (a *Account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.client.broker.memory.Charge(-a.used)
	a.used, a.closed = 0, true
}

// evict closes the client that holds the most, among those that must give way to one that wants to hold wanted bytes.
func (b *Broker) evict(asker *Account, wanted int) bool {
	const stalledMillis, leastWorthwhile = 1000, 16 << 10
	if int64(wanted) > b.memory.limit {
		return false
	}
	var victim *Client
	most, now := leastWorthwhile, b.clock.now()
	b.eachClient(func(c *Client) {
		used, changedAt := c.account.state()
		if &c.account != asker && used > most && (used > wanted || now-changedAt >= stalledMillis) && !c.blocked.Load() {
			victim, most = c, used
		}
	})
	if victim == nil {
		return false
	}
	victim.Kick(refusal.New(refusal.Exhausted, "the broker's memory limit is reached, and this connection holds %d bytes of it", most))
	victim.account.close()
	return true
}

// heavyQueueBytes is the most that a queue can hold of the queues' part and go on when that is full.
const heavyQueueBytes = 64 << 10

// chargeState brings the queue's part of the budget up to date. The caller holds the queue's lock.
func (q *Queue) chargeState() {
	bytes := q.stored.RetryBytes()
	if q.timed != nil {
		bytes += q.timed.deadlines.Bytes() + q.timed.retries.Bytes()
	}
	if q.outbox != nil {
		bytes += q.outbox.bytes()
	}
	if q.annotations != nil {
		bytes += q.sweepAnnotations()
	}
	if d := q.settings.Load().dedup; d != nil {
		bytes += int(d.bytes.Load())
	}
	if k, ok := q.kind.(*keyedQueue); ok {
		bytes += k.tree.Bytes()
	}
	if q.deleted {
		bytes = 0
	}
	if change := int64(bytes) - q.stateBytes.Load(); change != 0 {
		q.stateBytes.Add(change)
		q.vhost.broker.memory.queues.Add(change)
	}
}

// overBudget reports whether the queues' part is full, and this one holds much of it.
func (q *Queue) overBudget() bool {
	return q.stateBytes.Load() > heavyQueueBytes && q.vhost.broker.memory.queuesFull()
}
