//go:build browser

package browser

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// mqttPage answers each message of the topic "in" with a retained one to "out", and leaves a will.
const mqttPage = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><body><script src="/client.js"></script><script>
const show = (text) => document.body.append(Object.assign(document.createElement('p'), { textContent: text }));
const { version, ...login } = Object.fromEntries(new URLSearchParams(location.search));
const client = mqtt.connect('ws://%s/ws', {
  ...login, protocolVersion: Number(version), reconnectPeriod: 0, will: { topic: 'out', payload: 'gone', qos: 1 }, properties: { topicAliasMaximum: 4 },
});
client.on('error', (error) => show(error.message));
client.on('connect', () => client.subscribe('in/+', { qos: 2 }, () => show('subscribed')));
client.on('message', (topic, payload) => topic === 'in/é' && client.publish('out', payload, { qos: 2, retain: true }));
</script>`

func TestMQTTJSWorksFromAPage(t *testing.T) {
	t.Parallel()
	broker, here, elsewhere := serveClientPage(t, mqttPage, "mqtt/dist/mqtt.min.js")
	ch := broker.Channel()
	declare(t, ch, "out", nil)
	must(t, ch.QueueBind("out", "out", "amq.topic", false, nil))
	answers := consume(t, ch, "out", "")
	for _, page := range []string{here + "/?version=4", elsewhere + "/?version=5&username=ann&password=secret"} {
		t.Run("", func(t *testing.T) {
			p := openTabAt(t, broker, page)
			p.see("p", "subscribed")
			for _, body := range []string{"héllo", strings.Repeat("\x00\xff", 1<<19)} {
				must(t, ch.Publish("amq.topic", "in.é", false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}))
				receive(t, answers, body)
			}
			p.await("Object.keys(client.outgoing).length === 0 && client.end(true)")
			receive(t, answers, "gone")
		})
	}
	openTabAt(t, broker, elsewhere+"/?version=5").see("p", "Connection refused: Bad User Name or Password")

	console := openTab(t, broker)
	console.logIn("guest", "guest")
	console.visit("#/vhosts/%2F")
	console.see("dd", "1 MiB")
}
