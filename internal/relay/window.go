package relay

import (
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
)

// windowBytes is how much a relay holds before it takes no more from its source.
const windowBytes = 8 << 20

var (
	errNacked = errors.New("the destination refused a message; its queue may be full")

	contentSeed = maphash.MakeSeed()
)

// delivery is a message from the source.
type delivery struct {
	*amqpclient.Message
	sentKey   []byte // the routing key that it was last published with
	confirmed bool
}

// window holds messages from their delivery until they are acknowledged. What the destination fails
// to take is sent again from here: giving it back would count towards the source's delivery limit.
type window struct {
	memory *broker.Memory
	held   []*delivery // in the source's order
	bytes  int
	next   int // held[next:] have not been sent since the last rewind

	inFlight []*delivery // by publish number; nil once answered
	answered uint64      // the publish number before inFlight[0]
	// maxInFlight is 0 until a failure. It then starts at one and grows with each confirm,
	// so a message that always fails is soon sent alone, and no others are repeated with it.
	maxInFlight int
	// refusal is why a message was not taken. Nothing more is sent until the next rewind.
	refusal error
	// returned has the contentHash of each message that has come back since the last rewind.
	returned map[[2]uint64]bool
}

func (w *window) hold(messages []*amqpclient.Message) {
	before := w.bytes
	entries := make([]delivery, len(messages))
	for i, m := range messages {
		w.bytes += m.Size()
		entries[i].Message = m
		w.held = append(w.held, &entries[i])
	}
	w.memory.Charge(w.bytes - before)
}

// nextToSend returns what to publish now, and counts it as published. It stops at a message that route holds back.
func (w *window) nextToSend(route Route) (batch []amqpclient.Publication) {
	for ; w.next < len(w.held) && w.hasRoomInFlight(); w.next++ {
		m := w.held[w.next]
		if m.confirmed {
			continue
		}
		if batch == nil && w.maxInFlight == 0 {
			batch = make([]amqpclient.Publication, 0, len(w.held)-w.next)
		}
		last := len(batch)
		batch = append(batch, amqpclient.Publication{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body})
		switch err := route.Address(m.Message, &batch[last]); {
		case err == nil:
			m.sentKey, w.inFlight = batch[last].RoutingKey, append(w.inFlight, m)
		case errors.Is(err, ErrSkip):
			batch, m.confirmed = batch[:last], true
		default:
			batch, w.refusal = batch[:last], err
		}
	}
	return batch
}

func (w *window) hasRoomInFlight() bool {
	return w.refusal == nil && (w.maxInFlight == 0 || len(w.inFlight) < w.maxInFlight)
}

// releasable reports whether release would drop anything.
func (w *window) releasable() bool { return len(w.held) > 0 && w.held[0].confirmed }

// contentHash is all that a return can be matched by. It has no publish number, and a broker may edit its properties.
func contentHash(key, body []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(contentSeed, key), maphash.Bytes(contentSeed, body)}
}

// markReturned voids the ack that will follow for a returned message, and for any in flight that looks the same.
func (w *window) markReturned(m *amqpclient.Message) {
	if w.returned == nil {
		w.returned = make(map[[2]uint64]bool)
		w.refusal = fmt.Errorf("exchange %q has no route for a message with key %q; it is held until a binding or an alternate exchange takes it",
			m.Exchange, m.RoutingKey)
	}
	w.returned[contentHash(m.RoutingKey, m.Body)] = true
}

// confirm records an ack or a nack. They may come in any order.
func (w *window) confirm(a amqpclient.Answer) error {
	if a.Multiple && a.Tag == 0 {
		a.Tag = w.answered + uint64(len(w.inFlight))
	}
	if a.Tag <= w.answered {
		return nil
	}
	if a.Tag-w.answered > uint64(len(w.inFlight)) {
		return fmt.Errorf("the broker confirmed publish %d, which was never made", a.Tag)
	}
	covered := w.inFlight[:a.Tag-w.answered]
	if !a.Multiple {
		covered = covered[len(covered)-1:]
	}
	for i, m := range covered {
		if m == nil {
			continue
		}
		covered[i] = nil
		m.confirmed = !a.Refused && (w.returned == nil || !w.returned[contentHash(m.sentKey, m.Body)])
		if a.Refused && w.refusal == nil {
			w.refusal = errNacked
		}
		if w.maxInFlight > 0 {
			w.maxInFlight++
		}
	}
	for len(w.inFlight) > 0 && w.inFlight[0] == nil {
		w.inFlight = w.inFlight[1:]
		w.answered++
	}
	return nil
}

// release drops the confirmed messages at the front, and returns how many they were and the last of them.
func (w *window) release() (count int, last *amqpclient.Message) {
	before := w.bytes
	for ; count < len(w.held) && w.held[count].confirmed; count++ {
		last = w.held[count].Message
		w.bytes -= last.Size()
	}
	clear(w.held[:count])
	w.held, w.next = w.held[count:], max(0, w.next-count)
	w.memory.Charge(w.bytes - before)
	return count, last
}

// rewind has everything unconfirmed sent again. Nothing may be in flight.
func (w *window) rewind() { w.next, w.maxInFlight, w.refusal, w.returned = 0, 1, nil, nil }

// forgetDestination is rewind for a new channel, whose publishes are numbered from one.
func (w *window) forgetDestination() {
	w.inFlight, w.answered = nil, 0
	w.rewind()
}

// truncate drops all but the first count messages. Nothing may be in flight.
func (w *window) truncate(count int) {
	before := w.bytes
	count = min(count, len(w.held))
	for _, m := range w.held[count:] {
		w.bytes -= m.Size()
	}
	clear(w.held[count:])
	w.held, w.next = w.held[:count], 0
	w.memory.Charge(w.bytes - before)
}
