package federation

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/federation"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

type keys = map[string]any

// node is a vhost of a Leveret or a RabbitMQ.
type node struct {
	t          testing.TB
	url, api   string
	vhost      string
	crash      func() // kills the broker and starts it again
	leveret    *brokertest.Broker
	connection *amqp.Connection
	channel    *amqp.Channel
}

func startLeveret(t testing.TB, name string) *node {
	b := brokertest.Start(t)
	n := &node{t: t, url: b.URL + "%2F", api: b.HTTPURL, vhost: "/", leveret: b, crash: func() {
		b.Kill()
		b.Restart()
	}}
	n.must("PUT", "cluster-name", keys{"name": name})
	return n
}

// sibling makes another vhost of the same broker, which is deleted when the test ends.
func (n *node) sibling(vhost string) *node {
	other := &node{t: n.t, url: n.url[:strings.LastIndex(n.url, "/")+1] + vhost, api: n.api, vhost: vhost, crash: n.crash, leveret: n.leveret}
	other.must("PUT", "vhosts/VHOST", keys{})
	other.must("PUT", "permissions/VHOST/guest", keys{"configure": ".*", "write": ".*", "read": ".*"})
	n.t.Cleanup(func() { other.request("guest", "DELETE", "vhosts/VHOST", nil) })
	return other
}

// request is made by a user whose password is their name.
func (n *node) request(user, method, path string, body any) (status int, answer string) {
	n.t.Helper()
	data, err := json.Marshal(body)
	brokertest.Must(n.t, err)
	if body == nil {
		data = nil
	}
	request, err := http.NewRequest(method, n.api+"/api/"+strings.Replace(path, "VHOST", url.PathEscape(n.vhost), 1), bytes.NewReader(data)) //nolint:noctx // cleanups use it too
	brokertest.Must(n.t, err)
	request.SetBasicAuth(user, user)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // the broker may be killed before the next
	response, err := http.DefaultClient.Do(request)
	brokertest.Must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	brokertest.Must(n.t, err)
	return response.StatusCode, string(text)
}

