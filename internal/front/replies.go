package front

import (
	"slices"
	"unsafe"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
)

const (
	maxOwedBytes = 4 << 20
	// freeReplies is how many a connection may keep room for without being charged.
	freeReplies = 256
)

// ErrNotStored is the failure of a reply whose own message was refused.
var ErrNotStored = refusal.New(refusal.Precondition, "the message was not stored: its queue is full, or the disk has failed")

// Replies is what a client is owed, each as a T of the protocol's choosing. They are sent in order, each
// once its own packet and all before it have had their effect, and that is on disk.
//
// It follows the publishes of one channel, which is in confirm mode. Call it only within a turn.
type Replies[T any] struct {
	link *Link
	owed []owed[T]

	extraBytes, chargedBytes int
	published, confirmed     uint64          // how many messages
	barrier                  broker.Position // where the other operations so far are safe
	// unwritten is 1 + the index of the first that must also wait for this turn's answers, or 0.
	unwritten int
}

type owed[T any] struct {
	reply      T
	published  uint64
	barrier    broker.Position
	extraBytes int32
	ofPublish  bool // its own packet was the last of those published
	refused    bool
}

// NewReplies returns an empty list.
func NewReplies[T any](link *Link) Replies[T] { return Replies[T]{link: link} }

// Published follows each publish that the channel has taken, whether or not it gets a reply.
func (r *Replies[T]) Published() { r.published++ }

// Confirm is for the channel's confirms.
func (r *Replies[T]) Confirm(c broker.Confirm) {
	for i := 0; c.Refused && i < len(r.owed) && r.owed[i].published <= c.Tag; i++ {
		if o := &r.owed[i]; o.ofPublish && o.published > r.confirmed {
			o.refused = true
		}
	}
	r.confirmed = c.Tag
}

// Owe adds a reply. extraBytes is the memory that it points to.
func (r *Replies[T]) Owe(reply T, extraBytes int) {
	r.barrier = max(r.barrier, r.link.Barrier())
	r.owed = append(r.owed, owed[T]{reply: reply, published: r.published, barrier: r.barrier, extraBytes: int32(extraBytes)})
	r.extraBytes += extraBytes
}

// OweForPublish is Owe for the answer to the last publish, which fails with [ErrNotStored] if that is refused.
func (r *Replies[T]) OweForPublish(reply T, extraBytes int) {
	r.Owe(reply, extraBytes)
	r.owed[len(r.owed)-1].ofPublish = true
}

// OweAfterAll is Owe for a reply that also waits for everything in the log at the end of this turn,
// such as the client's acks, and what an earlier connection wrote.
func (r *Replies[T]) OweAfterAll(reply T, extraBytes int) {
	r.Owe(reply, extraBytes)
	if r.unwritten == 0 {
		r.unwritten = len(r.owed)
	}
}

// Len returns how many are owed.
func (r *Replies[T]) Len() int { return len(r.owed) }

// Full reports whether the client's next packet must wait, as if it had given [broker.ErrLater].
func (r *Replies[T]) Full() bool {
	return len(r.owed)*int(unsafe.Sizeof(owed[T]{}))+r.extraBytes > maxOwedBytes
}

// Send ends each turn. It writes what the turn has done, and passes send the replies that are due or,
// with the failure, can never be. It stops at one that is not sent, and offers that again in the next turn.
func (r *Replies[T]) Send(send func(reply *T, failure error) (sent bool, err error)) error {
	err := r.link.Flush()
	r.barrier = max(r.barrier, r.link.Barrier())
	if r.unwritten > 0 {
		r.barrier = max(r.barrier, r.link.broker.Store().End())
		for i := r.unwritten - 1; i < len(r.owed); i++ {
			r.owed[i].barrier = r.barrier
		}
		r.unwritten = 0
	}
	n := 0
	for ; err == nil && n < len(r.owed) && r.owed[n].published <= r.confirmed; n++ {
		o, sent := &r.owed[n], false
		safe, failure := r.link.Committed(o.barrier)
		if o.refused {
			failure = ErrNotStored
		}
		if safe || failure != nil {
			sent, err = send(&o.reply, failure)
		}
		if !sent {
			break
		}
		r.extraBytes -= int(o.extraBytes)
	}
	r.forget(n)
	return err
}

func (r *Replies[T]) forget(sent int) {
	r.owed = slices.Delete(r.owed, 0, sent)
	if len(r.owed) == 0 && (cap(r.owed) > freeReplies || r.published == 0) { // only a publisher needs the room again soon
		r.owed = nil
	}
	bytes := r.extraBytes + max(cap(r.owed)-freeReplies, 0)*int(unsafe.Sizeof(owed[T]{}))
	if bytes != r.chargedBytes {
		r.link.Account().Charge(bytes - r.chargedBytes)
		r.chargedBytes = bytes
	}
}
