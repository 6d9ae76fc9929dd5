package amqp10

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// SessionInfo is a session at one moment, with the names that RabbitMQ's HTTP API has.
type SessionInfo struct {
	Channel              uint16         `json:"channel_number"`
	HandleMax            uint32         `json:"handle_max"`
	NextIncomingID       uint32         `json:"next_incoming_id"`
	IncomingWindow       uint32         `json:"incoming_window"`
	NextOutgoingID       uint32         `json:"next_outgoing_id"`
	RemoteIncomingWindow uint32         `json:"remote_incoming_window"`
	RemoteOutgoingWindow uint32         `json:"remote_outgoing_window"`
	Unsettled            int            `json:"outgoing_unsettled_deliveries"`
	Incoming             []IncomingInfo `json:"incoming_links"`
	Outgoing             []OutgoingInfo `json:"outgoing_links"`
}

// LinkInfo is what links of both directions have.
type LinkInfo struct {
	Handle         uint32 `json:"handle"`
	Name           string `json:"link_name"`
	MaxMessageSize any    `json:"max_message_size"` // a number, or "unlimited"
	DeliveryCount  uint32 `json:"delivery_count"`
	Credit         uint32 `json:"credit"`
}

// IncomingInfo is a link on which the client sends.
type IncomingInfo struct {
	LinkInfo
	SendMode    string  `json:"snd_settle_mode"`
	Target      *string `json:"target_address"` // nil if it is anonymous
	Unconfirmed int     `json:"unconfirmed_messages"`
}

// OutgoingInfo is a link on which the client receives.
type OutgoingInfo struct {
	LinkInfo
	Source      string       `json:"source_address"`
	Queue       string       `json:"queue_name"`
	SendSettled bool         `json:"send_settled"`
	Filters     []FilterInfo `json:"filter"`
}

// FilterInfo is a filter that is in force.
type FilterInfo struct {
	Name       string `json:"name"`
	Descriptor any    `json:"descriptor"`
	Value      any    `json:"value"`
}

// ContainerID returns what a client calls itself, and false if it speaks another protocol. Any goroutine may call it.
func ContainerID(client *broker.Client) (id string, speaks bool) {
	c, speaks := client.Identity().Peer.FrontEnd.(*Connection)
	if !speaks {
		return "", false
	}
	return c.containerID, true
}

// Links counts those on which a client sends, and those on which it receives. Any goroutine may call it.
func Links(client *broker.Client) (senders, receivers int) {
	if c, speaks := client.Identity().Peer.FrontEnd.(*Connection); speaks {
		return int(c.senders.Load()), int(c.receivers.Load())
	}
	return 0, 0
}

// Sessions describes the sessions of a client, which has none unless it speaks AMQP 1.0. Any goroutine may call it.
func Sessions(client *broker.Client) []SessionInfo {
	sessions := []SessionInfo{}
	if c, speaks := client.Identity().Peer.FrontEnd.(*Connection); speaks {
		client.BetweenTurns(func() {
			for _, s := range c.byLocal {
				if s != nil {
					sessions = append(sessions, s.info())
				}
			}
		})
	}
	return sessions
}

func (s *session) info() SessionInfo {
	info := SessionInfo{
		Channel: s.channel, HandleMax: s.handleMax, NextIncomingID: s.nextIncomingID, IncomingWindow: incomingWindow - (s.nextIncomingID - s.windowFrom),
		NextOutgoingID: s.nextOutgoingID, RemoteIncomingWindow: s.remoteWindow, RemoteOutgoingWindow: s.remoteOutgoingWindow,
		Unsettled: s.core.Unacked(), Incoming: []IncomingInfo{}, Outgoing: []OutgoingInfo{},
	}
	for _, l := range s.links {
		switch {
		case l == nil || l.detached:
		case l.sends:
			info.Outgoing = append(info.Outgoing, l.outgoingInfo())
		default:
			info.Incoming = append(info.Incoming, l.incomingInfo())
		}
	}
	return info
}

func (l *link) info() LinkInfo {
	info := LinkInfo{Handle: l.handle, Name: l.name, MaxMessageSize: l.maxBytes, DeliveryCount: l.deliveryCount, Credit: l.credit}
	if l.maxBytes == 0 {
		info.MaxMessageSize = "unlimited"
	}
	return info
}

func (l *link) incomingInfo() IncomingInfo {
	info := IncomingInfo{LinkInfo: l.info(), SendMode: sendModes[l.sendMode], Unconfirmed: l.session.unconfirmed.of(l)}
	if !l.anonymous {
		info.Target = new(l.address)
	}
	return info
}

func (l *link) outgoingInfo() OutgoingInfo {
	info := OutgoingInfo{LinkInfo: l.info(), Source: l.address, SendSettled: l.sendMode == wire.SendSettled, Filters: []FilterInfo{}}
	if l.consumer != nil {
		info.Queue = l.consumer.QueueName()
	}
	for name, value := range l.filter.Pairs() {
		info.Filters = append(info.Filters, FilterInfo{string(name.Data), shown(value.DescriptorValue()), shown(value.Plain())})
	}
	return info
}

func shown(v wire.Value) any {
	field, ok := message.FieldOf(v)
	if !ok {
		return nil
	}
	return jsontable.Table(proto.Table(nil).Append("", field)).Field("")
}
