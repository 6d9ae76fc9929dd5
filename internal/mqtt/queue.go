package mqtt

import (
	"cmp"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

const (
	expiresArgument = "x-expires"
	// endsAtOnce is the x-expires of a session that was kept, and is now to end with its connection.
	endsAtOnce = 1
	sessionTag = "session"
)

// findQueue decides whether a session is resumed, and otherwise removes what is left of the last.
func (s *Session) findQueue() error {
	h := s.handshake
	v := s.server.Broker.VHost(h.vhost)
	if v == nil {
		return refusal.New(refusal.NotAllowed, "vhost %s not found", h.vhost)
	}
	q := v.Queue(s.queue)
	if q == nil {
		return nil
	}
	if h.resumed = !h.clean && q.Info().Durable && field.Int(q.Arguments(), expiresArgument) != endsAtOnce; h.resumed {
		s.queue = q.Name() // one copy of the name will do
		h.storedExpiry = field.Int(q.Arguments(), expiresArgument)
		return nil
	}
	_, err := s.link.DeleteQueue(s.queue, false, false)
	if refusal.Is(err, refusal.Locked) { // it goes with the last connection, whose tasks are still running
		return broker.ErrLater
	}
	return err
}

// resume reads a kept session back. Its consumer comes first, so that it cannot expire meanwhile.
func (s *Session) resume() error {
	h := s.handshake
	if !h.resumed {
		return nil
	}
	s.durable = true
	if err := s.consumeQueue(); refusal.Is(err, refusal.NotFound) {
		h.resumed, s.durable = false, false
		return nil
	} else if err != nil {
		return err
	}
	if wanted, _ := s.expiryArgument().Int(); wanted != h.storedExpiry {
		if err := s.storeExpiry(); err != nil {
			return err
		}
		h.storedExpiry = wanted
	}
	s.steps.AddNext(s.restoreMarks, s.restoreSubscriptions, s.joinGroups)
	return nil
}

func (s *Session) restoreMarks() error {
	marks, err := s.link.Marks(s.queue)
	for _, mark := range marks {
		s.restoreReceived(mark)
		s.restoreReleased(mark)
		if filter, ok := strings.CutPrefix(mark, retainedMark); ok {
			s.handshake.copyMarks = append(s.handshake.copyMarks, filter)
		}
	}
	return err
}

// makeLastingQueue lets in a client that may not have one, because it may only want to publish.
func (s *Session) makeLastingQueue() error {
	if s.expiry == 0 {
		return nil
	}
	if err := s.needQueue(); !refusal.Is(err, refusal.Forbidden) {
		return err
	}
	return nil
}

// needQueue makes the session's queue, unless it has one.
func (s *Session) needQueue() error {
	if s.hasQueue {
		return nil
	}
	if !s.declared {
		spec := broker.QueueSpec{Name: s.queue, Durable: s.expiry > 0, Arguments: proto.Table{}.Append("x-queue-type", proto.String("classic"))}
		if expires := s.expiryArgument(); spec.Durable && expires.Kind != proto.KindVoid {
			spec.Arguments = spec.Arguments.Append(expiresArgument, expires)
		}
		if _, err := s.link.DeclareQueue(spec, !spec.Durable); err != nil {
			return err
		}
		s.declared, s.durable = true, spec.Durable
	}
	return s.consumeQueue()
}

func (s *Session) consumeQueue() error {
	if s.hasQueue {
		return nil
	}
	_, err := s.channel.Consume(broker.ConsumerSpec{Queue: s.queue, Tag: sessionTag})
	s.hasQueue = err == nil
	if err != nil || !s.durable {
		return err
	}
	if v := s.server.Broker.VHost(s.link.Identity().VHost); v != nil {
		s.kept = v.Queue(s.queue)
	}
	if s.kept == nil {
		return errQueueGone
	}
	return nil
}

// expiryArgument is void for a session that never expires.
func (s *Session) expiryArgument() proto.Value {
	if s.expiry > maxSeconds {
		return proto.Void()
	}
	return proto.Int64(cmp.Or(1000*int64(s.expiry), endsAtOnce))
}

func (s *Session) storeExpiry() error {
	return s.link.UpdateQueue(s.queue, proto.Table{}.Append(expiresArgument, s.expiryArgument()))
}
