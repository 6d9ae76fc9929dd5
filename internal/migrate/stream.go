package migrate

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

const (
	streamOffset = "x-stream-offset"
	// bookmarkPrefix starts the names of the destination's global parameters that say how far each stream is copied.
	bookmarkPrefix = "migrated-stream"
	// tailTime bounds the search for the end of a stream that keeps growing.
	tailTime = 3 * time.Second
)

// bookmark is how far a stream has been copied. Acknowledging removes nothing from one, so the source cannot tell.
type bookmark struct {
	Source string `json:"source"`
	Next   int64  `json:"next_offset"`
}

// offsetOf returns where a delivery stands in its stream.
func offsetOf(d amqp.Delivery) int64 {
	offset, _ := d.Headers[streamOffset].(int64)
	return offset
}

func (m *move) copyStream(count int) error {
	path := management.Path("global-parameters", bookmarkPrefix+management.Path(m.VHost, m.Name))
	var saved struct{ Value bookmark }
	if err := m.destination.api.Get(m.ctx, path, &saved); err != nil && !management.IsNotFound(err) {
		return fmt.Errorf("reading how far it was copied: %w", err)
	}
	mark := saved.Value
	// An empty stream at the destination was made anew since the bookmark.
	if mark.Source != m.sourceName || m.carrier.held == 0 {
		mark = bookmark{Source: m.sourceName}
	}
	end, err := m.streamEnd(count)
	if err != nil || end <= mark.Next {
		return err
	}
	m.stored = func(last amqp.Delivery) error {
		mark.Next = offsetOf(last) + 1
		return m.destination.api.Put(m.ctx, path, object{"value": mark})
	}
	return m.consume(amqp.Table{streamOffset: mark.Next}, func(batch []amqp.Delivery) (bool, error) {
		return len(batch) > 0 && offsetOf(batch[len(batch)-1])+1 >= end, nil
	})
}

// streamEnd returns the offset after the stream's last message, which AMQP tells only by delivering it.
func (m *move) streamEnd(count int) (end int64, err error) {
	deliveries, err := m.subscribe(amqp.Table{streamOffset: "last"})
	if err != nil {
		return 0, err
	}
	const quiet = 4 * lull
	patience := quiet
	if count > 0 {
		patience = stall
	}
	var deadline <-chan time.Time
	for reading := true; reading; {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return 0, errors.New("the source stopped delivering")
			}
			if end, patience = offsetOf(delivery)+1, quiet; deadline == nil {
				deadline = time.After(tailTime)
			}
			_ = delivery.Ack(false) // a closed channel fails the Cancel below
		case <-time.After(patience):
			reading = false
		case <-deadline:
			reading = false
		}
	}
	if end == 0 && count > 0 {
		return 0, fmt.Errorf("the source has delivered nothing for %s", stall)
	}
	if err := m.from.Cancel(consumerTag, false); err != nil {
		return 0, atSource(err)
	}
	for delivery := range deliveries {
		_ = delivery.Ack(false) // a closed channel fails what follows
	}
	return end, nil
}
