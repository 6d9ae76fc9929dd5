package broker

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// A stream is a queue whose messages stay ready until retention drops them. A message's offset is
// its ref, and each consumer has its own place.

const streamOffsetArgument = "x-stream-offset"

// streamReader is a stream consumer's place and filter. The queue's lock guards next.
type streamReader struct {
	start streamStart
	next  store.Ref

	filtered        bool
	filters         []string
	matchUnfiltered bool
}

// streamStart is a parsed x-stream-offset.
type streamStart struct {
	byTime bool
	// value is a time in Unix milliseconds, an offset, or one of the two below.
	value int64
}

const (
	startAtNext = -1
	startAtLast = -2

	maxOffset = 1 << 55 // never reached, and below the bits of a ref that hold a priority
)

var ageUnitMillis = map[byte]int64{'s': 1000, 'm': 60_000, 'h': 3_600_000, 'D': 86_400_000, 'M': 30 * 86_400_000, 'Y': 365 * 86_400_000}

// parseAge reads an interval such as "7D" as milliseconds.
func parseAge(v proto.Value) (int64, bool) {
	text, _ := v.Text()
	if text == "" {
		return 0, false
	}
	count, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	unit := ageUnitMillis[text[len(text)-1]]
	if err != nil || count == 0 || unit == 0 {
		return 0, false
	}
	const centuryMillis = 10 * maxExpiryMillis
	return min(int64(count), centuryMillis/unit) * unit, true
}

func parseStreamStart(arguments proto.Table, now int64) (streamStart, bool) {
	v, given := arguments.Get(streamOffsetArgument)
	if offset, ok := v.Int(); ok {
		return streamStart{value: min(max(offset, 0), maxOffset)}, true
	}
	if seconds, ok := v.Timestamp(); ok {
		return streamStart{true, int64(min(seconds, 1<<40)) * 1000}, true
	}
	switch text, _ := v.Text(); {
	case !given || text == "next":
		return streamStart{value: startAtNext}, true
	case text == "last":
		return streamStart{value: startAtLast}, true
	case text == "first":
		return streamStart{}, true
	}
	age, ok := parseAge(v)
	return streamStart{true, now - age}, ok
}

func newStreamReader(c *Consumer, now int64) (*streamReader, error) {
	q, arguments := c.queue, c.spec.Arguments
	start, ok := parseStreamStart(arguments, now)
	switch {
	case !ok:
		v := record(arguments).get(streamOffsetArgument)
		return nil, invalidArgument(streamOffsetArgument, q.resource(), fmt.Sprintf("{invalid_stream_offset_arg,{%s,%s}}", v.Kind, formatTerm(v)))
	case c.channel.prefetch == 0:
		return nil, proto.Errorf(proto.PreconditionFailed, "consumer prefetch count is not set for stream %s", q.label)
	case c.spec.NoAck:
		return nil, proto.Errorf(proto.NotImplemented, "automatic acknowledgement not supported by stream %s", q.label)
	}
	r := &streamReader{start: start, matchUnfiltered: record(arguments).flag("x-stream-match-unfiltered")}
	filter := record(arguments).get("x-stream-filter")
	values, isArray := filter.Array()
	if !isArray && filter.Kind == proto.KindString {
		values = values.Append(filter)
	}
	for v := range values.All() {
		r.filters = append(r.filters, string(v.Data))
	}
	slices.Sort(r.filters)
	r.filtered = isArray || len(r.filters) > 0
	return r, nil
}

// seek finds the starting place. By time it is a binary search, which reads about 30 messages at most.
func (r *streamReader) seek(b *batch, q *Queue) {
	_, end := q.stored.Span(0)
	switch {
	case r.start.byTime:
		r.next = store.Ref(sort.Search(int(end), func(offset int) bool {
			ref, ok := q.stored.Following(store.Ref(offset))
			return !ok || q.read(b, ref) && b.message.Time >= r.start.value
		}))
	case r.start.value == startAtNext:
		r.next = end
	case r.start.value == startAtLast:
		r.next = max(end, 1) - 1
	default:
		r.next = store.Ref(r.start.value) // if that is past the end, it waits for it
	}
}

// wants applies the filter to b.message.
func (r *streamReader) wants(b *batch) bool {
	if !r.filtered {
		return true
	}
	value, has := headersOf(b.message.Properties).Get("x-stream-filter-value")
	if !has {
		return r.matchUnfiltered
	}
	_, found := sort.Find(len(r.filters), func(i int) int { return strings.Compare(string(value.Data), r.filters[i]) })
	return found
}

// feedReaders gives each consumer with room the messages after its place.
func (t *turn) feedReaders() {
	q := t.queue
	for following := q.rotation.first; following != nil; {
		c := following
		following = c.next
		for {
			ref, ok := q.stored.Following(c.reading.next)
			if !ok {
				break
			}
			if !c.takeRoom() {
				q.rotation.remove(c)
				break
			}
			e, _ := q.stored.Entry(ref)
			c.assign(t.batch, ref, false, e.BodyBytes())
			c.reading.next = ref + 1
		}
	}
}

func (q *Queue) errStream(operation string) error {
	return proto.Errorf(proto.NotImplemented, "%s not supported by stream queues %s", operation, q.label)
}
