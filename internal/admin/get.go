package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/message"
)

// One get stops early, with what it has, at either of these.
const (
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

var ackModes = map[string]broker.Verdict{
	"ack_requeue_true": broker.Release, "reject_requeue_true": broker.Release,
	"ack_requeue_false": broker.Ack, "reject_requeue_false": broker.Reject,
}

func (s *Server) get(r *request) error {
	body := struct {
		payloadFormat
		Count   *definitions.Number `json:"count"`
		AckMode string              `json:"ackmode"`
	}{payloadFormat: payloadFormat{Truncate: math.MaxInt32}}
	if err := r.decode(&body); err != nil {
		return err
	}
	verdict, known := ackModes[body.AckMode]
	if !known {
		return errors.New("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	}
	if body.Count == nil || *body.Count < 0 {
		return errors.New("count must be given, and not be negative")
	}
	if err := body.check(); err != nil {
		return err
	}
	q, err := r.queue()
	if err != nil {
		return err
	}
	v, err := s.connect(r)
	if err != nil {
		return err
	}
	defer v.Close()
	g := getter{vhostClient: v, queue: q.Name(), wanted: min(int(*body.Count), maxGetMessages)}
	g.list = messageList{request: r, format: body.payloadFormat, columns: r.columns, opening: "["}
	err = g.run(r.Context(), verdict)
	event := r.event(audit.MessagesRead, q.Name())
	event.Messages = g.count
	if g.removed {
		event.Kind = audit.MessagesTaken
	}
	if err == nil || g.count > 0 {
		s.broker.Audit().Record(event, "ackmode", body.AckMode)
	}
	return g.list.end("]", err)
}

// getter takes messages and sends them on, a few at a time. They are settled only when all have been sent.
type getter struct {
	*vhostClient
	channel *broker.Channel
	queue   string
	wanted  int // how many more
	list    messageList
	count   int // how many it has got
	removed bool

	taken      []broker.Delivery
	takenBytes int
}

func (g *getter) run(ctx context.Context, verdict broker.Verdict) error {
	g.deliver = g.keep
	err := g.Do(ctx, func() (err error) {
		g.channel, err = g.OpenChannel(1)
		return err
	})
	if err != nil {
		return err
	}
	for err == nil && g.wanted > 0 && g.list.bytes < maxGetBytes {
		err = cmp.Or(g.Do(ctx, g.takeSome), g.sendTaken())
	}
	if err = cmp.Or(err, g.list.flush()); err != nil {
		verdict = broker.Release // the caller may not have them
	}
	unanswered := g.Do(context.WithoutCancel(ctx), func() error { return g.channel.Answer(0, true, verdict) })
	g.removed = verdict != broker.Release && g.count > 0 && unanswered == nil
	return cmp.Or(err, unanswered)
}

func (g *getter) takeSome() error {
	const maxTakenBytes = 1 << 20
	for g.wanted > 0 && g.takenBytes < maxTakenBytes {
		got, err := g.channel.Get(g.queue, false)
		switch {
		case errors.Is(err, broker.ErrLater) && len(g.taken) > 0: // it may be waiting for the memory that these take
			return nil
		case err != nil:
			return err
		case !got:
			g.wanted = 0
		}
	}
	return nil
}

func (g *getter) keep(d *broker.Delivery) {
	const overheadBytes = 256
	kept, size := *d, overheadBytes+message.Size(d.Message)
	g.Account().Charge(size)
	g.count++
	kept.Message = new(message.Copy(d.Message, bytes.Clone))
	g.taken, g.takenBytes, g.wanted = append(g.taken, kept), g.takenBytes+size, g.wanted-1
}

func (g *getter) sendTaken() (err error) {
	for i := 0; i < len(g.taken) && err == nil; i++ {
		d := &g.taken[i]
		err = g.list.add(d.Message, object{"redelivered": d.Redelivered, "message_count": d.Remaining})
	}
	g.Account().Charge(-g.takenBytes)
	g.taken, g.takenBytes = nil, 0
	return err
}
