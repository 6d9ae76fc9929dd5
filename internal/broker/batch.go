package broker

import (
	"runtime/debug"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// A batch is flushed at these sizes, so that consumers can start on it and it stays in the cache.
const (
	maxStagedMessages = 2048
	maxStagedBytes    = 1 << 20
)

// batch gathers the work of one socket read, or one timer, so that each lock is taken once for all
// of it and the log is written once. It belongs to one goroutine between take and release.
type batch struct {
	broker *Broker
	slot   *batchSlot // nil if the pool had none free
	client *Client    // whose work this is, if anyone's
	now    int64
	writer *store.Writer
	reader *store.Reader

	holdsTopology bool
	exchange      *Exchange // the last one published to; checked, and valid while holdsTopology
	in, out       uint64    // its traffic since then
	routing       routing

	staged      []staged
	stagedBytes int
	turnBytes   int     // staged since the batch was taken
	targets     []int32 // indexes of touched, for each staged message in turn
	touched     []touch
	touchIndex  map[*Queue]int32 // of all but the first of touched
	lockOrder   []int32
	accepted    []store.Target
	acceptedBy  []*touch
	durable     bool // the commit holds something that a confirm must wait for
	removals    []removal
	arrivals    []arrival
	windows     []*window // the deduplication windows that the commit has locked
	arena       []byte    // holds staged bytes that were made here and not read from a socket

	answers       []answer
	postponesAcks bool
	answersMove   bool // some of them requeue or dead-letter
	deaths        []death
	deathsLeft    int
	obituary      obituary
	wakes         []*Client

	message  store.Message // the one last read
	delivery Delivery

	// For a header that is added on the way out.
	editedHeaders    proto.Table
	editedProperties []byte
	number           [8]byte

	barrier      store.Position // a reply must wait until the log is synced this far
	lost         error          // why messages that nobody will confirm or nack were not stored
	counters     Counters
	faultsPanics bool
}

// staged is a message that has been routed and waits for the flush.
type staged struct {
	store.Message
	priority   uint8
	refused    bool
	targetsEnd int32
	confirms   *Confirms

	// moved is set if it comes from another queue and not from a publisher, so it is no duplicate.
	moved bool
	// origin, if set, is removed only if some queue takes the message. Otherwise the message has stayed.
	origin removal
	stayed bool
}

// touch is a queue that the flush will change.
type touch struct {
	queue   *Queue
	lastFor int // 1 + the index of the last staged message that targets it
	added   int
	room    admission
	dedup   *dedupPolicy
}

// removal is a message that leaves its queue in the same atomic step as the staged ones enter theirs.
type removal struct {
	queue *Queue
	ref   store.Ref
}

func newBatch(b *Broker) *batch {
	return &batch{broker: b, writer: b.store.NewWriter(), reader: b.store.NewReader(), touchIndex: make(map[*Queue]int32)}
}

func (b *Broker) takeBatch(client *Client, slotHint *int) *batch {
	w := b.batches.take(b, slotHint)
	w.client, w.now, w.turnBytes, w.deathsLeft = client, b.clock.now(), 0, maxDeathsPerTurn
	// A failing disk shows as a fault on a mapping, and must cost one connection, not the process.
	w.faultsPanics = debug.SetPanicOnFault(true)
	return w
}

// release flushes the batch and gives it back. After a panic it only lets go of its locks.
func (b *batch) release() {
	done := false
	defer func() {
		debug.SetPanicOnFault(b.faultsPanics)
		if !done {
			b.abandon()
		}
		b.giveBack(done)
	}()
	b.flush()
	if b.counters != (Counters{}) {
		b.broker.totals.add(&b.counters)
		if b.client != nil {
			b.client.vhost.totals.add(&b.counters)
		}
		b.counters = Counters{}
	}
	b.client, b.barrier, b.lost, b.postponesAcks, done = nil, 0, nil, false, true
}

func (b *batch) abandon() {
	b.unlockTopology()
	b.writer.Abort()
	b.closeWindows(false)
}

// work runs a job that is no client's.
func (b *Broker) work(job func(*batch)) {
	w := b.takeBatch(nil, new(int))
	defer w.release()
	job(w)
}

func (b *batch) lockTopology() {
	if !b.holdsTopology {
		b.broker.topology.RLock()
		b.holdsTopology = true
	}
}

func (b *batch) unlockTopology() {
	if b.holdsTopology {
		b.useExchange(nil)
		b.holdsTopology, b.routing.lastNamed = false, nil
		b.broker.topology.RUnlock()
	}
}

func (b *batch) useExchange(x *Exchange) {
	if b.in > 0 {
		b.exchange.publishedIn.Add(b.in)
		b.exchange.publishedOut.Add(b.out)
	}
	b.exchange, b.in, b.out = x, 0, 0
}

// keep copies bytes to where they stay until the staged messages are written.
func (b *batch) keep(data []byte) []byte {
	start := len(b.arena)
	b.arena = append(b.arena, data...)
	return b.arena[start:len(b.arena):len(b.arena)]
}

func (b *batch) touch(q *Queue) int32 {
	if len(b.touched) > 0 {
		if b.touched[0].queue == q {
			return 0
		}
		if i, ok := b.touchIndex[q]; ok {
			return i
		}
		b.touchIndex[q] = int32(len(b.touched))
	}
	b.touched = append(b.touched, touch{queue: q})
	return int32(len(b.touched) - 1)
}

// stage adds a message for some queues, each of which gets one copy. Its bytes are not copied.
func (b *batch) stage(m *store.Message, priority uint8, queues []*Queue, confirms *Confirms) {
	for _, q := range queues {
		i := b.touch(q)
		if t := &b.touched[i]; t.lastFor != len(b.staged)+1 {
			t.lastFor = len(b.staged) + 1
			b.targets = append(b.targets, i)
		}
	}
	b.staged = append(b.staged, staged{})
	s := &b.staged[len(b.staged)-1]
	s.Message, s.priority, s.targetsEnd, s.confirms = *m, priority, int32(len(b.targets)), confirms
	size := len(m.Body) + len(m.Properties) + bytesPerTarget*len(queues)
	b.stagedBytes, b.turnBytes = b.stagedBytes+size, b.turnBytes+size
}

const bytesPerTarget = 16

// stageMove stages a message that leaves origin if any of the queues takes it.
func (b *batch) stageMove(m *store.Message, priority uint8, queues []*Queue, origin removal) *staged {
	b.touch(origin.queue)
	b.stage(m, priority, queues, nil)
	s := &b.staged[len(b.staged)-1]
	s.origin, s.moved = origin, true
	return s
}

func (b *batch) stageRemoval(q *Queue, ref store.Ref) {
	b.touch(q)
	b.removals = append(b.removals, removal{q, ref})
}

func (b *batch) full() bool {
	return len(b.staged) >= maxStagedMessages || b.stagedBytes >= maxStagedBytes
}

// flush carries out everything gathered so far, and whatever follows from it.
func (b *batch) flush() {
	b.unlockTopology()
	if len(b.answers) > 0 {
		b.applyAnswers()
	}
	if len(b.staged) > 0 {
		b.commitPublishes()
	}
	for len(b.deaths) > 0 {
		b.commitDeaths()
	}
	b.wakeClients()
	switch {
	case !b.writer.Pending():
	case !b.postponesAcks:
		_, _ = b.writer.Commit() // if the log has no room for acks, the next checkpoint records them
	case b.writer.Postpone():
		b.client.waker.Wake() // its next turn writes them, unless another's does first
	}
}

// finishCommit forgets what was staged.
func (b *batch) finishCommit() {
	for i := 1; i < len(b.touched); i++ {
		delete(b.touchIndex, b.touched[i].queue)
	}
	clear(b.staged)
	clear(b.touched)
	clear(b.removals)
	b.staged, b.targets, b.touched, b.removals = b.staged[:0], b.targets[:0], b.touched[:0], b.removals[:0]
	b.arena, b.stagedBytes = b.arena[:0], 0
	if cap(b.arena) > 4*maxStagedBytes {
		b.arena = nil
	}
}

// maxLightBytes is the most that a turn can publish and still deliver on its own thread.
const maxLightBytes = 4 << 10

// wakeClients wakes those with something to send. After a light turn with one such client, that is
// left to Client.End, which may do its work itself.
func (b *batch) wakeClients() {
	for _, c := range b.wakes {
		if runner, ok := c.waker.(store.Runner); ok && len(b.wakes) == 1 && b.light() {
			b.client.next = runner
		} else {
			c.waker.Wake()
		}
	}
	clear(b.wakes)
	b.wakes = b.wakes[:0]
}

// light reports whether the turn is a network client's, has published little and has no other to run.
func (b *batch) light() bool {
	return b.client != nil && b.client.identity.Peer != nil && b.client.next == nil && b.turnBytes <= maxLightBytes
}
