package mqtt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/topic"
)

const (
	// maxWindow is the most messages that a client may leave unacknowledged.
	maxWindow = 1024
	// A message of the session's own queue gets its identifier from its place there, so that it has
	// the same one on the next connection with nothing stored. The identifiers above are for groups.
	ownIDs = 60_000
	// releasedMark, and a message's place, says that the client may hold its identifier. Once the message
	// has left the queue, a PUBREL is due. It is marked before it is sent, because anything may remove it unanswered.
	releasedMark = "out-"
)

// outbound is the state of what the client is sent.
type outbound struct {
	maxPacketBytes int
	inFlight       map[uint16]flight
	waiting        []waitingPacket
	aliasOf        map[string]uint16 // the first topics that it is sent
	// resent has the messages that an earlier connection sent at QoS 2, until they are sent again.
	resent map[uint16]uint64

	window, aliasMaximum uint16
	shared               uint16 // goes round the identifiers for groups
}

// flight is a delivery whose exchange of acknowledgements is not over.
type flight struct {
	tag, sequence uint64
	awaits        byte // the header of the client's next packet
}

// waitingPacket is a PUBLISH that has to wait for a sync, for its identifier or for room in the window.
type waitingPacket struct {
	packet  []byte
	id      uint16
	flight  flight
	barrier broker.Position
	// needsMark is set until it has its mark. Without one, a client could hold the identifier for good, and skip its next message.
	needsMark bool
}

func ownID(sequence uint64) uint16 { return uint16(sequence%ownIDs) + 1 }

// output is the session as the broker sees it.
type output Session

func (o *output) Full() bool {
	return o.state != running || o.steps.Pending() || o.holding > 0 || len(o.waiting) > 0 || o.link.Full()
}

// Return is never called, because MQTT has no mandatory messages.
func (o *output) Return(*broker.Delivery) {}

func (o *output) Confirm(c broker.Confirm) { o.replies.Confirm(c) }

var errQueueGone = refusal.New(refusal.Dismissed, "a queue of the session was deleted, or may no longer be read")

func (o *output) Cancelled(uint16, string) { o.link.Kick(errQueueGone) }

// outgoing is a delivery being turned into a packet.
type outgoing struct {
	origin
	name, list []byte // its topic and its properties

	matched, wanted bool
	granted         byte
	retained        bool

	// If stamp is not 0, the above holds for any message with no notes and this key and properties, to the subscriptions that have that stamp.
	stamp       uint64
	key, stored []byte
	matchBytes  int // how much of list is from the subscriptions
}

// prepare finds a delivery's topic and what the subscriptions ask of it, unless that is as for the last.
func (s *Session) prepare(m *outgoing, d *broker.Delivery, own bool) {
	plain := own && len(d.Notes) == 0 && len(d.Properties) <= len(plainProperties[0])
	if plain && m.stamp != 0 && m.stamp == s.stamp && bytes.Equal(m.key, d.RoutingKey) && bytes.Equal(m.stored, d.Properties) {
		m.list = m.list[:m.matchBytes]
		return
	}
	m.origin, m.name, m.list = originOf(d.Message), message.AppendTopic(m.name[:0], d.Message), m.list[:0]
	m.matched, m.wanted, m.granted, m.retained, m.stamp = false, false, 0, false, 0
	s.match(m, d, own)
	if plain && m.matched {
		m.stamp, m.matchBytes = s.stamp, len(m.list)
		m.key, m.stored = append(m.key[:0], d.RoutingKey...), append(m.stored[:0], d.Properties...)
	}
}

var outgoings = sync.Pool{New: func() any { return new(outgoing) }}

