package bench

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/leveretmq/leveret/proto"
)

// maxBatchBytes ends a batch, so that one publisher cannot keep the loop from its other connections.
const maxBatchBytes = 512 << 10

// publisher is the sending side of a client.
type publisher struct {
	index     int
	routes    []route  // each message takes one at random
	sequences []uint64 // the next number for each lane and priority
	published int
	inFlight  int // unconfirmed, uncommitted or unanswered

	confirmed      ledger
	confirmedBelow uint64
}

// due returns when the publisher's next message should be sent. Publishers alternate.
func (p *publisher) due(w *Workload) time.Duration {
	slot := p.published*w.Publishers + p.index
	return time.Duration(slot/w.Rate)*time.Second + time.Duration(slot%w.Rate)*time.Second/time.Duration(w.Rate)
}

// allowance returns how many messages the window and the backlog let a client publish now.
func (c *client) allowance() int {
	r, p, w := c.round, c.publisher, c.round.workload
	if r.phase == draining || c.blocked {
		return 0
	}
	n := r.holdBack - r.published + r.delivered/r.copies
	if w.Window > 0 {
		n = min(n, w.Window-p.inFlight)
	}
	if c.session != nil {
		n = min(n, c.session.credit())
	}
	if w.Pattern == Transactions && n < w.Window {
		return 0
	}
	return n
}

// publish sends one batch: all that is allowed and due.
func (c *client) publish() error {
	allowed := c.allowance()
	if allowed <= 0 {
		return nil
	}
	r, p, w := c.round, c.publisher, c.round.workload
	now, levels := r.clock(), w.priorityLevels()
	paced, batched := w.Rate > 0, w.Writes != WriteMessage && w.Writes != WriteFrame
	s := stamp{sent: now}
	count, batchBytes := 0, 0
	for ; count < allowed && batchBytes < maxBatchBytes; count++ {
		if paced {
			if s.sent = p.due(w); s.sent > now {
				break
			}
			if s.sent >= r.timedFrom {
				r.sendLags.record(now - s.sent)
			}
		}
		rt := &p.routes[0]
		if len(p.routes) > 1 {
			rt = &p.routes[rand.IntN(len(p.routes))]
		}
		sequence := &p.sequences[rt.lane*levels+rt.priority]
		s.source, s.sequence = p.index*levels+rt.priority, *sequence
		*sequence++
		p.published++

		start := len(c.out)
		switch {
		case w.Pattern == MQTT:
			c.appendPublish(rt, s)
		case c.session != nil:
			c.appendTransfer(rt, s)
		default:
			c.out = rt.append(c.out, r.bodies, s, c.frameBytes)
		}
		batchBytes += len(c.out) - start
		if !batched {
			if err := c.flushMessage(start); err != nil {
				return err
			}
			if c.pending() {
				allowed = 0
			}
		}
	}
	r.published += count
	if w.Window > 0 {
		p.inFlight += count
		r.inFlight += count
	}
	if w.Pattern == Transactions && count > 0 {
		c.Send(&proto.TxCommit{})
	}
	return c.transmit()
}

// flushMessage writes the message at out[start:] in one write, or in one for each frame.
func (c *client) flushMessage(start int) error {
	if c.round.workload.Writes == WriteMessage {
		return c.flush()
	}
	c.frames, c.out = append(c.frames[:0], c.out[start:]...), c.out[:start]
	for rest := c.frames; len(rest) > 0; {
		_, size, err := proto.ParseFrame(rest, c.frameBytes)
		if err != nil {
			return fmt.Errorf("encoding a message: %w", err)
		}
		c.out, rest = append(c.out, rest[:size]...), rest[size:]
		if err := c.flush(); err != nil {
			return err
		}
	}
	return nil
}

// confirm handles a basic.ack. Confirms may come out of order when queues differ.
func (c *client) confirm(args []byte) error {
	var ack proto.BasicAck
	if err := ack.Parse(args); err != nil {
		return malformed(err)
	}
	p := c.publisher
	if ack.DeliveryTag == 0 || ack.DeliveryTag > uint64(p.published) {
		return fmt.Errorf("the broker confirmed message %d of %d", ack.DeliveryTag, p.published)
	}
	from, count := ack.DeliveryTag-1, 0
	if ack.Multiple {
		from = max(p.confirmedBelow, p.confirmed.base)
		p.confirmedBelow = max(from, ack.DeliveryTag)
	}
	for n := from; n < ack.DeliveryTag; n++ {
		if p.confirmed.record(n) {
			count++
		}
	}
	if count == 0 && !ack.Multiple {
		return fmt.Errorf("the broker confirmed message %d twice", ack.DeliveryTag)
	}
	c.settle(count)
	return nil
}

// settle opens the window by count messages.
func (c *client) settle(count int) {
	c.publisher.inFlight -= count
	c.round.inFlight -= count
}
