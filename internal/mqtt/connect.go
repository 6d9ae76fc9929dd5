package mqtt

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/proto"
)

// The flags of a CONNECT.
const (
	cleanStart  = 0x02
	hasWill     = 0x04
	willQoS     = 0x18
	willRetain  = 0x20
	hasPassword = 0x40
	hasUser     = 0x80
)

var protocolNames = map[byte]string{v31: "MQTT 3-1", v311: "MQTT 3-1-1", v5: "MQTT 5-0"}

var errLoginRequired = failf(badLogin, "a client must log in, because mqtt-require-login is set")

var pingResponse = []byte{pingresp, 0}

// handshake is what is needed only until the client has its session.
type handshake struct {
	deadline     time.Time
	login        front.Login
	attempt      auth.Attempt
	vhost        string
	clientID     string
	assigned     bool // the broker chose it
	clean        bool
	keepAlive    time.Duration
	will         *will
	resumed      bool
	copyMarks    []string               // the digests of the filters that have yet to get their retained messages
	storedExpiry int64                  // the x-expires of the queue that is resumed
	unjoined     []*broker.Subscription // the groups that a resumed session has yet to consume from
}

func (s *Session) receiveConnect(data []byte) (consumed int) {
	header, body, size, err := splitPacket(data, 0)
	if len(data) > 0 && data[0] != connect {
		err = violation("the first packet is not a CONNECT")
	} else if header == connect {
		err = s.parseConnect(&reader{rest: body})
	}
	switch h := s.handshake; {
	case err != nil:
		s.abort(err)
	case size > 0 && h.attempt.Anonymous && s.server.RequireLogin:
		s.server.Logins.Refuse(h.attempt, errLoginRequired)
		s.abort(errLoginRequired)
	case size > 0:
		s.state = authenticating
		if verdict := h.login.Start(s.server.Logins, h.attempt, s.conn.Wake); verdict != nil {
			s.admit(verdict)
		}
	}
	return size
}

func (s *Session) parseConnect(r *reader) error {
	h := s.handshake
	name, level, flags := string(r.binary()), r.byte(), r.byte()
	switch {
	case name != "MQTT" && name != "MQIsdp":
		return violation("the protocol's name is %.20q", name)
	case protocolNames[level] == "" || name == "MQIsdp" != (level == v31):
		s.version = v311
		return failf(badVersion, "protocol level %d is not supported", level)
	}
	s.version, s.maxPacketBytes = level, math.MaxInt
	if flags&1 != 0 || flags&willQoS == willQoS || flags&hasWill == 0 && flags&(willQoS|willRetain) != 0 ||
		level < v5 && flags&(hasUser|hasPassword) == hasPassword {
		return malformed("the flags %#x of a CONNECT do not go together", flags)
	}
	h.clean, h.keepAlive = flags&cleanStart != 0, time.Duration(r.number(2))*time.Second
	list := r.properties(level, inConnect)
	s.window = uint16(min(list.number(receiveMaximum, maxWindow), maxWindow))
	s.maxPacketBytes, s.expiry = int(min(list.number(maximumPacketSize, maxPacketBytes), maxPacketBytes)), list.number(sessionExpiry, 0)
	s.aliasMaximum = uint16(min(list.number(topicAliasMaximum, 0), maxAliases))
	if level < v5 && !h.clean {
		s.expiry = math.MaxUint32
	}
	h.clientID = string(r.text())
	if flags&hasWill != 0 {
		h.will = readWill(r, level, flags)
	}
	s.readLogin(r, flags)
	_, extendedLogin := list.find(authMethod)
	switch err := r.end(); {
	case err != nil:
		return err
	case extendedLogin:
		return failf(badAuthMethod, "there is no authentication method but a password, a token or a certificate")
	case h.clientID == "" && level < v5 && !h.clean:
		return failf(badClientID, "a session that is to be kept needs a client identifier")
	case h.clientID == "":
		h.clientID, h.assigned = rand.Text(), true
	}
	return nil
}

func (s *Session) readLogin(r *reader, flags byte) {
	h := s.handshake
	h.attempt, h.vhost = front.NewAttempt(s.conn, "mqtt"), "/"
	a := &h.attempt
	if flags&hasUser != 0 {
		a.Name = string(r.text())
		if i := strings.LastIndexByte(a.Name, ':'); i >= 0 {
			h.vhost, a.Name = a.Name[:i], a.Name[i+1:]
		}
	}
	if flags&hasPassword != 0 {
		a.Password = string(r.binary())
	}
	if flags&(hasUser|hasPassword) != 0 {
		return
	}
	if a.Name = s.server.CertificateUser(s.conn); a.Name != "" {
		a.Certified = true
	} else {
		a.Name, a.Password, a.Anonymous = auth.GuestUser, auth.GuestUser, true
	}
}

