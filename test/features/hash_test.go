package features

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (c *client) declareHash(arguments amqp.Table) error {
	return c.ch.ExchangeDeclare("shards", "x-consistent-hash", true, false, false, false, arguments)
}

func TestHashFollowsWeightsAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		arguments amqp.Table
		set       func(m *amqp.Publishing, key *string, n int)
	}{
		"routing key":    {nil, func(m *amqp.Publishing, key *string, _ int) { *key = string(m.Body) }},
		"header":         {amqp.Table{"hash-header": "user"}, func(m *amqp.Publishing, _ *string, n int) { m.Headers = amqp.Table{"user": n} }},
		"message id":     {amqp.Table{"hash-property": "message_id"}, func(m *amqp.Publishing, _ *string, _ int) { m.MessageId = string(m.Body) }},
		"correlation id": {amqp.Table{"hash-property": "correlation_id"}, func(m *amqp.Publishing, _ *string, _ int) { m.CorrelationId = string(m.Body) }},
		"timestamp":      {amqp.Table{"hash-property": "timestamp"}, func(m *amqp.Publishing, _ *string, n int) { m.Timestamp = time.Unix(int64(n+1), 0) }},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.must(c.declareHash(test.arguments))
			for queue, weight := range map[string]string{"light": "1", "heavy": "3"} {
				c.declare(queue, nil)
				c.must(c.ch.QueueBind(queue, weight, "shards", false, nil))
			}
			spread := func(key string) (light []string) {
				for n, body := range numbers(400) {
					m := amqp.Publishing{Body: []byte(body)}
					test.set(&m, &key, n)
					c.must(c.ch.Publish("shards", key, false, false, m))
				}
				light = c.drain("light")
				equal(t, len(light)+c.ready("heavy"), 400)
				return light
			}
			light := spread("one key")
			if len(light) < 70 || len(light) > 130 {
				t.Errorf("the queue with a quarter of the weight got %d of 400", len(light))
			}
			c.crash()
			equal(t, spread("another key"), light)
		})
	}
}

func TestHashRefusesBadArgumentsAndWeights(t *testing.T) {
	c := start(t)
	c.refused(c.declareHash(amqp.Table{"hash-header": "a", "hash-property": "timestamp"}), "mutually exclusive")
	c.refused(c.declareHash(amqp.Table{"hash-property": "type"}), "Unsupported property")
	c.must(c.declareHash(nil))
	c.declare("q", nil)
	c.refused(c.ch.QueueBind("q", "heavy", "shards", false, nil), "must be an integer")
	c.refused(c.ch.QueueBind("q", "0", "shards", false, nil), "greater than 0")
}
