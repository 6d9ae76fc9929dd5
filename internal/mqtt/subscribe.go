package mqtt

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/few"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/topic"
)

// A subscription's options are the byte of its SUBSCRIBE that lasts, and above that its identifier.
const (
	qosMask           = 0x03
	noLocal           = 0x04
	retainAsPublished = 0x08
	identifierShift   = 8

	sendRetainedMask  = 0x30
	sendRetainedIfNew = 0x10

	sharePrefix = "$share/"
	// Each delivery is compared with all of a session's filters that have wildcards.
	maxWildcardFilters = 1024
)

// subscriptions is a copy of what the broker has for the session.
type subscriptions struct {
	byText    few.Map[string, broker.Subscription] // as the client writes them
	wildcards []*broker.Subscription
	groups    map[string]*broker.Subscription // by consumer tag
	noLocal   int
	stamp     uint64                  // changes with them, and is no other session's
	copies    map[string]*pendingCopy // by filter
}

var lastStamp atomic.Uint64

func textOf(sub *broker.Subscription) string {
	if sub.Group == "" {
		return sub.Filter
	}
	return sharePrefix + sub.Group + "/" + sub.Filter
}

func (s *subscriptions) add(sub *broker.Subscription) {
	text := textOf(sub)
	s.remove(text)
	s.byText.Put(text, sub)
	if sub.Group == "" && topic.HasWildcard(sub.Filter) {
		s.wildcards = append(s.wildcards, sub)
	}
	s.noLocal += int(sub.Options & noLocal)
}

func (s *subscriptions) remove(text string) {
	s.stamp = lastStamp.Add(1)
	if sub := s.byText.Get(text); sub != nil {
		s.byText.Delete(text)
		s.wildcards = slices.DeleteFunc(s.wildcards, func(other *broker.Subscription) bool { return other == sub })
		s.noLocal -= int(sub.Options & noLocal)
	}
}

// match finds what the subscriptions ask of a delivery. It goes once, at the highest QoS of any, with all their identifiers.
func (s *Session) match(m *outgoing, d *broker.Delivery, own bool) {
	if !own {
		s.apply(m, s.groups[string(d.ConsumerTag)], false)
	} else if filter := message.RetainedFor(d.Message); filter != nil {
		m.retained = true
		s.apply(m, few.GetBytes(&s.byText, filter), false)
	} else {
		local := string(m.publisher) == s.queue
		if sub := few.GetBytes(&s.byText, m.name); sub != nil && sub.Group == "" && !topic.HasWildcard(sub.Filter) {
			s.apply(m, sub, local)
		}
		for _, sub := range s.wildcards {
			if topic.Matches(sub.Filter, m.name) {
				s.apply(m, sub, local)
			}
		}
	}
	if !m.matched { // its subscription has ended since, or it came by a binding of AMQP's
		m.wanted, m.granted = true, 1+flag(d.Redelivered, 1)
	}
}

func (s *Session) apply(m *outgoing, sub *broker.Subscription, local bool) {
	if sub == nil {
		return
	}
	if m.matched = true; local && sub.Options&noLocal != 0 {
		return
	}
	m.wanted, m.granted = true, max(m.granted, byte(sub.Options&qosMask))
	m.retained = m.retained || m.retain && sub.Options&retainAsPublished != 0
	if id := uint64(sub.Options >> identifierShift); id != 0 {
		m.list = binary.AppendUvarint(append(m.list, subscriptionID), id)
	}
}

// request is a SUBSCRIBE or an UNSUBSCRIBE that is being carried out, a filter at a time.
type request struct {
	answer []byte // the body of the reply, which gains a code for each
	rest   reader
	id     int64
	done   int // how many of the current filter's steps
	isNew  bool
}

func (s *Session) newRequest(r *reader, allowed uint64, hasOptions bool) (*request, error) {
	q := &request{answer: binary.BigEndian.AppendUint16(nil, r.packetID())}
	q.id = int64(r.properties(s.version, allowed).number(subscriptionID, 0))
	if s.version == v5 {
		q.answer = appendProperties(q.answer, nil)
	}
	if q.rest.rest = slices.Clone(r.rest); len(r.rest) == 0 && r.err == nil {
		return nil, violation("a packet has no filter")
	}
	valid := byte(qosMask) | flag(s.version == v5, noLocal|retainAsPublished|sendRetainedMask)
	for len(r.rest) > 0 {
		text := string(r.text())
		if !hasOptions {
			continue
		}
		switch options := r.byte(); {
		case options&^valid != 0 || options&qosMask == qosMask || options&sendRetainedMask == sendRetainedMask:
			return nil, malformed("a subscription cannot have the options %#x", options)
		case options&noLocal != 0 && strings.HasPrefix(text, sharePrefix):
			return nil, violation("a shared subscription cannot have the option No Local")
		}
	}
	return q, r.end()
}