func (n *node) must(method, path string, body any) string {
	n.t.Helper()
	status, answer := n.request("guest", method, path, body)
	if status >= http.StatusBadRequest {
		n.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return answer
}

func list[T any](n *node, path string) (items []T) {
	n.t.Helper()
	decode(n.t, n.must("GET", path, nil), &items)
	return items
}

func (n *node) setUpstream(name string, from *node, more keys) {
	n.t.Helper()
	value := keys{"uri": from.url, "reconnect-delay": 1}
	if n.leveret != nil {
		value["reconnect-delay"] = 0.1
	}
	for key, v := range more {
		value[key] = v
	}
	n.must("PUT", "parameters/federation-upstream/VHOST/"+name, keys{"value": value})
}

func (n *node) setPolicy(applyTo, pattern string, definition keys) {
	n.t.Helper()
	n.must("PUT", "policies/VHOST/"+applyTo, keys{"pattern": pattern, "apply-to": applyTo, "definition": definition})
}

// federate has the exchange "x", or the queue "q", take from another node's.
func (n *node) federate(applyTo string, from *node, more keys) {
	n.t.Helper()
	n.setUpstream("up", from, more)
	n.setPolicy(applyTo, "^[xq]$", keys{"federation-upstream-set": "all"})
	n.awaitLinks("running")
}

func (n *node) links() []federation.Status {
	return list[federation.Status](n, "federation-links/VHOST")
}

func (n *node) awaitLinks(statuses ...string) (links []federation.Status) {
	n.t.Helper()
	passed := false
	defer func() {
		if !passed {
			n.t.Logf("the links are %+v", links)
		}
	}()
	brokertest.Eventually(n.t, "the links are "+strings.Join(statuses, ", "), func() bool {
		links = n.links()
		return slices.EqualFunc(links, statuses, func(l federation.Status, status string) bool { return l.Status == status })
	})
	passed = true
	return links
}

// awaitCopies waits until links have bound the exchange "x" with just these keys.
func (n *node) awaitCopies(want ...string) {
	n.t.Helper()
	type binding struct {
		Key  string `json:"routing_key"`
		Kind string `json:"destination_type"`
	}
	brokertest.Eventually(n.t, "the copied bindings are "+strings.Join(want, ", "), func() bool {
		var got []string
		for _, b := range list[binding](n, "exchanges/VHOST/x/bindings/source") {
			if b.Kind == "exchange" {
				got = append(got, b.Key)
			}
		}
		slices.Sort(got)
		return slices.Equal(slices.Compact(got), want)
	})
}

// linkQueues returns the names of the queues that links have made here.
func (n *node) linkQueues() (names []string) {
	for _, q := range list[struct{ Name string }](n, "queues/VHOST") {
		if strings.HasPrefix(q.Name, "federation: ") {
			names = append(names, q.Name)
		}
	}
	return names
}

// ch returns a channel in confirm mode, which is new after a crash.
func (n *node) ch() *amqp.Channel {
	n.t.Helper()
	if n.connection == nil {
		connection, err := amqp.Dial(n.url)
		brokertest.Must(n.t, err)
		n.t.Cleanup(func() { _ = connection.Close() })
		n.connection = connection
		n.channel, err = connection.Channel()
		brokertest.Must(n.t, err)
		brokertest.Must(n.t, n.channel.Confirm(false))
	}
	return n.channel
}

func (n *node) kill() {
	n.crash()
	n.connection = nil
}

func (n *node) declareQueue(name string, arguments amqp.Table) {
	n.t.Helper()
	_, err := n.ch().QueueDeclare(name, true, false, false, false, arguments)
	brokertest.Must(n.t, err)
}

// subscribe binds a queue to the topic exchange "x".
func (n *node) subscribe(queue, key string) {
	n.t.Helper()
	n.declareQueue(queue, nil)
	brokertest.Must(n.t, n.ch().ExchangeDeclare("x", "topic", true, false, false, false, nil), n.ch().QueueBind(queue, key, "x", false, nil))
}

func (n *node) ready(queue string) int {
	n.t.Helper()
	q, err := n.ch().QueueDeclarePassive(queue, true, false, false, false, nil)
	brokertest.Must(n.t, err)
	return q.Messages
}

func (n *node) send(exchange, key string, messages ...amqp.Publishing) {
	n.t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		m.DeliveryMode = amqp.Persistent
		confirm, err := n.ch().PublishWithDeferredConfirm(exchange, key, false, false, m)
		brokertest.Must(n.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			n.t.Fatal("a publish was refused")
		}
	}
}

// numbered returns messages whose ids count from first.
func numbered(first, count int) (messages []amqp.Publishing) {
	for i := range count {
		messages = append(messages, amqp.Publishing{MessageId: strconv.Itoa(first + i)})
	}
	return messages
}

// consume reads the queue "q", and leaves it to the test to acknowledge.
func (n *node) consume(prefetch int) <-chan amqp.Delivery {
	n.t.Helper()
	brokertest.Must(n.t, n.ch().Qos(prefetch, 0, false))
	deliveries, err := n.ch().Consume("q", "q", false, false, false, false, nil)
	brokertest.Must(n.t, err)
	return deliveries
}

func expectInOrder(t testing.TB, deliveries <-chan amqp.Delivery, first, count int) (last amqp.Delivery) {
	t.Helper()
	for i := first; i < first+count; i++ {
		last = brokertest.Receive(t, deliveries)
		brokertest.Equal(t, last.MessageId, strconv.Itoa(i))
		brokertest.Must(t, last.Ack(false))
	}
	return last
}

// pathOf returns a delivery's x-received-from.
func pathOf(d amqp.Delivery) (path []amqp.Table) {
	entries, _ := d.Headers["x-received-from"].([]any)
	for _, entry := range entries {
		path = append(path, entry.(amqp.Table))
	}
	return path
}

func decode(t testing.TB, text string, into any) {
	t.Helper()
	brokertest.Must(t, json.Unmarshal([]byte(text), into))
}
