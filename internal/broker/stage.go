package broker

import (
	"slices"
	"unique"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// The stage is committed at these sizes, so that consumers can start on it and it stays in the cache.
const (
	maxStagedMessages = 2048
	maxStagedBytes    = 1 << 20
	maxStagedQueues   = 1024
	bytesPerTarget    = 16
)

// stage is the messages that have been routed and wait for the next commit, and what leaves its
// queue in the same atomic step.
type stage struct {
	messages   []staged
	targets    []int32 // indexes of touched, for each of the messages in order
	touched    []touch
	touchIndex map[*Queue]int32 // of all but the first of touched
	removals   []removal
	rejections []removal // marked in the log, to be dead-lettered afterwards
	bytes      int
	editor     message.Editor // holds the staged bytes that were made here and not read from a socket

	source        unique.Handle[Source]
	allOrNone     bool // nothing is written if a queue refuses one that was published
	evictsNothing bool // a full queue refuses them, even if it would otherwise drop its oldest

	// retaining is the topology of a staged message that is to be retained, or nil, and routedAt its version then.
	retaining *liveLock
	routedAt  uint64

	commitScratch
	departures []departure

	// These last for the step.
	stepBytes int
	lost      error // why messages that nobody will confirm or nack were not stored
}

type staged struct {
	message.Message
	targetsEnd int32
	priority   uint8
	outcome    Outcome

	channel   *Channel // that published it
	mandatory bool
	// addressed is set if its targets were chosen for it, and routing would not find them again.
	addressed bool
	// moved is set if it comes from another queue and not from a publisher, so it is no duplicate.
	moved bool
	// origin, if set, is removed only if some queue takes the message.
	origin removal
	// needsAll is set if no queue is to take it unless all of them do.
	needsAll bool

	bounced *message.Message // its copy on the heap, once a queue has bounced it
	cascade cascade
}

// stayed reports whether a message with an origin is still there after the commit.
func (s *staged) stayed() bool {
	return s.origin.queue != nil && s.outcome&(Stored|Duplicate) == 0
}

// countMoved returns how many of the staged messages have not stayed where they were.
func (st *stage) countMoved() (n uint64) {
	for i := range st.messages {
		if !st.messages[i].stayed() {
			n++
		}
	}
	return n
}

// touch is a queue that the commit will change.
type touch struct {
	queue   *Queue
	lastFor int // 1 + the index of the last staged message that targets it

	dropped  bool
	room     admission
	settings *settings
	added    int
	last     store.Ref // of those added
}

// removal is a message in its queue.
type removal struct {
	queue *Queue
	ref   store.Ref
}

func (st *stage) full() bool {
	return len(st.messages) >= maxStagedMessages || st.bytes >= maxStagedBytes || len(st.touched) >= maxStagedQueues
}

func (st *stage) touch(q *Queue) int32 {
	if len(st.touched) > 0 {
		if st.touched[0].queue == q {
			return 0
		}
		if i, ok := st.touchIndex[q]; ok {
			return i
		}
		if st.touchIndex == nil {
			st.touchIndex = make(map[*Queue]int32)
		}
		st.touchIndex[q] = int32(len(st.touched))
	}
	st.touched = append(st.touched, touch{queue: q})
	return int32(len(st.touched) - 1)
}

// stageMessage adds a message for some queues, each of which gets one copy. Its bytes are not copied.
func (b *batch) stageMessage(m *message.Message, priority uint8, queues []*Queue) *staged {
	st := &b.stage
	touched := len(st.touched)
	for _, q := range queues {
		i := st.touch(q)
		if t := &st.touched[i]; t.lastFor != len(st.messages)+1 {
			t.lastFor = len(st.messages) + 1
			st.targets = append(st.targets, i)
		}
	}
	b.spend((len(st.touched) - touched) * costOfQueue)
	return b.stageTargeted(m, priority, len(queues))
}

// stageLikeLast adds a message for the same queues as the one before it.
func (b *batch) stageLikeLast(m *message.Message, priority uint8) *staged {
	st := &b.stage
	targets := st.targetsOf(len(st.messages) - 1)
	st.targets = append(st.targets, targets...)
	return b.stageTargeted(m, priority, len(targets))
}

func (b *batch) stageTargeted(m *message.Message, priority uint8, targets int) *staged {
	st := &b.stage
	st.messages = slices.Grow(st.messages, 1)[:len(st.messages)+1] // emptying the stage has cleared it
	s := &st.messages[len(st.messages)-1]
	s.Message, s.priority, s.targetsEnd = *m, priority, int32(len(st.targets))
	size := len(m.Body) + len(m.Properties)
	st.bytes += size + bytesPerTarget*targets
	st.stepBytes += size + bytesPerTarget*targets
	b.spend(costOfMessage + size*costOfByte + targets*costOfTarget)
	return s
}

func (st *stage) targetsOf(i int) []int32 {
	start := int32(0)
	if i > 0 {
		start = st.messages[i-1].targetsEnd
	}
	return st.targets[start:st.messages[i].targetsEnd]
}

// stageOrigin has a staged message leave origin if any of its queues takes it.
func (b *batch) stageOrigin(s *staged, origin removal) {
	b.stage.touch(origin.queue)
	s.origin = origin
}

func (b *batch) stageRemoval(r removal) {
	b.stage.touch(r.queue)
	b.stage.removals = append(b.stage.removals, r)
}

// forgetTargets empties the stage of its messages and queues.
func (st *stage) forgetTargets() {
	for i := 1; i < len(st.touched); i++ {
		delete(st.touchIndex, st.touched[i].queue)
	}
	st.messages, st.targets, st.touched, st.bytes = emptied(st.messages), st.targets[:0], emptied(st.touched), 0
}

// reset forgets what was staged.
func (st *stage) reset() {
	st.forgetTargets()
	st.removals, st.rejections, st.allOrNone, st.evictsNothing = emptied(st.removals), emptied(st.rejections), false, false
	st.retaining = nil
	st.editor.Reset()
}
