package amqp10

import (
	"bytes"
	"errors"
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

const (
	// linkCredit is how many messages a publisher may send ahead. It is renewed when half is used.
	linkCredit = 4096
	// No credit is renewed while a session has maxUnconfirmed messages that wait for the disk.
	maxUnconfirmed = 64 << 10
)

// inbound is the part of a link that takes messages from the client.
type inbound struct {
	target    address
	anonymous bool      // each message has its own target, and the one above is the last that had escapes
	lastTo    string    // as that one gave it
	queue     string    // that the link ends with, if any
	assembly  *assembly // the message that is arriving, if it takes several frames
}

// arrival is a message that has come whole.
type arrival struct {
	payload []byte
	id      uint32
	settled bool
}

func (a *attachment) openTarget() (err error) {
	c := a.session.connection
	a.deliveryCount, a.sendMode, a.maxBytes = a.theirs.InitialDeliveryCount, a.theirs.SendMode, uint64(c.options.Broker.MaxMessageBytes())
	a.ours.MaxMessageSize, a.address = a.maxBytes, a.target.Address
	switch {
	case a.address == managementAddress:
		return a.openManagement()
	case a.target.Dynamic:
		if err := a.declareTemporary(dynamicPrefix); err != nil {
			return err
		}
		ours := dynamicTerminus(a.temporary, temporaryQueue)
		a.address, a.ours.Target = ours.Address, ours.As(wire.Target)
	case !a.target.HasAddress:
		a.anonymous = true
		return nil
	}
	to, err := parseEitherAddress(a.address)
	if err == nil && to.isQueue {
		err = a.findQueue(to, a.target.Durable != 0)
	}
	if err != nil {
		return err
	}
	if a.inbound.target = to; to.isQueue && !bytes.HasPrefix(to.key, []byte(broker.DirectReplyTo)) {
		a.queue = string(to.key)
	}
	return c.client.CheckPublish(to.exchange)
}

// checkTargets detaches the links whose target is a queue that has been deleted.
func (c *Connection) checkTargets() {
	version := c.vhost.Version()
	if version == c.vhostVersion {
		return
	}
	c.vhostVersion = version
	for _, s := range c.byLocal {
		if s == nil {
			continue
		}
		for _, l := range s.links {
			if l != nil && l.queue != "" && c.vhost.Queue(l.queue) == nil {
				l.fail(errDeleted(l.queue))
			}
		}
	}
}

func errDeleted(queue string) error {
	return conditionf(resourceDeleted, "queue '%s' has been deleted", queue)
}

// grantCredit renews a publisher's credit, and reports false while it must not.
func (l *link) grantCredit() (done bool) {
	s, credit := l.session, uint32(linkCredit)
	mayRenew := s.backlogged == 0 && s.unconfirmed.count() < maxUnconfirmed
	if l.management {
		credit, mayRenew = managementCredit, s.replies.Len() < managementCredit
	}
	renews := l.credit <= credit/2
	if renews && mayRenew {
		l.credit = credit
	}
	if l.echo || renews && mayRenew {
		s.sendFlow(l.state())
	}
	return !renews || mayRenew
}

// transfer takes a message, or a part of one. After [broker.ErrLater] it is called again.
func (s *session) transfer(t *wire.TransferFrame, payload []byte) error {
	l, err := s.link(t.Handle)
	switch {
	case err != nil:
		return err
	case l.sends:
		return sessionErrorf(illegalState, "a transfer has come on link handle %d, whose client is its receiver", t.Handle)
	case !l.detached: // or else it was on its way when we detached
		if err := l.transfer(t, payload); err != nil {
			if errors.Is(err, broker.ErrLater) {
				return err
			}
			l.fail(err)
		}
	}
	if s.nextIncomingID++; s.nextIncomingID-s.windowFrom > incomingWindow/2 {
		s.sendFlow(&wire.FlowFrame{})
	}
	return nil
}

// transfer's errors end the link.
func (l *link) transfer(t *wire.TransferFrame, payload []byte) (err error) {
	if l.assembly == nil {
		if err := l.checkFirst(t); err != nil {
			return err
		}
	}
	switch {
	case t.Aborted:
		l.dropAssembly()
	case t.More || l.assembly != nil:
		if err = l.assemble(t, payload); t.More {
			return err
		}
	default:
		err = l.take(arrival{payload, t.DeliveryID, t.Settled})
	}
	if err != nil {
		return err
	}
	l.deliveryCount++
	if l.credit--; l.credit <= linkCredit/2 {
		l.oweFlow()
	}
	return nil
}

// checkFirst checks the first frame of a message.
func (l *link) checkFirst(t *wire.TransferFrame) error {
	switch {
	case l.credit == 0:
		return conditionf(transferLimitExceeded, "a message has come on a link that has no credit")
	case !t.HasDeliveryID:
		return conditionf(invalidField, "the first transfer of a message needs a delivery-id")
	case t.Format != 0:
		return conditionf(notImplemented, "message-format %#x not supported", t.Format)
	case t.ReceiveMode == wire.SettleSecond && !t.Settled:
		return errSettleSecond
	}
	return nil
}

func (l *link) checkSize(bytes int) error {
	if l.maxBytes == 0 || uint64(bytes) <= l.maxBytes {
		return nil
	}
	return conditionf(messageSizeExceeded, "message size (%d bytes) > maximum message size (%d bytes)", bytes, l.maxBytes)
}

// checkArriving also records a message that is too large, as every limit's refusals are.
func (l *link) checkArriving(bytes int) error {
	if err := l.checkSize(bytes); err != nil {
		return errors.Join(err, l.session.connection.options.Broker.CheckSize(uint64(bytes)))
	}
	return nil
}

// take publishes a message, or sets it aside if an alarm holds it back.
func (l *link) take(m arrival) error {
	c := l.session.connection
	switch err := l.checkArriving(len(m.payload)); {
	case err != nil:
		return err
	case l.sendMode != wire.SendMixed && m.settled != (l.sendMode == wire.SendSettled):
		return conditionf(invalidField, "sender settle mode is '%s' but transfer settled flag is interpreted as being '%t'", sendModes[l.sendMode], m.settled)
	case l.management:
		return l.takeRequest(m)
	case len(c.backlog.messages) == 0:
		if err := l.publish(m); !errors.Is(err, broker.ErrLater) || c.client.HeldBack() == "" {
			return err
		}
	}
	c.setAside(l, m)
	return nil
}

var sendModes = [...]string{wire.SendUnsettled: "unsettled", wire.SendSettled: "settled", wire.SendMixed: "mixed"}

// publish hands a message to the broker, or gives it the outcome of a refusal.
func (l *link) publish(m arrival) error {
	s, in := l.session, &l.session.connection.incoming
	to, err := &l.target, in.Parse(m.payload)
	var own address
	if err == nil && (l.anonymous || to.bySubject) {
		own, err = l.addressOf(in.Properties)
		to = &own
	}
	if err == nil {
		err = s.core.PublishAMQP10(to.exchange, to.key, in, !m.settled)
	}
	switch {
	case err == nil:
		s.replies.Published()
		s.unconfirmed.add(l, m.id, m.settled)
		return nil
	case m.settled || errors.Is(err, broker.ErrLater):
		return err
	case refusal.Is(err, refusal.NotFound) && !l.anonymous:
		s.sendOutcome(m.id, 1, wire.OutcomeReleased)
		return err
	}
	s.sendOutcome(m.id, 1, wire.OutcomeRejected(conditionOf(err)))
	if !l.anonymous {
		return err
	}
	s.connection.client.RecordRefusal(err) // its other messages may go elsewhere
	return nil
}

// addressOf returns where a message goes, if its link leaves that to it.
func (l *link) addressOf(properties []byte) (address, error) {
	if !l.anonymous {
		subject, _ := wire.Subject.Of(properties).Text()
		return address{exchange: l.target.exchange, key: subject}, nil
	}
	text, given := wire.To.Of(properties).Text()
	switch {
	case !given:
		return address{}, conditionf(preconditionFailed, "anonymous terminus requires 'to' address to be set")
	case len(text) > 0 && string(text) == l.lastTo:
		return l.target, nil
	}
	to, ok := parseAddress(text)
	if !ok {
		return to, conditionf(preconditionFailed, "bad 'to' address string: %s", text)
	}
	if hasEscapes(text) { // decoding allocates, so the result is kept
		l.lastTo = string(text)
		l.target, _ = parseAddress([]byte(l.lastTo))
	}
	return to, nil
}

// assembly is a message that arrives in several frames.
type assembly struct {
	arrival
	chargedBytes int
}

var assemblies = sync.Pool{New: func() any { return new(assembly) }}

const maxPooledBytes = 4 << 20

func (l *link) assemble(t *wire.TransferFrame, part []byte) error {
	a, client := l.assembly, l.session.connection.client
	if a == nil {
		a = assemblies.Get().(*assembly)
		a.payload, a.id, a.settled = a.payload[:0], t.DeliveryID, false
		l.assembly = a
	}
	if t.HasDeliveryID && t.DeliveryID != a.id {
		return conditionf(invalidField, "delivery-id of continuation transfer (%d) differs from delivery-id on first transfer (%d)", t.DeliveryID, a.id)
	}
	before, size := len(a.payload), len(a.payload)+len(part)
	if err := l.checkArriving(size); err != nil {
		return err
	}
	capacity := cap(a.payload)
	if size > capacity {
		capacity = min(2*size, int(l.maxBytes))
	}
	if !client.Account().Reserve(capacity - a.chargedBytes) {
		return refusal.New(refusal.Exhausted, "the broker's memory limit leaves no room for a message of over %d bytes; try again later", size)
	}
	if a.chargedBytes = capacity; size > cap(a.payload) {
		a.payload = append(make([]byte, 0, capacity), a.payload...)
	}
	a.payload, a.settled = append(a.payload, part...), a.settled || t.Settled
	if t.More {
		return nil
	}
	err := l.take(a.arrival)
	if errors.Is(err, broker.ErrLater) {
		a.payload = a.payload[:before]
		return err
	}
	if failure := client.Flush(); failure != nil { // the broker is then done with the buffer
		client.Kick(refusal.From(failure))
	}
	l.dropAssembly()
	return err
}

func (l *link) dropAssembly() {
	if a := l.assembly; a != nil {
		l.session.connection.client.Account().Charge(-a.chargedBytes)
		if a.chargedBytes, l.assembly = 0, nil; cap(a.payload) <= maxPooledBytes {
			assemblies.Put(a)
		}
	}
}
