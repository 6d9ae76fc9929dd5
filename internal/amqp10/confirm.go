package amqp10

import (
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// unconfirmed has the delivery ids of a session's messages that wait for their outcomes.
type unconfirmed struct {
	published, confirmed uint64 // as the core numbers them
	runs                 []run
}

// run is messages of one link whose numbers and ids both rise by one.
type run struct {
	link       *link
	number     uint64 // of the first
	id, length uint32
}

func (u *unconfirmed) count() uint64 { return u.published - u.confirmed }

func (u *unconfirmed) add(l *link, id uint32, settled bool) {
	u.published++
	if settled {
		return
	}
	if n := len(u.runs); n > 0 {
		if last := &u.runs[n-1]; last.link == l && last.number+uint64(last.length) == u.published && last.id+last.length == id {
			last.length++
			return
		}
	}
	u.runs = append(u.runs, run{l, u.published, id, 1})
}

// of returns how many of a link's messages wait for their outcomes.
func (u *unconfirmed) of(l *link) (count int) {
	for _, r := range u.runs {
		if r.link == l {
			count += int(r.length)
		}
	}
	return count
}

var notStored = wire.OutcomeRejected(conditionOf(front.ErrNotStored))

// Confirm settles the messages up to a number, with one disposition for each range of ids.
func (o *output) Confirm(c broker.Confirm) {
	s, outcome := o.byLocal[c.Channel], wire.OutcomeAccepted
	if c.Refused {
		outcome = notStored
	} else if c.Returned {
		outcome = wire.OutcomeReleased
	}
	u, done := &s.unconfirmed, 0
	var first, count uint32
	for ; done < len(u.runs) && u.runs[done].number <= c.Tag; done++ {
		r := &u.runs[done]
		if r.id != first+count {
			s.sendOutcome(first, count, outcome)
			first, count = r.id, 0
		}
		n := uint32(min(uint64(r.length), c.Tag-r.number+1))
		count += n
		if n < r.length {
			*r = run{r.link, r.number + uint64(n), r.id + n, r.length - n}
			break
		}
	}
	s.sendOutcome(first, count, outcome)
	u.runs, u.confirmed = slices.Delete(u.runs, 0, done), c.Tag
	s.replies.Confirm(c)
}

// Return does nothing, because the message's confirm tells of it.
func (*output) Return(*broker.Delivery) {}

// sendOutcome settles messages that the client has sent.
func (s *session) sendOutcome(first, count uint32, outcome wire.Value) {
	if count == 0 {
		return
	}
	conn := s.connection.conn
	ours := wire.DispositionFrame{Receiver: true, First: first, Last: first + count - 1, Settled: true, State: outcome}
	conn.SetOutput(ours.Append(conn.Output(), s.channel))
}
