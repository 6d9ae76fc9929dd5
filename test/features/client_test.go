package features

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// never is a time in milliseconds that no test lives to see.
const never = 3_600_000

// client is a broker of a test's own, and a confirming channel on it.
type client struct {
	*brokertest.Broker
	t  *testing.T
	ch *amqp.Channel
}

func connect(t *testing.T) *client {
	c := &client{Broker: brokertest.Start(t), t: t}
	c.reopen()
	return c
}

func start(t *testing.T) *client {
	t.Parallel()
	return connect(t)
}

func (c *client) reopen() {
	c.ch = c.Channel()
	c.must(c.ch.Confirm(false))
}

func (c *client) crash() {
	c.Kill()
	c.Restart()
	c.reopen()
}

func (c *client) must(err error) {
	c.t.Helper()
	brokertest.Must(c.t, err)
}

// refused checks that an operation closed the channel with a reason, and opens another.
func (c *client) refused(err error, reason string) {
	c.t.Helper()
	var closed *amqp.Error
	if !errors.As(err, &closed) || !strings.Contains(closed.Reason, reason) {
		c.t.Fatalf("got %v, want a refusal with %q", err, reason)
	}
	c.reopen()
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func (c *client) await(what string, done func() bool) {
	c.t.Helper()
	brokertest.Eventually(c.t, what, done)
}

func (c *client) tryDeclare(queue string, arguments amqp.Table) error {
	_, err := c.ch.QueueDeclare(queue, true, false, false, false, arguments)
	return err
}

func (c *client) declare(queue string, arguments amqp.Table) {
	c.t.Helper()
	c.must(c.tryDeclare(queue, arguments))
}

// declarer gives a new queue its settings, in one of the two ways.
type declarer func(queue string, settings amqp.Table)

// byArgumentAndPolicy runs a test once for each way to give a queue its settings.
func byArgumentAndPolicy(t *testing.T, test func(*client, declarer)) {
	t.Parallel()
	t.Run("argument", func(t *testing.T) {
		c := start(t)
		test(c, c.declare)
	})
	t.Run("policy", func(t *testing.T) {
		c := start(t)
		test(c, c.declareByPolicy)
	})
}

func (c *client) declareByPolicy(queue string, settings amqp.Table) {
	c.t.Helper()
	arguments, definition := amqp.Table{}, map[string]any{}
	for name, value := range settings {
		if name == "x-queue-type" {
			arguments[name] = value
		} else {
			definition[strings.TrimPrefix(name, "x-")] = value
		}
	}
	c.declare(queue, arguments)
	target := "queues"
	if len(arguments) == 0 { // only a policy for them gives classic queues a delivery limit
		target = "classic_queues"
	}
	policy, err := json.Marshal(map[string]any{"pattern": "^" + queue + "$", "apply-to": target, "definition": definition})
	c.must(err)
	c.api(http.MethodPut, "policies/%2F/"+queue, string(policy), nil)
}

// withDeadLetters declares the queue "dead", and adds to settings what sends dead letters there.
func (c *client) withDeadLetters(settings amqp.Table) amqp.Table {
	c.declare("dead", nil)
	settings["x-dead-letter-exchange"], settings["x-dead-letter-routing-key"] = "", "dead"
	return settings
}

func message(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: headers, DeliveryMode: amqp.Persistent}
}

func plain(bodies ...string) (messages []amqp.Publishing) {
	for _, body := range bodies {
		messages = append(messages, message(body, nil))
	}
	return messages
}

func numbers(count int) (texts []string) {
	for n := range count {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

// publish returns when all the messages are confirmed.
func (c *client) publish(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		var err error
		confirms[i], err = c.ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		c.must(err)
	}
	for i, confirm := range confirms {
		if !confirm.Wait() {
			c.t.Fatalf("message %d was not confirmed", i)
		}
	}
}

func (c *client) ready(queue string) int {
	c.t.Helper()
	q, err := c.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	c.must(err)
	return q.Messages
}

func (c *client) awaitReady(queue string, want int) {
	c.t.Helper()
	c.await(fmt.Sprintf("%s holds %d", queue, want), func() bool { return c.ready(queue) == want })
}

// get returns the next message, unacknowledged.
func (c *client) get(queue string) amqp.Delivery {
	c.t.Helper()
	d, ok, err := c.ch.Get(queue, false)
	if c.must(err); !ok {
		c.t.Fatalf("%s is empty", queue)
	}
	return d
}

func (c *client) drain(queue string) (bodies []string) {
	c.t.Helper()
	for {
		d, ok, err := c.ch.Get(queue, true)
		if c.must(err); !ok {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

func (c *client) consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.ch.Consume(queue, "", false, false, false, false, arguments)
	c.must(err)
	return deliveries
}

func (c *client) next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	c.t.Helper()
	return brokertest.Receive(c.t, deliveries)
}

// expect receives and acknowledges these bodies, in this order.
func (c *client) expect(deliveries <-chan amqp.Delivery, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		d := c.next(deliveries)
		equal(c.t, string(d.Body), body)
		c.must(d.Ack(false))
	}
}

func (c *client) notBefore(since time.Time, millis int) {
	c.t.Helper()
	if waited := time.Since(since); waited < time.Duration(millis)*time.Millisecond {
		c.t.Fatalf("it came after %v, before its %d ms", waited, millis)
	}
}

func deathReason(d amqp.Delivery) string { return fmt.Sprint(d.Headers["x-first-death-reason"]) }

// request calls the HTTP API as a user whose password is their name.
func (c *client) request(user, method, path, body string) (status int, answer string) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.HTTPURL+"/api/"+path, strings.NewReader(body))
	c.must(err)
	request.SetBasicAuth(user, user)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	c.must(err)
	return response.StatusCode, string(data)
}

// api makes a request that must succeed, and decodes the answer unless into is nil.
func (c *client) api(method, path, body string, into any) {
	c.t.Helper()
	status, answer := c.request("guest", method, path, body)
	if status >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	if into != nil {
		c.must(json.Unmarshal([]byte(answer), into))
	}
}

func (c *client) apiRefuses(user, method, path, body, reason string) {
	c.t.Helper()
	if status, answer := c.request(user, method, path, body); status/100 != 4 || !strings.Contains(answer, reason) {
		c.t.Fatalf("%s %s: %d %s, want a refusal with %q", method, path, status, answer, reason)
	}
}