// admit goes on once the login is decided.
func (s *Session) admit(verdict *front.Verdict) {
	if err := s.open(verdict); err != nil {
		s.abort(err)
		return
	}
	s.state, s.handshake.deadline = attaching, time.Now().Add(s.server.HandshakeTimeout)
	s.steps.Add(s.openChannel, s.takeSeat, s.findQueue, s.resume, s.makeLastingQueue, s.storeWill, s.accept)
	s.turn(s.attach)
}

func (s *Session) open(verdict *front.Verdict) (err error) {
	h := s.handshake
	switch {
	case errors.Is(verdict.Refusal, auth.ErrLoopbackOnly):
		return failf(notAuthorized, "%v", verdict.Refusal)
	case verdict.Refusal != nil:
		return failf(badLogin, "access refused for user %.255q", h.attempt.Name)
	}
	peer := &broker.Peer{
		Protocol: protocolNames[s.version], Mechanism: "PLAIN", Heartbeat: h.keepAlive,
		Properties: bytes.Clone(proto.Table(nil).Append("client_id", proto.String(h.clientID))),
	}
	if h.attempt.Certified {
		peer.Mechanism = "EXTERNAL"
	}
	s.queue = broker.QueueName("mqtt-subscription-", h.clientID, "qos1")
	if s.link, err = front.Open(s.server.Broker, s.conn, broker.Identity{User: verdict.User.WithClientID(h.clientID), VHost: h.vhost, Peer: peer}, (*output)(s)); err != nil {
		return err
	}
	s.replies = front.NewReplies[reply](s.link)
	return s.keepWill(h.will)
}

// attach runs the steps that lead to the CONNACK.
func (s *Session) attach() error {
	const pollMillis = 50
	err := s.steps.Run()
	switch {
	case !errors.Is(err, broker.ErrLater):
		return err
	case time.Now().After(s.handshake.deadline):
		return failf(unavailable, "the session was not free within %v", s.server.HandshakeTimeout)
	}
	s.link.WakeBy(s.link.Now() + pollMillis)
	return nil
}

func (s *Session) openChannel() (err error) {
	if s.channel == nil {
		if s.channel, err = s.link.OpenChannel(1); err != nil {
			return err
		}
	}
	if err := s.channel.SelectConfirms(); err != nil {
		return err
	}
	return s.channel.SetPrefetch(int(s.window), false)
}

func (s *Session) takeSeat() error {
	if h := s.handshake; s.seat == nil {
		s.seat = s.server.occupy(seatKey{h.vhost, h.clientID}, s.link.Client, s.conn)
	}
	if !s.server.isFree(s.seat, !s.handshake.clean) {
		return broker.ErrLater
	}
	return nil
}

// accept owes the client its CONNACK, and after that the PUBRELs that its last connection did not answer.
func (s *Session) accept() error {
	h := s.handshake
	body := []byte{flag(h.resumed && s.version != v31, 1), byte(success)}
	if s.version == v5 {
		list := binary.BigEndian.AppendUint16([]byte{topicAliasMaximum}, maxAliases)
		list = binary.BigEndian.AppendUint16(append(list, receiveMaximum), maxReceived)
		list = binary.BigEndian.AppendUint32(append(list, maximumPacketSize), uint32(s.server.Broker.MaxMessageBytes()))
		if h.assigned {
			list = appendSized(append(list, assignedClientID), h.clientID)
		}
		body = appendProperties(body, list)
	}
	s.oweFirst(connack, body)
	s.releaseAgain()
	// The link gives up after two such intervals. A client that an alarm holds back cannot be heard, so its pings are answered unasked.
	s.link.SetHeartbeats(pingResponse, 0, h.keepAlive*3/4)
	s.state, s.handshake = running, nil
	s.log(slog.LevelDebug, "connection opened")
	return nil
}

func (s *Session) receiveDisconnect(r *reader) error {
	code, expiry := success, s.expiry
	if s.version == v5 && len(r.rest) > 0 {
		if code = reason(r.byte()); len(r.rest) > 0 {
			expiry = r.properties(v5, inDisconnect).number(sessionExpiry, expiry)
		}
	}
	if err := r.end(); err != nil {
		return err
	}
	if s.expiry == 0 && expiry != 0 {
		return violation("a session that was to end with its connection cannot be given an expiry")
	}
	changed := expiry != s.expiry
	s.expiry = expiry
	s.steps.Add(func() error {
		if changed && s.durable {
			if err := s.storeExpiry(); err != nil {
				return err
			}
		}
		if code == success {
			s.dropWill()
			if err := s.eraseWill(); err != nil {
				return err
			}
		}
		if err := s.replies.Send(s.sendReply); err != nil { // a client may leave without waiting for its CONNACK
			return err
		}
		s.accepted = true
		s.close()
		return nil
	})
	return nil
}
