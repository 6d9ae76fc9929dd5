package broker

import (
	"maps"
	"math/bits"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// annotations is what consumers have added to the messages that they handed back. The log's records
// never change, so they are merged in whenever a message is read. The queue's lock guards them.
type annotations struct {
	byRef map[store.Ref][]byte // encoded maps
	bytes int
	// sweptBytes is what was left by the last sweep. Nothing is removed when a message leaves, so that acks cost nothing here.
	sweptBytes int
}

const (
	maxAnnotationBytes   = 16 << 10 // for one message
	annotationEntryBytes = 64
)

// Annotate adds annotations, a checked map, to those of the deliveries from first to last that are
// outstanding. They stay with a message when it is delivered again or dead-lettered.
func (ch *Channel) Annotate(first, last uint64, added amqp10.Value) error {
	if _, err := ch.owner().admit(); err != nil {
		return err
	}
	for r := ch.unacked.from(first); r != nil && r.tag <= last; r = ch.unacked.from(r.tag + r.length) {
		for open := r.open; open != 0; open &= open - 1 {
			o := r.at(uint64(bits.TrailingZeros64(open)))
			if o.tag < first || o.tag > last {
				continue
			}
			if err := o.consumer.queue.annotate(o.ref, added); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *Queue) annotate(ref store.Ref, added amqp10.Value) error {
	q.Lock()
	defer q.Unlock()
	if q.traits.retains || q.deleted { // handing a message back to a stream does nothing
		return nil
	}
	if q.annotations == nil {
		q.annotations = &annotations{byRef: make(map[store.Ref][]byte)}
	}
	a := q.annotations
	older, had := a.byRef[ref]
	merged := message.MergeAnnotations(nil, amqp10.Encoded(older), added)
	switch {
	case len(merged) > maxAnnotationBytes:
		return refusal.New(refusal.Precondition, "outcomes have added %d bytes of annotations to a message, and the limit is %d", len(merged), maxAnnotationBytes)
	case q.overBudget():
		return errMemory("more annotations in " + q.label)
	case !had:
		a.bytes += annotationEntryBytes
	}
	a.byRef[ref] = merged
	a.bytes += len(merged) - len(older)
	q.chargeState()
	return nil
}

// sweepAnnotations forgets those of messages that have left, once they may be half of all, and returns the size of the rest.
func (q *Queue) sweepAnnotations() (bytes int) {
	a := q.annotations
	if a.bytes <= 2*a.sweptBytes && len(a.byRef) <= 2*q.stored.Counts().Live {
		return a.bytes
	}
	maps.DeleteFunc(a.byRef, func(ref store.Ref, encoded []byte) bool {
		_, live := q.stored.Entry(ref)
		if !live {
			a.bytes -= annotationEntryBytes + len(encoded)
		}
		return !live
	})
	if a.sweptBytes = a.bytes; a.bytes == 0 {
		q.annotations = nil
	}
	return a.bytes
}

// applyAnnotations edits a message that has just been read.
func (q *Queue) applyAnnotations(b *batch, ref store.Ref, m *message.Message) {
	if encoded := q.annotations.byRef[ref]; encoded != nil {
		b.outgoing.annotator.Reset()
		b.outgoing.annotator.Annotate(m, amqp10.Encoded(encoded))
	}
}
