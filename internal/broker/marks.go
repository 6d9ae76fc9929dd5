package broker

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/topic"
)

// A mark is a small fact that is kept with a queue, such as which packets of its session are half
// acknowledged. It is a word of up to MaxNameBytes with no slash or wildcard. Marks go when their queue does.

func (q *Queue) markPrefix() string { return strconv.FormatUint(q.stored.ID(), 10) + "/" }

func sessionOf(key []byte) string {
	id, _, _ := bytes.Cut(key, []byte("/"))
	return string(id) + "/"
}

// markKey checks the client's right to a queue's marks, and returns the key of one.
func (c *Client) markKey(queue, mark string) ([]byte, error) {
	q, err := c.readableQueue(queue)
	if err != nil {
		return nil, err
	}
	if len(mark) > MaxNameBytes || strings.Contains(mark, "/") || !topic.Valid([]byte(mark)) {
		return nil, refusal.New(refusal.Precondition, "%q cannot be a mark", mark)
	}
	return []byte(q.markPrefix() + mark), nil
}

// marksWithRoom returns the vhost's marks, and the key of a new one.
func (c *Client) marksWithRoom(b *batch, queue, mark string) (k *keyedQueue, key []byte, err error) {
	if key, err = c.markKey(queue, mark); err != nil {
		return nil, nil, err
	}
	if k, err = b.keyedQueue(c.vhost, marksRole); err != nil {
		return nil, nil, err
	}
	return k, key, k.checkRoom(key)
}

// Mark gives a queue a mark. It is not refused for want of memory, because a full broker must still be drained.
func (c *Client) Mark(queue, mark string) error {
	b, err := c.begin()
	if err != nil {
		return err
	}
	key, err := c.markKey(queue, mark)
	if err != nil {
		return err
	}
	k, err := b.keyedQueue(c.vhost, marksRole)
	if err != nil {
		return err
	}
	return c.storeKeyed(b, k, key, nil)
}

// AckNow acknowledges a delivery. Unlike [Channel.Answer], it fails if the log has no room for that.
func (ch *Channel) AckNow(tag uint64) error {
	b, err := ch.owner().begin()
	if err != nil {
		return err
	}
	if !ch.unacked.has(tag) {
		return errUnknownTag(tag)
	}
	run := ch.unacked.find(tag)
	b.stageAnswer(answer{run.at(tag - run.tag), Ack}, 0)
	if err := b.commitNow(); err != nil {
		return err
	}
	b.answers.list, _ = ch.unacked.take(b.answers.list, tag, Ack) // the message is gone, so this only returns the credit
	return nil
}

// Holds reports whether the message of a [Delivery.Sequence] is still in the queue.
func (q *Queue) Holds(sequence uint64) bool {
	q.Lock()
	defer q.Unlock()
	_, live := q.stored.Entry(store.Ref(sequence))
	return live
}

// Unmark removes a mark, if the queue has it. If the log refuses that, the mark stays, as it would after a restart.
func (c *Client) Unmark(queue, mark string) error {
	b, err := c.begin()
	if err != nil {
		return err
	}
	key, err := c.markKey(queue, mark)
	k := c.vhost.keyed[marksRole].Load()
	if err != nil || k == nil {
		return err
	}
	var ref store.Ref
	var has bool
	if !k.use(b, func() { ref, has = k.tree.Get(key) }) {
		return c.later(0)
	}
	if !has {
		return nil
	}
	b.stageRemoval(removal{k.queue, ref})
	if err := b.commitNow(); err != nil {
		return err
	}
	k.queue.Lock()
	defer k.queue.Unlock()
	k.tree.Delete(key)
	k.queue.chargeState()
	return nil
}

// commitNow writes a stage that has no publishes, and makes the step's answer wait for that.
func (b *batch) commitNow() error {
	defer b.stage.reset()
	end, err := b.commit()
	if err != nil {
		return storeError(err)
	}
	b.barrier = max(b.barrier, end)
	return nil
}

// Marks returns a queue's marks, in no order.
func (c *Client) Marks(queue string) (marks []string, err error) {
	b, err := c.begin()
	if err != nil {
		return nil, err
	}
	q, err := c.readableQueue(queue)
	k := c.vhost.keyed[marksRole].Load()
	if err != nil || k == nil {
		return nil, err
	}
	list := func() {
		for search := k.tree.Search(q.markPrefix() + "+"); !search.Done(); b.spend(costOfAnswer) {
			if _, found := search.Step(); found {
				marks = append(marks, search.Level())
			}
		}
	}
	if !k.use(b, list) {
		return nil, c.later(0)
	}
	return marks, nil
}

// dropMarks follows the deletion of a queue. If a crash comes between the two, the next start does it.
func (q *Queue) dropMarks(b *batch) {
	k := q.vhost.keyed[marksRole].Load()
	if k == nil || q.traits.keyed {
		return
	}
	drop := func(b *batch) bool {
		return k.use(b, func() {
			for search := k.tree.Search(q.markPrefix() + "+"); !search.Done(); b.spend(costOfAnswer) {
				if ref, found := search.Step(); found {
					search.Delete()
					b.writer.Settle(k.queue.stored, ref)
				}
			}
		})
	}
	if !drop(b) {
		b.broker.workers.finishTasks([]task{drop})
	}
}

// noteSessions runs at the start, before the marks are read.
func (v *VHost) noteSessions() {
	k := v.keyed[marksRole].Load()
	if k == nil || k.queue.Backlog().Live == 0 {
		return
	}
	k.sessions = make(map[string]bool)
	for _, q := range v.queues.draft {
		k.sessions[q.markPrefix()] = true
	}
}
