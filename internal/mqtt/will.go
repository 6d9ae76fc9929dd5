package mqtt

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/topic"
)

// will is the message that is published if a connection ends without a normal DISCONNECT.
type will struct {
	incoming
	owner auth.Principal
}

// storedWill is a will as it is on disk.
type storedWill struct {
	ClientID     string `json:"client_id"`
	Owner        []byte `json:"owner"`
	Topic        []byte `json:"topic"`
	Properties   []byte `json:"properties,omitempty"`
	Payload      []byte `json:"payload"`
	QoS          byte   `json:"qos"`
	Retain       bool   `json:"retain,omitempty"`
	DelaySeconds uint32 `json:"delay,omitempty"`
}

func readWill(r *reader, version, flags byte) *will {
	w := &will{incoming: incoming{qos: flags & willQoS >> 3, retain: flags&willRetain != 0}}
	w.properties, w.topic, w.payload = bytes.Clone(r.properties(version, inWill)), bytes.Clone(r.binary()), bytes.Clone(r.binary())
	if reply, has := w.properties.find(responseTopic); !topic.Valid(w.topic) {
		r.fail(errBadTopic(w.topic))
	} else if has && !topic.Valid(reply.data) {
		r.fail(errBadTopic(reply.data))
	}
	return w
}

func (w *will) bytes() int { return len(w.topic) + len(w.properties) + len(w.payload) }

// keepWill charges the broker and not the connection, which the will may outlast.
func (s *Session) keepWill(w *will) error {
	if w == nil {
		return nil
	}
	if s.server.heldWillBytes.Load() > maxHeldWillBytes {
		return overLimit(quotaExceeded, "too many wills wait for an alarm to end; connect without one, or later")
	}
	if memory := s.link.Memory(); w.bytes() > smallWillBytes && memory.Tight() || !memory.Reserve(w.bytes()) {
		return overLimit(quotaExceeded, "the broker's memory limit leaves no room for a will of %d bytes", w.bytes())
	}
	// As an owner, a token's user has no expiry, which may be just what ends the connection.
	s.will, w.owner = w, auth.FromOwner(s.link.Identity().User.Owner()).WithClientID(s.handshake.clientID)
	return nil
}

const (
	smallWillBytes = 1024
	// maxHeldWillBytes bounds the wills that wait for an alarm, because storing one passes it.
	maxHeldWillBytes = 4 << 20
)

func (s *Session) dropWill() {
	if s.will != nil {
		s.link.Memory().Charge(-s.will.bytes())
		s.will = nil
	}
}

// willDelay is in seconds.
func (s *Session) willDelay() uint32 {
	if s.will == nil {
		return 0
	}
	return min(s.will.properties.number(willDelay, 0), s.expiry)
}

// storeWill replaces the will of the last connection, if that was still delayed.
func (s *Session) storeWill() error {
	w := s.will
	if w == nil {
		return s.eraseWill()
	}
	encoded, err := json.Marshal(storedWill{
		s.seat.clientID, []byte(w.owner.Owner()), w.topic, w.properties, w.payload, w.qos, w.retain, s.willDelay(),
	})
	if err == nil {
		err = s.link.StoreWill(digest(s.seat.clientID), encoded)
	}
	s.seat.willOnDisk = s.seat.willOnDisk || err == nil
	return err
}

func (s *Session) eraseWill() error {
	if s.seat == nil || !s.seat.willOnDisk {
		return nil
	}
	err := s.link.StoreWill(digest(s.seat.clientID), nil)
	s.seat.willOnDisk = err != nil
	return err
}

// settleWill is tried in the connection's last turn. What that leaves, for any reason, is the server's to do.
func (s *Session) settleWill() {
	switch {
	case s.will == nil:
		_ = s.eraseWill()
	case s.willDelay() > 0:
	case s.publish(new(scratch), &s.will.incoming, &broker.TopicPublication{Will: digest(s.seat.clientID)}) == nil:
		s.seat.willOnDisk = false
		s.dropWill()
	}
}

// restoreWills takes up the wills that the broker's last run has left. Their delays start again.
func (v *Server) restoreWills(vhost *broker.VHost) error {
	all, err := vhost.Wills()
	for _, encoded := range all {
		var stored storedWill
		if err := json.Unmarshal(encoded, &stored); err != nil {
			v.Logger.Error("a stored will cannot be read", "vhost", vhost.Name(), "error", err)
			continue
		}
		w := &will{
			incoming{stored.Topic, stored.Payload, stored.Properties, stored.QoS, stored.Retain},
			auth.FromOwner(string(stored.Owner)).WithClientID(stored.ClientID),
		}
		v.Broker.Memory().Charge(w.bytes())
		s := v.occupy(seatKey{vhost.Name(), stored.ClientID}, nil, nil)
		s.willOnDisk = true
		v.vacate(s, w, stored.DelaySeconds)
	}
	return err
}

// settle publishes a will, which removes it from the disk. If it is empty or refused, it is only removed.
func (v *Server) settle(key seatKey, w *will) {
	p := &broker.TopicPublication{Will: digest(key.clientID)}
	if w.topic != nil {
		new(scratch).fill(p, &w.incoming, "")
		err := v.act(key.vhost, w.owner, w.bytes(), func(ch *broker.Channel, _ *front.Local) error { return ch.PublishTopic(p) })
		if err == nil || v.running.Err() != nil {
			return
		}
		v.Logger.Warn("a will could not be published", "user", w.owner.Name(), "vhost", key.vhost, "error", err)
	}
	err := v.act(key.vhost, auth.Operator(), 0, func(_ *broker.Channel, client *front.Local) error { return client.StoreWill(p.Will, nil) })
	if err != nil && v.running.Err() == nil && v.Broker.VHost(key.vhost) != nil {
		v.Logger.Warn("a will could not be removed", "vhost", key.vhost, "error", err)
	}
}

// act runs an operation as a client that is leaving. If an alarm holds even that back, it waits until the server stops.
func (v *Server) act(vhost string, who auth.Principal, willBytes int, operation func(*broker.Channel, *front.Local) error) error {
	client, err := front.Connect(v.Broker, broker.Identity{User: who, VHost: vhost, Service: "MQTT will"}, noOutput{}, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	var channel *broker.Channel
	try := func() (err error) {
		if channel == nil {
			if channel, err = client.OpenChannel(1); err != nil {
				return err
			}
		}
		client.Leave()
		return operation(channel, client)
	}
	err = client.Do(v.running, try)
	if refusal.Is(err, refusal.Exhausted) {
		held := int64(smallWillBytes + willBytes)
		v.heldWillBytes.Add(held)
		defer v.heldWillBytes.Add(-held)
	}
	for refusal.Is(err, refusal.Exhausted) {
		select {
		case <-time.After(time.Second):
			err = client.Do(v.running, try)
		case <-v.running.Done():
			return v.running.Err()
		}
	}
	client.RecordRefusal(err)
	return err
}

// noOutput is that of a client that only publishes, and wants no confirms.
type noOutput struct{}

func (noOutput) Full() bool               { return false }
func (noOutput) Deliver(*broker.Delivery) {}
func (noOutput) Return(*broker.Delivery)  {}
func (noOutput) Confirm(broker.Confirm)   {}
func (noOutput) Cancelled(uint16, string) {}
