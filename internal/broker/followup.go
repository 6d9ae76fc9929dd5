package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/store"
)

// followUp is what a step has found to do while it held a queue's lock, and does once it has let go.
type followUp struct {
	moves   []move
	bounced []bounce
	wakes   []*Client
}

// move is a queue whose outbox has messages to forward.
type move struct {
	queue *Queue
	// owed says that the step's client caused them, and so must see them through.
	owed bool
}

func (f *followUp) movesDue() bool { return len(f.moves)+len(f.bounced) > 0 }

func (f *followUp) addMove(q *Queue, owed bool) {
	if last := len(f.moves) - 1; last >= 0 && f.moves[last].queue == q {
		f.moves[last].owed = f.moves[last].owed || owed
	} else {
		f.moves = append(f.moves, move{q, owed})
	}
}

// runMoves forwards dead letters, which may make more, until the budget is spent. A client is then
// held to the rest of what it has caused, and so cannot cause it faster than it is done.
func (b *batch) runMoves() {
	f := &b.followUp
	for next := 0; ; {
		switch {
		// Bounced messages are on the heap, and only a client has a next step to keep them for.
		case len(f.bounced) > 0 && (!b.spent() || b.client == nil):
			b.forwardBounced()
		case next == len(f.moves) || b.spent() || b.yieldsToSync():
			b.postponeMoves(f.moves[next:])
			f.moves = emptied(f.moves)
			return
		case !f.moves[next].queue.forwardSome(b):
			next++
		}
	}
}

func (b *batch) postponeMoves(moves []move) {
	for _, m := range moves {
		if m.owed && b.client != nil {
			b.client.tasks = append(b.client.tasks, m.queue.forwardAll())
		}
		b.broker.workers.schedule(&m.queue.job, b.now+b.pauseMillis)
	}
	if bounced := b.followUp.bounced; len(bounced) > 0 {
		b.followUp.bounced = nil
		b.client.tasks = append(b.client.tasks, func(next *batch) bool {
			next.followUp.bounced = append(bounced, next.followUp.bounced...)
			return true
		})
	}
}

// maxLightBytes is the most that a turn can publish and still deliver on its own thread.
const maxLightBytes = 4 << 10

// wakeClients wakes those with something to send. If a network client's turn has published little,
// for one other client, it runs that one's turn itself afterwards: waking a thread takes longer.
func (b *batch) wakeClients() {
	wakes, own := b.followUp.wakes, b.client
	light := len(wakes) == 1 && own != nil && own.peer != nil && own.next == nil && b.stage.stepBytes <= maxLightBytes
	for _, c := range wakes {
		if runner, ok := c.waker.(store.Runner); ok && light {
			own.next = runner
		} else {
			c.waker.Wake()
		}
	}
	b.followUp.wakes = emptied(wakes)
}

// emptied keeps a list's memory, and lets go of what it pointed to.
func emptied[T any](list []T) []T { return slices.Delete(list, 0, len(list)) }
