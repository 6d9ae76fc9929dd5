package amqp10

import (
	"bytes"
	"errors"
	"unsafe"

	"github.com/leveretmq/leveret/internal/broker"
)

// backlog is the messages that an alarm holds back. Their links get no more credit meanwhile, and the
// connection is still read, because the outcomes that would free disk space may be behind them.
type backlog struct {
	messages  []heldMessage
	bytes     int
	overtaken bool // outcomes have been handled ahead of some
}

type heldMessage struct {
	arrival
	link *link
}

func (m *heldMessage) size() int { return len(m.payload) + int(unsafe.Sizeof(*m)) }

func (c *Connection) setAside(l *link, m arrival) {
	m.payload = bytes.Clone(m.payload)
	held := heldMessage{m, l}
	c.backlog.messages = append(c.backlog.messages, held)
	l.session.backlogged++
	c.chargeBacklog(held.size())
}

func (c *Connection) chargeBacklog(bytes int) {
	c.backlog.bytes += bytes
	c.client.Account().Charge(bytes)
	c.client.Pause(c.state == running && c.client.TooMuchSetAside(c.backlog.bytes, true))
}

// publishBacklog publishes as much of the backlog as the broker now takes.
func (c *Connection) publishBacklog() error {
	b, freed := &c.backlog, 0
	if len(b.messages) == 0 {
		return nil
	}
	for len(b.messages) > 0 {
		m := &b.messages[0]
		if err := m.link.publish(m.arrival); errors.Is(err, broker.ErrLater) {
			break
		} else if err != nil {
			m.link.fail(err)
		}
		freed += m.size()
		m.link.session.backlogged--
		*m, b.messages = heldMessage{}, b.messages[1:]
	}
	c.chargeBacklog(-freed)
	if len(b.messages) == 0 {
		*b = backlog{}
	}
	return c.client.Flush()
}

// letOvertake comes before an outcome is handled.
func (c *Connection) letOvertake() {
	if len(c.backlog.messages) > 0 {
		c.backlog.overtaken = true
		c.client.AnswerAhead()
	}
}