func (o *output) Deliver(d *broker.Delivery) {
	s, m := (*Session)(o), outgoings.Get().(*outgoing)
	defer outgoings.Put(m)
	own := string(d.ConsumerTag) == sessionTag
	s.prepare(m, d, own)
	qos, id, f := min(m.qos, m.granted), ownID(d.Sequence), flight{d.Tag, d.Sequence, puback}
	if !own {
		qos = min(qos, 1)
		s.shared = (s.shared + 1) % (math.MaxUint16 - ownIDs)
		id = ownIDs + 1 + s.shared
	}
	if own && len(s.resent) > 0 {
		s.releaseRemoved(id, d.Sequence)
	}
	if !m.wanted {
		d.Settled = true
		return
	}

	if qos == 2 {
		f.awaits = pubrec
	}
	// The mark's sync covers the message too. Until then, a crash could give its place, and so its identifier, to another.
	needsMark := qos == 2 && s.durable
	waits := len(s.waiting) > 0 || needsMark || qos > 0 && !s.hasRoomFor(id)
	var out []byte
	if !waits {
		out = s.conn.Output()
	}
	out, fits := s.appendPublish(out, m, d, qos, id)
	switch d.Settled = qos == 0 || !fits; {
	case !fits: // the specification has it count as sent
		s.warnOnce("a message was skipped", failf(packetTooLarge, "one for %.255q is larger than the client's maximum packet size", m.name))
	case waits:
		s.waiting = append(s.waiting, waitingPacket{out, id * uint16(min(qos, 1)), f, 0, needsMark})
		s.link.Account().Charge(len(out))
	default:
		if s.conn.SetOutput(out); qos > 0 {
			s.launch(id, f)
		}
	}
}

func (s *Session) appendPublish(out []byte, m *outgoing, d *broker.Delivery, qos byte, id uint16) (_ []byte, fits bool) {
	if !m.matched && !topic.Valid(m.name) { // AMQP has sent it straight to the queue
		m.name = []byte(cmp.Or(notInTopics.Replace(strings.ToValidUTF8(string(m.name), "_")), "_"))
	}
	name, alias := m.name, uint16(0)
	// An alias must not be what makes a packet too large.
	if s.aliasMaximum > 0 && len(d.Body)+3*message.MaxPropertiesBytes < s.maxPacketBytes {
		name, alias = s.abbreviate(m)
	}
	length := 2 + len(name) + 2*int(min(qos, 1)) + len(d.Body)
	if s.version == v5 {
		if m.list = append(appendExpiry(m.list, d.Message, s.link.Now()), m.properties...); m.converted {
			m.list = appendConverted(m.list, d.Message)
		}
		length += varintBytes(len(m.list)) + len(m.list)
	}
	if 1+varintBytes(length)+length > s.maxPacketBytes {
		return out, false
	}
	if alias != 0 && len(name) > 0 {
		s.aliasOf[string(name)] = alias
	}
	header := publish | qos<<1 | flag(m.retained, retainFlag) | flag(d.Redelivered && qos > 0, dupFlag)
	if out = appendSized(appendHeader(out, header, length), name); qos > 0 {
		out = binary.BigEndian.AppendUint16(out, id)
	}
	if s.version == v5 {
		out = appendProperties(out, m.list)
	}
	return append(out, d.Body...), true
}

// abbreviate adds a topic's alias to the properties, if it has one or can have one. The name is empty if the client knows that.
func (s *Session) abbreviate(m *outgoing) (name []byte, alias uint16) {
	if alias = s.aliasOf[string(m.name)]; alias == 0 {
		if len(s.aliasOf) == int(s.aliasMaximum) || len(m.name) > message.MaxKeyBytes {
			return m.name, 0
		}
		if s.aliasOf == nil {
			s.aliasOf = make(map[string]uint16)
		}
		name, alias = m.name, uint16(len(s.aliasOf)+1)
	}
	m.list = binary.BigEndian.AppendUint16(append(m.list, topicAlias), alias)
	return name, alias
}

var notInTopics = strings.NewReplacer("+", "_", "#", "_", "\x00", "_")

func varintBytes(n int) int {
	return (bits.Len(uint(n)|1) + 6) / 7
}

func (s *Session) hasRoomFor(id uint16) bool {
	_, taken := s.inFlight[id]
	return !taken && len(s.inFlight) < int(s.window)
}

func (s *Session) launch(id uint16, f flight) {
	if s.inFlight == nil {
		s.inFlight = make(map[uint16]flight)
	}
	s.inFlight[id] = f
}

