package broker

import (
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// PublishAMQP10 is Publish for a message from AMQP 1.0. It is stored as it came, and not converted.
func (ch *Channel) PublishAMQP10(exchange, routingKey []byte, in *message.AMQP10, mandatory bool) error {
	return ch.publish(&Publication{Exchange: exchange, RoutingKey: routingKey, Body: in.Bare, Mandatory: mandatory}, nil, in)
}

// adopt acts on the sections that mean something to the broker, as interpret does on properties.
func (ch *Channel) adopt(b *batch, m *message.Message, in *message.AMQP10) error {
	if claimed := amqp10.UserID.Of(in.Properties); !claimed.IsNull() {
		if user := ch.client.access().User(); !mayPublishAs(user, claimed.Data) {
			return errUserID(refusal.Forbidden, user, claimed.Data)
		}
	}
	// Beside the headers go the flags, the table's length, the delivery mode and the priority.
	if size := len(in.Headers) + 8; size > message.MaxPropertiesBytes {
		return errLargeProperties(size)
	}
	r := &b.routing
	if b.stage.editor.Adopt(m, in) {
		r.keys = message.AppendKeys(r.keys[:0], m)
	}
	r.message, r.unconverted = *m, true
	return nil
}

func mayPublishAs(user *auth.User, claimed []byte) bool {
	return string(claimed) == user.Name || user.HasTag(auth.TagImpersonator)
}

func errUserID(kind refusal.Kind, user *auth.User, claimed []byte) error {
	return refusal.New(kind, "user_id property set to '%.255s' but authenticated user was '%s'", claimed, user.Name)
}
