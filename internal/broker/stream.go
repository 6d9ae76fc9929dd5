package broker

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// stream is the kind of queue whose messages stay ready until retention drops them. A message's
// offset is its ref, and each consumer has its own place.
//
// Only committed messages are read. A crash may take the others, and their offsets are then used again.
type stream struct {
	workQueue
	queue *Queue

	// Guarded by the queue's lock.
	readable    store.Ref // the messages below it are committed
	uncommitted []streamMark
	awaited     Position // the commit that it has asked to be woken for
	caughtUp    rotation // the consumers that have been given all that is readable
	fedTo       store.Ref
}

// streamMark says that the messages below end are committed with a position.
type streamMark struct {
	end store.Ref
	at  Position
}

func newStream(q *Queue) *stream {
	q.Lock()
	defer q.Unlock()
	q.stored.CompressWhenCold()
	_, end := q.stored.Span(0) // recovery has synced all that it found
	return &stream{queue: q, readable: end}
}

func (s *stream) arrived(_ *Queue, last store.Ref, at Position) {
	s.uncommitted = append(s.uncommitted, streamMark{last + 1, at})
}

// Wake is called when the awaited position is committed.
func (s *stream) Wake() { s.queue.vhost.broker.workers.schedule(&s.queue.job, 0) }

// readableEnd returns the offset below which every message is committed.
func (s *stream) readableEnd() store.Ref {
	committed, n := s.queue.vhost.broker.committed(), 0
	for ; n < len(s.uncommitted) && s.uncommitted[n].at <= committed; n++ {
		s.readable = max(s.readable, s.uncommitted[n].end)
	}
	s.uncommitted = slices.Delete(s.uncommitted, 0, n)
	return s.readable
}

// advance feeds the consumers that have new credit and, if more is readable, those that were waiting for that.
func (s *stream) advance(b *batch, q *Queue, inForce *settings) {
	if end := s.readableEnd(); end > s.fedTo {
		s.fedTo = end
		for c := s.caughtUp.first(); c != nil; c = s.caughtUp.first() {
			c.leaveRotation()
			q.rotation.add(c)
		}
	}
	for c := q.rotation.first(); c != nil; c = q.rotation.first() {
		if b.spent() {
			q.wakeAt(b.now)
			break
		}
		c.leaveRotation()
		s.feed(b, c)
	}
	if len(s.uncommitted) > 0 && len(q.consumers) > 0 && s.uncommitted[0].at != s.awaited {
		s.awaited = s.uncommitted[0].at
		b.broker.store.Notify(s.awaited, s)
	}
	if inForce.Overflow == policy.DropHead {
		q.dropOverflow(b, inForce)
	}
	q.expireHeads(b, inForce)
	q.activity.observe(b.now, len(q.consumers) > 0)
}

// feed gives a consumer the messages after its place, as far as it has credit.
func (s *stream) feed(b *batch, c *Consumer) {
	stored := s.queue.stored
	for b.spend(costOfMessage); ; b.spend(costOfAnswer) {
		ref, ok := stored.Following(c.reading.next)
		if !ok || ref >= s.readable {
			s.caughtUp.add(c)
			return
		}
		if !c.takeCredit() {
			return
		}
		e, _ := stored.Entry(ref)
		c.assign(b, ref, false, e.BodyBytes())
		c.reading.next = ref + 1
	}
}

// answer does nothing: all that a verdict does in a stream is to return credit.
func (*stream) answer(*batch, *Queue, *answer) {}

// deadline ignores a message's expiration.
func (*stream) deadline(*message.Message) (int64, bool) { return 0, false }

const streamOffsetArgument = "x-stream-offset"

// streamReader is a stream consumer's place and filter. The queue's lock guards next.
type streamReader struct {
	next store.Ref

	filtered        bool
	filters         []string
	matchUnfiltered bool
	expression      func(*message.Message) bool // may be nil
}

func (*stream) attach(b *batch, q *Queue, c *Consumer) error {
	arguments := c.spec.Arguments
	start, ok := seek(b, q, arguments)
	switch {
	case !ok:
		v := field.Get(arguments, streamOffsetArgument)
		return policy.InvalidArgument(streamOffsetArgument, q.resource(), fmt.Sprintf("{invalid_stream_offset_arg,{%s,%s}}", v.Kind, field.FormatTerm(v)))
	case c.metered:
	case c.channel.prefetch == 0:
		return refusal.New(refusal.Precondition, "consumer prefetch count is not set for stream %s", q.label)
	case c.spec.NoAck:
		return refusal.New(refusal.Unsupported, "automatic acknowledgement not supported by stream %s", q.label)
	}
	r := &streamReader{next: start, expression: c.spec.Filter, matchUnfiltered: field.Flag(arguments, "x-stream-match-unfiltered")}
	filter := field.Get(arguments, "x-stream-filter")
	values, isArray := filter.Array()
	if !isArray && filter.Kind == proto.KindString {
		values = values.Append(filter)
	}
	for v := range values.All() {
		r.filters = append(r.filters, string(v.Data))
	}
	slices.Sort(r.filters)
	r.filtered = isArray || len(r.filters) > 0
	c.reading = r
	return nil
}

// seek returns the offset that a consumer's arguments ask for. If that is past the end, it waits for it.
func seek(b *batch, q *Queue, arguments proto.Table) (start store.Ref, ok bool) {
	const maxOffset = 1 << 55 // never reached, and below the bits of a ref that hold a priority
	_, end := q.stored.Span(0)
	v, given := arguments.Get(streamOffsetArgument)
	if offset, ok := v.Int(); ok {
		return store.Ref(min(max(offset, 0), maxOffset)), true
	}
	if seconds, ok := v.Timestamp(); ok {
		return seekTime(b, q, int64(min(seconds, 1<<40))*1000-b.broker.clock.skew.Load()), true
	}
	switch text, _ := v.Text(); {
	case !given || text == "next":
		return end, true
	case text == "last":
		return max(end, 1) - 1, true
	case text == "first":
		return 0, true
	}
	if age, ok := policy.ParseAge(v); ok {
		return seekTime(b, q, b.now-age), true
	}
	return 0, false
}

// seekTime is a binary search, which reads about 30 messages at most.
func seekTime(b *batch, q *Queue, at int64) store.Ref {
	_, end := q.stored.Span(0)
	return store.Ref(sort.Search(int(end), func(offset int) bool {
		ref, ok := q.stored.Following(store.Ref(offset))
		if !ok {
			return true
		}
		m := q.read(b, ref)
		return m != nil && m.Time >= at
	}))
}

// wants applies the filters.
func (r *streamReader) wants(m *message.Message) bool {
	return r.hasFilterValue(m) && (r.expression == nil || r.expression(m))
}

func (r *streamReader) hasFilterValue(m *message.Message) bool {
	if !r.filtered {
		return true
	}
	value, has := message.Header(m, "x-stream-filter-value")
	if len(value.Data) == 0 && r.matchUnfiltered { // as in RabbitMQ, an empty value is none
		return true
	}
	if !has {
		return false
	}
	_, found := sort.Find(len(r.filters), func(i int) int { return strings.Compare(string(value.Data), r.filters[i]) })
	return found
}