func (s *Session) markWaiting() error {
	for i := range s.waiting {
		if w := &s.waiting[i]; w.needsMark {
			if err := s.link.Mark(s.queue, w.flight.mark()); err != nil {
				return err
			}
			w.needsMark, w.barrier = false, s.server.Broker.Store().End()
		}
	}
	return nil
}

func (s *Session) sendWaiting() (err error) {
	if err := s.markWaiting(); err != nil && !errors.Is(err, broker.ErrLater) {
		return err
	}
	sent := 0
	for ; sent < len(s.waiting) && s.holding == 0; sent++ {
		w := &s.waiting[sent]
		safe := !w.needsMark && (w.id == 0 || s.hasRoomFor(w.id))
		if safe && w.barrier != 0 {
			safe, err = s.link.Committed(w.barrier)
		}
		if !safe {
			break
		}
		if s.conn.SetOutput(append(s.conn.Output(), w.packet...)); w.id != 0 {
			s.launch(w.id, w.flight)
		}
		s.link.Account().Charge(-len(w.packet))
	}
	if s.waiting = slices.Delete(s.waiting, 0, sent); len(s.waiting) == 0 {
		s.waiting = nil
	}
	return err
}

// advanceFlight handles a PUBACK, a PUBREC or a PUBCOMP. One that answers nothing may be left over from an earlier connection.
func (s *Session) advanceFlight(header byte, id uint16, code reason) error {
	f, known := s.inFlight[id]
	switch {
	case !known && s.durable: // its message is yet to be sent again, and after a PUBREL would pass for a new one
		return nil
	case header == pubrec && code < unspecified && f.awaits != pubrec:
		s.oweStored(reply{header: pubrel, id: id, code: reason(flag(!known, byte(noSuchPacketID)))})
		return nil
	case f.awaits != header:
		return nil
	case header == pubrec && code < unspecified:
		return s.release(id, f)
	}
	var err error
	if header != puback && s.durable {
		err = s.link.Unmark(s.queue, f.mark())
	}
	if header != pubcomp && err == nil {
		err = s.channel.Answer(f.tag, false, broker.Ack)
	}
	if err == nil {
		delete(s.inFlight, id)
	}
	return err
}

func (f flight) mark() string { return releasedMark + strconv.FormatUint(f.sequence, 10) }

// release removes a message, and leaves its mark to stand for the PUBREL.
func (s *Session) release(id uint16, f flight) (err error) {
	if s.durable {
		err = s.channel.AckNow(f.tag)
	} else {
		err = s.channel.Answer(f.tag, false, broker.Ack)
	}
	if err != nil {
		return err
	}
	s.inFlight[id] = flight{0, f.sequence, pubcomp}
	s.oweStored(reply{header: pubrel, id: id})
	return nil
}

func (s *Session) restoreReleased(mark string) {
	if number, ok := strings.CutPrefix(mark, releasedMark); ok {
		sequence, _ := strconv.ParseUint(number, 10, 64)
		switch id := ownID(sequence); {
		case !s.kept.Holds(sequence):
			s.launch(id, flight{0, sequence, pubcomp})
		case s.resent == nil:
			s.resent = map[uint16]uint64{id: sequence}
		default:
			s.resent[id] = sequence
		}
	}
}

// releaseRemoved frees an identifier for its next message, if the last was removed after the session was resumed.
func (s *Session) releaseRemoved(id uint16, next uint64) {
	last, held := s.resent[id]
	delete(s.resent, id)
	if held && last != next {
		s.launch(id, flight{0, last, pubcomp})
		s.oweStored(reply{header: pubrel, id: id})
		s.conn.Wake()
	}
}

// releaseAgain repeats the PUBRELs of the last connection, in their order.
func (s *Session) releaseAgain() {
	inOrder := func(a, b uint16) int { return cmp.Compare(s.inFlight[a].sequence, s.inFlight[b].sequence) }
	for _, id := range slices.SortedFunc(maps.Keys(s.inFlight), inOrder) {
		s.oweStored(reply{header: pubrel, id: id})
	}
}
