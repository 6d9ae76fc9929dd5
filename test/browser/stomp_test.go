//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// stompPage answers each message of the queue "in" with one to "out", and shows what happens.
const stompPage = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><body><script src="/client.js"></script><script>
const show = (text) => document.body.append(Object.assign(document.createElement('p'), { textContent: text }));
const client = new StompJs.Client({ brokerURL: 'ws://%s/ws', reconnectDelay: 0, connectHeaders: Object.fromEntries(new URLSearchParams(location.search)) });
client.onStompError = (frame) => show(frame.body);
client.onConnect = () => client.subscribe('/queue/in', (message) => {
  show(message.headers.note);
  client.publish({ destination: '/queue/out', binaryBody: message.binaryBody, headers: { note: message.headers.note } });
  message.ack();
}, { ack: 'client', 'prefetch-count': '1' });
client.activate();
</script>`

// serveClientPage starts a broker with the user ann, and serves a page with its script under a local name and another.
func serveClientPage(t *testing.T, page, script string) (broker *brokertest.Broker, here, elsewhere string) {
	address := brokertest.ReserveAddress(t)
	broker = brokertest.Start(t, "--ws-listen", address)
	callAPI(t, broker, "PUT", "users/ann", object{"password": "secret", "tags": ""})
	callAPI(t, broker, "PUT", "permissions/%2F/ann", object{"configure": ".*", "write": ".*", "read": ".*"})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/client.js" {
			http.ServeFile(w, r, "node_modules/"+script)
			return
		}
		fmt.Fprintf(w, page, address)
	}))
	t.Cleanup(site.Close)
	return broker, site.URL, strings.Replace(site.URL, "127.0.0.1", proxyHost, 1)
}

func TestStompJSWorksFromAPage(t *testing.T) {
	t.Parallel()
	broker, here, elsewhere := serveClientPage(t, stompPage, "@stomp/stompjs/bundles/stomp.umd.min.js")
	ch := broker.Channel()
	declare(t, ch, "in", nil)
	declare(t, ch, "out", nil)
	answers := consume(t, ch, "out", "")
	for _, page := range []string{here, elsewhere + "/?login=ann&passcode=secret"} {
		t.Run("", func(t *testing.T) {
			p := openTabAt(t, broker, page)
			for _, body := range []string{"héllo", strings.Repeat("\x00\xff", 1<<19)} {
				must(t, ch.Publish("", "in", false, false, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"note": "a:b\nc"}}))
				if answer := receive(t, answers, body); answer.Headers["note"] != "a:b\nc" {
					t.Errorf("the header came back as %q", answer.Headers["note"])
				}
			}
			p.await("client.deactivate() && !client.connected")
			eventually(t, func() error {
				if queue, err := ch.QueueDeclarePassive("in", true, false, false, false, nil); err != nil || queue.Consumers+queue.Messages > 0 {
					return fmt.Errorf("the page has left %+v: %w", queue, err)
				}
				return nil
			})
		})
	}
	for _, query := range []string{"", "/?login=guest&passcode=guest"} {
		openTabAt(t, broker, elsewhere+query).see("p", "Access refused for user 'guest'")
	}
}
