package mqtt

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/topic"
)

const (
	maxAliases = 64
	// maxReceived is the Receive Maximum that MQTT 5 is told. Only QoS 2 is held to it, because only that holds memory for the client.
	maxReceived = 4096
	// receivedMark, and a packet's identifier, says that its message is stored and its PUBREL has yet to come.
	receivedMark = "in-"
	markBytes    = 16
)

// inbound is the state of what the client publishes.
type inbound struct {
	received map[uint16]struct{}
	aliases  map[uint32][]byte
}

func (s *Session) receivePublish(work *scratch, header byte, r *reader) (err error) {
	in := incoming{topic: r.binary(), qos: header >> 1 & 3, retain: header&retainFlag != 0}
	if in.qos == 3 || in.qos == 0 && header&dupFlag != 0 {
		return malformed("the flags %#x of a PUBLISH do not go together", header&0xF)
	}
	var id uint16
	if in.qos > 0 {
		id = r.packetID()
	}
	if in.properties = r.properties(s.version, inPublish); r.err != nil {
		return r.err
	}
	if in.payload = r.rest; len(in.properties) > 0 {
		if err := s.applyProperties(&in); err != nil {
			return err
		}
	}
	if !topic.Valid(in.topic) {
		return errBadTopic(in.topic)
	}
	if err := s.server.Broker.CheckSize(uint64(len(in.payload))); err != nil {
		return overLimit(packetTooLarge, "%v", err)
	}
	answer := reply{header: puback, id: id}
	if in.qos == 2 {
		answer.header = pubrec
		if _, again := s.received[id]; again { // the first of its kind may have come on an earlier connection
			s.oweStored(answer)
			return nil
		}
		if s.version == v5 && len(s.received) >= maxReceived {
			return overLimit(tooManyInFlight, "more than %d messages wait for their PUBREL", maxReceived)
		}
		err = s.publishOnce(work, &in, id)
	} else {
		err = s.publish(work, &in, &broker.TopicPublication{})
	}
	switch {
	case err != nil && (in.qos == 0 || s.version < v5 || errors.Is(err, broker.ErrLater)):
		return err
	case err != nil:
		answer.code = reasonOf(err)
		s.warnOnce("a message was refused", err)
		s.replies.Owe(answer, 0)
	case in.qos > 0:
		s.replies.OweForPublish(answer, 0)
	}
	return nil
}

func errBadTopic(name []byte) error {
	return failf(badTopic, "%.255q is not a topic: it must be UTF-8, not empty, and without wildcards", name)
}

func (s *Session) applyProperties(in *incoming) error {
	if p, has := in.properties.find(responseTopic); has && !topic.Valid(p.data) {
		return violation("the response topic %.255q is not a topic", p.data)
	}
	switch alias := in.properties.number(topicAlias, 0); {
	case alias == 0:
	case alias > maxAliases:
		return failf(badTopicAlias, "the highest topic alias is %d", maxAliases)
	case len(in.topic) == 0:
		if in.topic = s.aliases[alias]; in.topic == nil {
			return violation("topic alias %d has not been set", alias)
		}
	default:
		charge := func(name []byte) int { return max(len(name)-message.MaxKeyBytes, 0) }
		if !s.link.Account().Reserve(charge(in.topic) - charge(s.aliases[alias])) {
			return overLimit(quotaExceeded, "the broker's memory limit leaves no room for a topic alias")
		}
		if s.aliases == nil {
			s.aliases = make(map[uint32][]byte)
		}
		s.aliases[alias] = bytes.Clone(in.topic)
	}
	return nil
}

// publish is given the parts of a publication that are not the message's own.
func (s *Session) publish(work *scratch, in *incoming, p *broker.TopicPublication) error {
	publisher := ""
	if s.noLocal > 0 {
		publisher = s.queue
	}
	work.fill(p, in, publisher)
	err := s.channel.PublishTopic(p)
	if err == nil {
		s.replies.Published()
	}
	return err
}

// publishOnce stores a message of QoS 2 together with its mark.
func (s *Session) publishOnce(work *scratch, in *incoming, id uint16) error {
	mark := ""
	if s.expiry > 0 || s.durable {
		if err := s.needQueue(); err != nil {
			return err
		}
		mark = receivedMark + strconv.Itoa(int(id))
	}
	err := s.publish(work, in, &broker.TopicPublication{AllOrNone: true, Session: s.queue, Mark: mark})
	if err == nil {
		s.noteReceived(id)
	}
	return err
}

func (s *Session) noteReceived(id uint16) {
	if s.received == nil {
		s.received = make(map[uint16]struct{})
	}
	s.received[id] = struct{}{}
	s.link.Account().Charge(markBytes)
}

func (s *Session) restoreReceived(mark string) {
	if number, ok := strings.CutPrefix(mark, receivedMark); ok {
		id, _ := strconv.ParseUint(number, 10, 16)
		s.noteReceived(uint16(id))
	}
}

func (s *Session) forgetReceived(id uint16) error {
	if _, known := s.received[id]; !known {
		return nil
	}
	if s.durable {
		if err := s.link.Unmark(s.queue, receivedMark+strconv.Itoa(int(id))); err != nil {
			return err
		}
	}
	if delete(s.received, id); len(s.received) == 0 {
		s.received = nil
	}
	s.link.Account().Charge(-markBytes)
	return nil
}

// receiveRelease answers only when the mark is gone from the disk, because the client then uses the identifier again.
func (s *Session) receiveRelease(id uint16) error {
	answer := reply{header: pubcomp, id: id}
	if _, known := s.received[id]; !known {
		answer.code = noSuchPacketID
	}
	err := s.forgetReceived(id)
	if err == nil {
		s.oweStored(answer)
	}
	return err
}

func (s *Session) receiveAck(header byte, r *reader) error {
	id, code := r.packetID(), success
	if s.version == v5 && len(r.rest) > 0 {
		if code = reason(r.byte()); len(r.rest) > 0 {
			r.properties(v5, inAck)
		}
	}
	if err := r.end(); err != nil {
		return err
	}
	if header == pubrel {
		return s.receiveRelease(id)
	}
	return s.advanceFlight(header, id, code)
}
