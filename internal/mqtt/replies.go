package mqtt

import (
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// reply is a packet that the client is owed.
type reply struct {
	header byte
	code   reason
	id     uint16
	body   *[]byte // in place of the id and the code
}

// oweFirst owes a reply that the next deliveries follow.
func (s *Session) oweFirst(header byte, body []byte) {
	s.replies.Owe(reply{header: header, body: &body}, len(body))
	s.holding++
}

// oweStored owes a step of QoS 2, which a crash must not take back.
func (s *Session) oweStored(r reply) {
	if s.durable {
		s.replies.OweAfterAll(r, 0)
	} else {
		s.replies.Owe(r, 0)
	}
}

func (s *Session) sendReply(r *reply, failure error) (sent bool, err error) {
	if failure != nil {
		if sent, err = s.refusePublish(r, failure); !sent {
			return false, err
		}
	}
	switch out := s.conn.Output(); {
	case r.body != nil:
		s.holding--
		s.accepted = true
		s.send(r.header, *r.body)
	case s.version == v5 && r.code != success:
		s.conn.SetOutput(append(out, r.header, 3, byte(r.id>>8), byte(r.id), byte(r.code)))
	default:
		s.conn.SetOutput(append(out, r.header, 2, byte(r.id>>8), byte(r.id)))
	}
	return true, nil
}

var errNotStored = failf(quotaExceeded, "a message was not stored: one of its queues is full, or the disk has failed")

// refusePublish reports whether a reply that has failed can now say so itself.
func (s *Session) refusePublish(r *reply, failure error) (ready bool, err error) {
	if !errors.Is(failure, front.ErrNotStored) {
		return false, failure
	}
	if r.header == pubrec { // or the client's next try would pass for a duplicate
		err = s.forgetReceived(r.id)
	}
	switch {
	case errors.Is(err, broker.ErrLater):
		return false, nil
	case err != nil:
		return false, err
	case s.version < v5: // its only way to refuse
		return false, errNotStored
	}
	r.code = quotaExceeded
	return true, nil
}
