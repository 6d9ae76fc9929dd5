package amqp091

import (
	"slices"

	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/proto"
)

// A channel that cannot go on, because it waits for a commit, for an alarm to end or for its output to
// drain, does not stop the connection. Its frames are set aside, and the other channels, the
// heartbeats and a close are still heard.

// heldReply is an answer that must not be sent yet.
type heldReply struct {
	wait front.Wait
	send func()
}

func (ch *channel) waits() bool {
	return ch.held != nil || len(ch.deferred) > 0 || ch.assembly != nil && ch.assembly.complete
}

// letOvertake reports whether f is an answer to a delivery that need not wait behind blocked publishes.
func (s *Session) letOvertake(ch *channel, f proto.Frame) bool {
	switch methodOf(f) {
	case proto.IDBasicAck, proto.IDBasicNack, proto.IDBasicReject:
		if s.blocked && ch.held == nil && (ch.assembly == nil || ch.assembly.complete) && ch.core != nil && !ch.core.Transactional() {
			s.acksWentFirst = true
			s.link.AnswerAhead()
			return true
		}
	}
	return false
}

// noteBlocked tells the client, if it is an alarm that its publish waits for.
func (s *Session) noteBlocked() {
	if s.blocked {
		return
	}
	if reason := s.link.HeldBack(); reason != "" {
		s.setBlocked(reason)
	}
}

func (s *Session) setBlocked(reason string) {
	s.blocked = reason != ""
	switch {
	case !s.quirks.blockedNotices:
	case s.blocked:
		s.send(0, &proto.ConnectionBlocked{Reason: reason})
	default:
		s.send(0, &proto.ConnectionUnblocked{})
	}
}

// hold calls send once a wait is over, which a nil one is.
func (s *Session) hold(ch *channel, wait front.Wait, send func()) {
	if wait == nil {
		send()
		return
	}
	ch.held = &heldReply{wait, send}
	if s.sendHeld(ch); ch.held != nil {
		s.list(ch)
	}
}

func (s *Session) sendHeld(ch *channel) {
	held := ch.held
	switch over, err := held.wait(); {
	case err != nil:
		s.fail(nil, 0, err)
	case over:
		ch.held = nil
		held.send()
	}
}

func (s *Session) list(ch *channel) {
	if !ch.listed {
		ch.listed = true
		s.waiting = append(s.waiting, ch)
	}
}

func (s *Session) deferFrame(ch *channel, frame []byte) {
	ch.deferred = append(ch.deferred, frame...)
	s.deferredBytes += len(frame)
	s.link.Account().Charge(len(frame))
	s.list(ch)
	s.link.Pause(s.deferredTooMuch())
}

func (s *Session) deferredTooMuch() bool { return s.link.TooMuchSetAside(s.deferredBytes, s.blocked) }

// resumeChannels lets each waiting channel go as far as it now can.
func (s *Session) resumeChannels() {
	if s.blocked && s.link.Blocked() == "" {
		s.setBlocked("")
	}
	s.resumeEach()
	if s.state > leaving {
		return
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(ch *channel) bool {
		ch.listed = ch.waits()
		return !ch.listed
	})
	s.acksWentFirst = s.acksWentFirst && len(s.waiting) > 0
	s.link.Pause(s.deferredTooMuch())
	if s.state == leaving {
		s.finishLeaving()
	}
}

func (s *Session) resumeEach() {
	for i := 0; i < len(s.waiting); i++ { //nolint:intrange // it may grow or be released
		s.resume(s.waiting[i])
	}
}

func (s *Session) resume(ch *channel) {
	if ch.held != nil {
		s.sendHeld(ch)
	}
	if a := ch.assembly; a != nil && a.complete && s.state <= leaving {
		if s.publishAssembly(ch); ch.assembly != nil {
			return
		}
	}
	data := ch.deferred
	for len(data) > 0 && ch.held == nil && s.state <= leaving {
		f, size := s.parseFrame(data) // it has parsed once already
		if s.channels[ch.number] != ch {
			s.handOver(ch, f, data[:size])
			data = data[size:]
			continue
		}
		used := s.channelFrame(ch, f, data, size)
		if used == notNow {
			break
		}
		if data = data[used:]; ch.assembly != nil && ch.assembly.complete {
			break
		}
	}
	if s.state > leaving {
		return
	}
	s.deferredBytes -= len(ch.deferred) - len(data)
	s.link.Account().Charge(len(data) - len(ch.deferred))
	if ch.deferred = data; len(data) == 0 {
		ch.deferred = nil
	}
}

// handOver deals with a deferred frame of a channel that has closed since: its number may be opened again.
func (s *Session) handOver(ch *channel, f proto.Frame, frame []byte) {
	if successor := s.channels[ch.number]; successor != nil {
		s.deferFrame(successor, frame)
	} else {
		s.openChannel(f)
	}
}
