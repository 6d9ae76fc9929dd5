package migrate

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	consumerTag = "leveret-migrate"
	// lull is how long no message may come before the source is asked whether any is left.
	lull = 250 * time.Millisecond
	// stall is how long a queue may hold messages and deliver none.
	stall = 30 * time.Second
	// linger is how long a batch waits to fill, so that each commit at the destination is worth its cost.
	linger = 2 * time.Millisecond
)

// move is the passage of one queue's messages.
type move struct {
	*run
	queue
	from    *amqp.Channel
	closed  chan *amqp.Error
	carrier *carrier
	// stored, if set, is called for the last message of each run that is safe, before the source is told.
	stored func(last amqp.Delivery) error
}

// moveQueue moves what the queue holds now. What arrives meanwhile may be left, or a busy queue would never end.
func (r *run) moveQueue(from, to *amqp.Connection, q queue) error {
	channel, err := from.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	m := &move{run: r, queue: q, from: channel, closed: channel.NotifyClose(make(chan *amqp.Error, 1))}
	state, err := m.state()
	// Starting while a killed run still holds the head of the queue would break the order.
	for ; err == nil && state.Consumers > 0 && time.Now().Before(r.graceEnds); state, err = m.state() {
		time.Sleep(lull)
	}
	if err != nil || (state.Messages == 0 && !q.isStream()) {
		return err
	}
	if m.carrier, err = openCarrier(to, q); err != nil {
		return fmt.Errorf("at the destination: %w", err)
	}
	defer m.carrier.channel.Close()
	switch {
	case q.isStream():
		return m.copyStream(state.Messages)
	case q.needsGet():
		err = m.get(state.Messages)
	default:
		err = m.drain(state.Messages)
	}
	if err != nil || r.interrupt.Err() != nil {
		return err
	}
	if state, err = m.state(); err == nil && state.Messages > 0 {
		r.Notice(fmt.Sprintf("Queue %s has %s again. Stop its publishers and run again.", q, counted(state.Messages, "message")))
	}
	return err
}

func (m *move) state() (amqp.Queue, error) {
	state, err := m.from.QueueDeclarePassive(m.Name, false, false, false, false, nil)
	return state, atSource(err)
}

func atSource(err error) error {
	if err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	return nil
}

func (m *move) get(count int) error {
	for ; count > 0 && m.interrupt.Err() == nil; count-- {
		delivery, found, err := m.from.Get(m.Name, false)
		if !found {
			return atSource(err)
		}
		if err := m.forward([]amqp.Delivery{delivery}); err != nil {
			return err
		}
	}
	return nil
}

func (m *move) drain(count int) error {
	return m.consume(nil, func(batch []amqp.Delivery) (bool, error) {
		if count -= len(batch); len(batch) > 0 {
			return count <= 0, nil
		}
		// Expiry and other consumers can make a queue end early.
		state, err := m.state()
		return state.Messages == 0, err
	})
}

func (m *move) subscribe(arguments amqp.Table) (<-chan amqp.Delivery, error) {
	if err := m.from.Qos(m.window(), 0, false); err != nil {
		return nil, atSource(err)
	}
	deliveries, err := m.from.Consume(m.Name, consumerTag, false, false, false, false, arguments)
	return deliveries, atSource(err)
}

// consume forwards batches until finished says that one is the last; after a lull it is asked about an empty one.
// It then cancels and forwards what has been sent already, so that nothing is requeued.
func (m *move) consume(arguments amqp.Table, finished func(batch []amqp.Delivery) (bool, error)) error {
	deliveries, err := m.subscribe(arguments)
	if err != nil {
		return err
	}
	// Half a window, so that the source sends the next batch while this one is committed.
	batch := make([]amqp.Delivery, 0, m.window()/2)
	cancelled, lastHeard := false, time.Now()
	for open := true; open; {
		batch, open = gather(batch[:0], deliveries)
		done, err := finished(batch)
		if err != nil {
			return err
		}
		if !cancelled && (done || m.interrupt.Err() != nil) {
			if err := m.from.Cancel(consumerTag, false); err != nil {
				return atSource(err)
			}
			cancelled = true
		}
		if len(batch) > 0 {
			if err := m.forward(batch); err != nil {
				return err
			}
			lastHeard = time.Now()
		} else if time.Since(lastHeard) > stall {
			return fmt.Errorf("the source has delivered nothing for %s; is another consumer the single active one?", stall)
		}
	}
	switch {
	case cancelled:
		return nil
	case m.from.IsClosed():
		return atSource(closeReason(m.closed))
	}
	return errors.New("the source cancelled the consumer")
}

// gather fills a batch with what comes without a pause.
func gather(batch []amqp.Delivery, deliveries <-chan amqp.Delivery) (_ []amqp.Delivery, open bool) {
	pause := time.NewTimer(lull)
	defer pause.Stop()
	for len(batch) < cap(batch) {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return batch, false
			}
			batch = append(batch, delivery)
			pause.Reset(linger)
		case <-pause.C:
			return batch, true
		}
	}
	return batch, true
}

// forward acknowledges at the source exactly what the destination has confirmed.
func (m *move) forward(batch []amqp.Delivery) error {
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
	if err := last.Ack(true); err != nil {
		return atSource(err)
	}
	m.moved += int64(stored)
	m.Progress(m.moved)
	return refusal
}
