package migrate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/proto"
)

const (
	// lullTime is how long no message may come before the source is asked whether any is left.
	lullTime = 250 * time.Millisecond
	// stallTimeout is how long a broker may take to answer, or a queue that holds messages to deliver one.
	stallTimeout = 30 * time.Second
	// lingerTime is how long a batch waits to fill, so that each commit at the destination is worth its cost.
	lingerTime = 2 * time.Millisecond
)

var errStalled = fmt.Errorf("the source has delivered nothing for %s; is another consumer the single active one?", stallTimeout)

// move is the passage of one queue's messages. It has connections of its own, so that nothing
// that was under way for one queue can be taken for the next one's.
type move struct {
	*run
	queue
	target  target
	from    *amqpclient.Conn
	carrier *carrier
	// stored, if set, is called for the last message of each run that is safe, before the source is told.
	stored func(last *amqpclient.Message) error
}

// moveQueue moves what the queue holds now. What arrives meanwhile may be left, or a busy queue would never end.
func (r *run) moveQueue(q queue) error {
	t, err := r.findTarget(r.ctx, q)
	if err != nil {
		return err
	}
	if err := r.checkKeeps(q, t); err != nil {
		return err
	}
	return r.source.use(r.ctx, q.VHost, func(from *amqpclient.Conn) error {
		return (&move{run: r, queue: q, target: t, from: from}).start()
	})
}

func (m *move) start() error {
	count, err := m.awaitHead()
	if err != nil || (count == 0 && !m.isStream()) {
		return err
	}
	// A message that the destination refuses goes back to the source, where that counts towards a delivery limit.
	if m.target.dropsWhenFull() || m.deliveryLimit() != policy.Unlimited {
		if err := m.target.checkRoom(int64(count), 0); err != nil {
			return err
		}
	}
	return m.destination.use(m.ctx, m.VHost, func(to *amqpclient.Conn) error {
		if m.carrier, err = openCarrier(m.run, to, m.queue); err != nil {
			return m.destination.blame(err)
		}
		switch {
		case m.isStream():
			return m.copyStream(count)
		case m.needsGet():
			return m.get(count)
		}
		return m.drain(count)
	})
}

// awaitHead returns how many messages are ready. Starting while a killed run still holds the head of the queue would break the order.
func (m *move) awaitHead() (count int, err error) {
	for {
		state, err := m.source.inspect(m.ctx, m.from, m.queue)
		if err != nil || state.ConsumerCount == 0 || time.Now().After(m.graceEnds) {
			return int(state.MessageCount), err
		}
		time.Sleep(lullTime)
	}
}

func (m *move) get(count int) error {
	for ; count > 0 && !m.interrupted(); count-- {
		next, err := m.from.Get(m.ctx, m.Name)
		if next == nil {
			return m.source.blame(err)
		}
		if err := m.forward([]*amqpclient.Message{next}); err != nil {
			return err
		}
	}
	return nil
}

func (m *move) drain(count int) error {
	return m.consume(nil, func(batch []*amqpclient.Message) (bool, error) {
		if len(batch) > 0 {
			count -= len(batch)
			return count <= 0, nil
		}
		// Expiry and other consumers can make a queue end early.
		state, err := m.source.inspect(m.ctx, m.from, m.queue)
		return state.MessageCount == 0, err
	})
}

// consume forwards batches until finished says that one is the last; after a lull it is asked about an empty one.
// It then cancels and forwards what has been sent already, so that nothing is requeued.
func (m *move) consume(arguments proto.Table, finished func(batch []*amqpclient.Message) (bool, error)) error {
	tag, err := m.from.Consume(m.ctx, &proto.BasicConsume{Queue: m.Name, Arguments: arguments}, m.window())
	if err != nil {
		return m.source.blame(err)
	}
	lastHeard := time.Now()
	for {
		// Half a window, so that the source sends the next batch while this one is committed.
		batch, err := gather(m.from, m.window()/2, lullTime)
		if err != nil {
			return m.source.blame(err) // the batch can no longer be acknowledged, so it stays there
		}
		done, err := finished(batch)
		if err != nil {
			return err
		}
		if done || m.interrupted() {
			return m.finish(tag, batch)
		}
		if err := m.forward(batch); err != nil {
			return err
		}
		if len(batch) > 0 {
			lastHeard = time.Now()
		} else if time.Since(lastHeard) > stallTimeout {
			return errStalled
		}
	}
}

func (m *move) finish(consumer string, batch []*amqpclient.Message) error {
	err := m.from.Call(m.ctx, &proto.BasicCancel{ConsumerTag: consumer}, &proto.BasicCancelOk{})
	rest := m.from.Poll(true)
	if err := cmp.Or(err, rest.Err); err != nil {
		return m.source.blame(err)
	}
	return m.forward(append(batch, rest.Messages...))
}

// gather waits so long for a delivery, and returns it with those that follow without a pause, up to about count.
func gather(from *amqpclient.Conn, count int, patience time.Duration) (batch []*amqpclient.Message, err error) {
	pause := time.NewTimer(patience)
	defer pause.Stop()
	for bytes := 0; ; {
		events := from.Poll(true)
		for _, m := range events.Messages {
			batch = append(batch, m)
			bytes += m.Size()
		}
		if events.Err != nil || len(batch) >= count || bytes >= windowBytes/2 {
			return batch, events.Err
		}
		if len(events.Messages) > 0 {
			pause.Reset(lingerTime)
		}
		select {
		case <-from.Ready():
		case <-pause.C:
			return batch, nil
		}
	}
}

// forward acknowledges at the source exactly what the destination has confirmed.
func (m *move) forward(batch []*amqpclient.Message) error {
	if err := m.checkRoom(batch); err != nil {
		return err
	}
	stored, refusal := m.carrier.carry(batch)
	if stored == 0 {
		return refusal
	}
	last := batch[stored-1]
	if m.stored != nil {
		if err := m.stored(last); err != nil {
			return err
		}
	}
	m.from.AckUpTo(last.Tag)
	m.moved += int64(stored)
	m.Progress(m.moved)
	return refusal
}

// checkRoom asks again for each batch: the source's count of bytes lags, and others may be filling the queue too.
func (m *move) checkRoom(batch []*amqpclient.Message) error {
	if len(batch) == 0 || !m.target.dropsWhenFull() {
		return nil
	}
	now, err := m.findTarget(m.ctx, m.queue)
	if err != nil {
		return err
	}
	var bytes int64
	for _, each := range batch {
		bytes += int64(len(each.Body))
	}
	return now.checkRoom(int64(len(batch)), bytes)
}
