package broker

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// Filter picks messages. Every part that is set must match.
type Filter struct {
	// IDs are those that Browse gave.
	IDs        []string
	RoutingKey *string
	// MessageID and CorrelationID are the properties of those names.
	MessageID, CorrelationID string
	// Header must be present and, unless HeaderValue is nil, have that value as text. For an array
	// or a table, such as x-death, it is enough that a part of it has.
	Header      string
	HeaderValue *string
	// Text must occur in the body.
	Text string
}

func formatID(ref store.Ref) string { return strconv.FormatUint(uint64(ref), 10) }

func parseID(id string) (store.Ref, error) {
	ref, err := strconv.ParseUint(id, 10, 64)
	if err != nil {
		return 0, refusal.New(refusal.Precondition, "'%s' is not a message id or cursor that browsing gave", id)
	}
	return store.Ref(ref), nil
}

// refs returns the chosen messages in order.
func (f *Filter) refs() ([]store.Ref, error) {
	refs := make([]store.Ref, len(f.IDs))
	for i, id := range f.IDs {
		var err error
		if refs[i], err = parseID(id); err != nil {
			return nil, err
		}
	}
	slices.Sort(refs)
	return slices.Compact(refs), nil
}

// pick returns a message if it matches, as Queue.read does. chosen is the filter's refs.
func (f *Filter) pick(b *batch, q *Queue, chosen []store.Ref, ref store.Ref) *message.Message {
	if _, found := slices.BinarySearch(chosen, ref); !found && f.IDs != nil {
		return nil
	}
	if m := q.read(b, ref); m != nil && f.matches(b.outgoing.in091(m)) {
		return m
	}
	return nil
}

// in091 returns a message as every protocol but AMQP 1.0 sees it, and leaves m as it is. The result is valid until the next call.
func (out *outgoing) in091(m *message.Message) *message.Message {
	out.editor.Reset()
	out.converted = *m
	out.editor.To091(&out.converted)
	return &out.converted
}

func (f *Filter) matches(m *message.Message) bool {
	properties := message.Properties(m)
	value, hasHeader := properties.Headers().Get(f.Header)
	switch {
	case f.RoutingKey != nil && string(m.RoutingKey) != *f.RoutingKey,
		f.MessageID != "" && string(properties.MessageID()) != f.MessageID,
		f.CorrelationID != "" && string(properties.CorrelationID()) != f.CorrelationID,
		f.Header != "" && !hasHeader,
		f.HeaderValue != nil && (!hasHeader || !holdsText(value, *f.HeaderValue)):
		return false
	}
	return bytes.Contains(m.Body, []byte(f.Text))
}

func holdsText(v proto.Value, text string) bool {
	array, isArray := v.Array()
	for element := range array.All() {
		if holdsText(element, text) {
			return true
		}
	}
	table, isTable := v.Table()
	for _, field := range table.All() {
		if holdsText(field, text) {
			return true
		}
	}
	return !isArray && !isTable && field.Format(v) == text
}

// Browsed is a copy of a message that is still in its queue.
type Browsed struct {
	message.Message
	ID          string // it can also be given as the place to start from
	State       string // "ready", "unacked" or "waiting"
	Redelivered bool
	Arrived     time.Time
}

// BrowseSpec says which messages are to be looked at.
type BrowseSpec struct {
	Filter
	// From is "", or a next that an earlier call gave.
	From string
	// Limit is the most to show, and Patience how long to search for them.
	Limit    int
	Patience time.Duration
}

// Browse shows the messages that match, in the order of delivery, and changes nothing. show is called
// with no lock held, and ends the search before a message by returning false. If next is not "" there may be more.
func (in *Inspector) Browse(ctx context.Context, queue string, spec BrowseSpec, show func(*Browsed) bool) (next string, err error) {
	q, err := in.open(queue)
	if err != nil {
		return "", err
	}
	chosen, err := spec.refs()
	if err != nil {
		return "", err
	}
	if q.traits.retains { // so that what has been published is there to see
		if err := in.broker.await(in.broker.store.End()); err != nil {
			return "", err
		}
	}
	c := q.newCursor()
	if spec.From != "" {
		ref, err := parseID(spec.From)
		if err != nil {
			return "", err
		}
		c.seek(ref)
	}
	var found []Browsed
	collect := func(b *batch, room int) error {
		c.step(b, room, func(ref store.Ref) bool {
			if len(found) == spec.Limit {
				return false
			}
			if m := spec.pick(b, q, chosen, ref); m != nil {
				b.spend(len(m.Properties) * stepBudget / stepBytes) // the cursor counts only bodies
				redelivered := !q.traits.retains && q.stored.WasTaken(ref)
				found = append(found, Browsed{message.Copy(b.outgoing.in091(m), bytes.Clone), formatID(ref), q.stateOf(ref), redelivered, in.broker.shownTime(m.Time)})
			}
			return true
		})
		return nil
	}
	shown := 0
	defer func() { in.note(audit.MessagesRead, q.name, shown) }()
	showFound := func() {
		for i := 0; i < len(found) && next == ""; i++ {
			if show(&found[i]) {
				shown++
			} else {
				next = found[i].ID
			}
		}
		spec.Limit, found = spec.Limit-len(found), nil
	}
	for start := time.Now(); !c.done() && next == ""; {
		if err := in.walk(ctx, c, collect, showFound); err != nil {
			return "", err
		}
		if next == "" && !c.done() && (spec.Limit == 0 || time.Since(start) > spec.Patience) {
			next = formatID(c.next())
		}
	}
	return next, nil
}

func (q *Queue) stateOf(ref store.Ref) string {
	switch {
	case q.stored.IsReady(ref):
		return "ready"
	case q.stored.Due(ref) != 0 || q.outbox.isStuck(ref):
		return "waiting"
	}
	return "unacked"
}
