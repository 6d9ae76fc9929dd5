package logins

import (
	"testing"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestATokenIsRenewedThroughTheManagementNode(t *testing.T) {
	t.Parallel()
	provider, guest := startWithProvider(t)
	p := peer.Dial(t, guest.broker.AMQPAddr).Start("", provider.Token(object{"scope": "rabbitmq.configure:*/old* rabbitmq.read:*/old*"}))
	p.Manage()
	p.From(0, "old", 1)

	p.Ask("PUT", "/auth/tokens", wire.Binary([]byte(provider.Token(object{"scope": "rabbitmq.configure:*/new*"}))))
	response := p.Expect("transfer 101")
	brokertest.Equal(t, string(wire.Subject.Of(response.Message.Properties).Data), "204")
	p.Expect("detach 0: amqp:unauthorized-access")
	status, _ := p.Request("PUT", "/queues/new", peer.Map(wire.AppendString))
	brokertest.Equal(t, status, "201")

	p.Ask("PUT", "/auth/tokens", wire.Binary([]byte("not.a.token")))
	p.Expect("transfer 101", "close: amqp:unauthorized-access: credential update failed")
}
