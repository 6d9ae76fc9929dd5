package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/proto"
)

const (
	// bookmarkPrefix starts the names of the destination's global parameters that say how far each stream is copied.
	bookmarkPrefix = "migrated-stream"
	// tailTime bounds the search for the end of a stream that keeps growing.
	tailTime = 3 * time.Second
)

// bookmark is how far a stream has been copied. Acknowledging removes nothing from one, so the source cannot tell.
type bookmark struct {
	Source string `json:"source"`
	Next   int64  `json:"next_offset"`
	// Last is a digest of the message before Next, by which a stream is told from a new one of the same name.
	Last string `json:"last_message,omitempty"`
}

// offsetOf returns where a delivery stands in its stream.
func offsetOf(m *amqpclient.Message) int64 {
	var properties proto.Properties
	if properties.Parse(m.Properties) != nil {
		return 0 // the carrier refuses it
	}
	offset, _ := amqpclient.Offset(&properties)
	return offset
}

func digestOf(m *amqpclient.Message) string {
	return digest(slices.Concat(m.RoutingKey, m.Properties, m.Body), 16)
}

func startingAt(offset proto.Value) proto.Table {
	return proto.Table(nil).Append(amqpclient.StreamOffset, offset)
}

func (m *move) copyStream(count int) error {
	path := management.Path("global-parameters", bookmarkPrefix+management.Path(m.VHost, m.Name))
	var saved struct{ Value bookmark }
	if err := m.destination.api.Get(m.ctx, path, &saved); err != nil && !management.IsNotFound(err) {
		return fmt.Errorf("reading how far it was copied: %w", err)
	}
	end, err := m.streamEnd(count)
	if err != nil {
		return err
	}
	start, err := m.resume(saved.Value, end)
	if err != nil || end <= start {
		return err
	}
	m.stored = func(last *amqpclient.Message) error {
		mark := bookmark{m.source.overview.ClusterName, offsetOf(last) + 1, digestOf(last)}
		return m.destination.api.Put(m.ctx, path, object{"value": mark})
	}
	return m.consume(startingAt(proto.Int64(start)), func(batch []*amqpclient.Message) (bool, error) {
		return len(batch) > 0 && offsetOf(batch[len(batch)-1])+1 >= end, nil
	})
}

// resume returns the offset to go on from, which is 0 if the stream at either end is not the one that was marked.
func (m *move) resume(mark bookmark, end int64) (start int64, err error) {
	if mark.Source != m.source.overview.ClusterName || m.target.Messages == 0 || end == 0 {
		return 0, nil
	}
	same := end >= mark.Next
	if same && mark.Last != "" {
		err = m.peek(proto.Int64(mark.Next-1), 1, func(conn *amqpclient.Conn) error {
			batch, err := gather(conn, 1, stallTimeout)
			if len(batch) == 0 {
				return cmp.Or(m.source.blame(err), errStalled)
			}
			// If retention has taken the marked message, all that is left comes after it in any case.
			same = offsetOf(batch[0]) >= mark.Next || digestOf(batch[0]) == mark.Last
			return nil
		})
	}
	if same || err != nil {
		return mark.Next, err
	}
	m.Notice(fmt.Sprintf("Stream %s was made anew at the source. All of it is added to what was copied before.", m.queue))
	return 0, nil
}

// peek lends read a consumer of the stream.
func (m *move) peek(offset proto.Value, prefetch int, read func(*amqpclient.Conn) error) error {
	return m.source.use(m.ctx, m.VHost, func(conn *amqpclient.Conn) error {
		if _, err := conn.Consume(m.ctx, &proto.BasicConsume{Queue: m.Name, Arguments: startingAt(offset)}, prefetch); err != nil {
			return m.source.blame(err)
		}
		return read(conn)
	})
}

// streamEnd returns the offset after the stream's last message, which AMQP tells only by delivering it.
func (m *move) streamEnd(count int) (end int64, err error) {
	const quiet = 4 * lullTime
	err = m.peek(proto.String("last"), m.window(), func(conn *amqpclient.Conn) error {
		patience := quiet
		if count > 0 {
			patience = stallTimeout
		}
		for began := time.Now(); end == 0 || time.Since(began) < tailTime; patience = quiet {
			batch, err := gather(conn, 1, patience)
			if err != nil || len(batch) == 0 {
				return m.source.blame(err)
			}
			last := batch[len(batch)-1]
			end = offsetOf(last) + 1
			conn.AckUpTo(last.Tag)
		}
		return nil
	})
	if err == nil && end == 0 && count > 0 {
		return 0, errStalled
	}
	return end, err
}
