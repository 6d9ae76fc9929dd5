package features

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func expiring(body string, millis int) amqp.Publishing {
	m := message(body, nil)
	m.Expiration = fmt.Sprint(millis)
	return m
}

func TestMessageExpiresBehindOthers(t *testing.T) {
	byArgumentAndPolicy(t, func(c *client, declare declarer) {
		declare("q", c.withDeadLetters(amqp.Table{}))
		dead, sent := c.consume("dead", nil), time.Now()
		c.publish("", "q", message("no ttl", nil), expiring("short", 100), expiring("long", never))
		d := c.next(dead)
		c.notBefore(sent, 99) // the broker's clock counts whole milliseconds
		equal(c.t, []string{string(d.Body), deathReason(d)}, []string{"short", "expired"})
		equal(c.t, c.drain("q"), []string{"no ttl", "long"})
	})
}

func TestExpiryBehindOthersSurvivesAKill(t *testing.T) {
	c := start(t)
	c.declare("q", c.withDeadLetters(amqp.Table{}))
	c.publish("", "q", message("no ttl", nil), expiring("a", 600), expiring("b", 600), expiring("long", never))
	c.crash()
	c.expect(c.consume("dead", nil), "a", "b")
	equal(t, c.drain("q"), []string{"no ttl", "long"})
}

func TestExpiredMessagesKeepTheirOrder(t *testing.T) {
	c := start(t)
	c.declare("q", c.withDeadLetters(amqp.Table{"x-message-ttl": 1}))
	bodies := numbers(10_000)
	c.publish("", "q", plain(bodies...)...)
	c.expect(c.consume("dead", nil), bodies...)
}