// each has a step work through the request's filters, and then owes the reply.
func (s *Session) each(q *request, header byte, carryOut func(*reader) (reason, error)) {
	s.steps.Add(func() error {
		for len(q.rest.rest) > 0 {
			r := q.rest
			code, err := carryOut(&r)
			if errors.Is(err, broker.ErrLater) {
				return err
			}
			if err != nil {
				if code = unspecified; s.version < v5 && header == unsuback { // it has no way to say so
					return err
				} else if s.version == v5 {
					code = reasonOf(err)
				}
				s.warnOnce("a change of subscription was refused", err)
			}
			if q.rest, q.done = r, 0; header == suback || s.version == v5 {
				q.answer = append(q.answer, byte(code))
			}
		}
		s.oweFirst(header, q.answer)
		return nil
	})
}

func (s *Session) receiveSubscribe(r *reader) error {
	q, err := s.newRequest(r, inSubscribe, true)
	if err == nil {
		s.each(q, suback, func(r *reader) (reason, error) { return s.subscribe(q, string(r.binary()), r.byte()) })
	}
	return err
}

func parseFilter(text string) (sub *broker.Subscription, err error) {
	sub = &broker.Subscription{Filter: text}
	rest, shared := strings.CutPrefix(text, sharePrefix)
	if shared {
		sub.Group, sub.Filter, _ = strings.Cut(rest, "/")
	}
	if !topic.ValidFilter(sub.Filter) || shared && (sub.Group == "" || topic.HasWildcard(sub.Group)) {
		return nil, failf(badFilter, "%.255q is not a topic filter", text)
	}
	return sub, nil
}

func (s *Session) subscribe(q *request, text string, options byte) (granted reason, err error) {
	sub, err := parseFilter(text)
	if err != nil {
		return 0, err
	}
	if sub.Group != "" && options&qosMask == 2 { // a member that leaves passes its messages on, which QoS 2 forbids
		options--
	}
	sub.Options = int64(options&^sendRetainedMask) | q.id<<identifierShift
	if q.done == 0 {
		old := s.byText.Get(text)
		if q.isNew = old == nil; q.isNew && topic.HasWildcard(text) && len(s.wildcards) >= maxWildcardFilters {
			return 0, overLimit(quotaExceeded, "a session can have %d filters with wildcards", maxWildcardFilters)
		}
		if err := s.needQueue(); err != nil {
			return 0, err
		}
		if err := s.link.Resubscribe(s.queue, old, sub); err != nil {
			return 0, err
		}
		s.add(sub)
		q.done++
	}
	handling := options & sendRetainedMask
	if q.done == 1 && sub.Group == "" && (handling == 0 || handling == sendRetainedIfNew && q.isNew) {
		if err := s.startCopy(text); err != nil {
			return 0, err
		}
		q.done++
	}
	if sub.Group != "" {
		return reason(options & qosMask), s.join(sub)
	}
	return reason(options & qosMask), s.advanceCopy(text)
}

// join consumes from a group's queue.
func (s *Session) join(sub *broker.Subscription) error {
	name := sub.GroupQueue()
	if s.groups[name] == nil {
		if _, err := s.channel.Consume(broker.ConsumerSpec{Queue: name, Tag: name}); err != nil {
			return err
		}
	}
	if s.groups == nil {
		s.groups = make(map[string]*broker.Subscription)
	}
	s.groups[name] = sub
	return nil
}

func (s *Session) receiveUnsubscribe(r *reader) error {
	q, err := s.newRequest(r, 1<<userProperty, false)
	if err == nil {
		s.each(q, unsuback, func(r *reader) (reason, error) { return s.unsubscribe(string(r.binary())) })
	}
	return err
}

func (s *Session) unsubscribe(text string) (reason, error) {
	sub := s.byText.Get(text)
	if sub == nil {
		return noSuchSubscription, nil
	}
	if sub.Group != "" {
		if err := s.channel.Cancel(sub.GroupQueue()); err != nil {
			return 0, err
		}
		delete(s.groups, sub.GroupQueue())
	}
	if err := s.endCopy(text); err != nil {
		return 0, err
	}
	err := s.link.Resubscribe(s.queue, sub, nil)
	if err == nil {
		s.remove(text)
	}
	return success, err
}

func (s *Session) restoreSubscriptions() error {
	all, err := s.link.Subscriptions(s.queue)
	for i := range all {
		if s.add(&all[i]); all[i].Group != "" {
			s.handshake.unjoined = append(s.handshake.unjoined, &all[i])
		} else if marks := s.handshake.copyMarks; len(marks) > 0 && slices.Contains(marks, digest(all[i].Filter)) {
			s.steps.AddNext(s.restoreCopy(all[i].Filter))
		}
	}
	return err
}

// joinGroups subscribes again first, because an operator may have deleted a group's queue.
func (s *Session) joinGroups() error {
	for h := s.handshake; len(h.unjoined) > 0; h.unjoined = h.unjoined[1:] {
		if err := s.link.Resubscribe(s.queue, nil, h.unjoined[0]); err != nil {
			return err
		}
		if err := s.join(h.unjoined[0]); err != nil {
			return err
		}
	}
	return nil
}
