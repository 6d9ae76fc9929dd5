package features

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// patch changes the arguments of the queue "q".
func (c *client) patch(arguments string) {
	c.t.Helper()
	c.api("PATCH", "queues/%2F/q", `{"arguments":`+arguments+`}`, nil)
}

func TestChangeKeepsMessagesAndConsumers(t *testing.T) {
	c := start(t)
	c.declare("q", amqp.Table{"x-message-ttl": never})
	c.must(c.ch.Qos(1, 0, false))
	deliveries := c.consume("q", nil)
	c.publish("", "q", plain("held", "dropped", "kept", "left")...)
	c.patch(`{"x-max-length":2,"x-message-ttl":null}`)
	c.expect(deliveries, "held", "kept")
	c.publish("", "nowhere", plain("a confirm shows that the acks were handled")...)

	c.crash()
	c.refused(c.tryDeclare("q", amqp.Table{"x-message-ttl": never}), "inequivalent arg")
	c.declare("q", amqp.Table{"x-max-length": 2})
	equal(t, c.drain("q"), []string{"left"})
}

func TestChangeAppliesToQueuedMessages(t *testing.T) {
	c := start(t)
	c.declare("q", nil)
	c.declare("dead", nil)
	c.publish("", "q", plain("old")...)
	c.patch(`{"x-message-ttl":1,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}`)
	c.expect(c.consume("dead", nil), "old")
}

func TestChangeTurnsDeduplicationOnAndOff(t *testing.T) {
	c := start(t)
	c.declare("q", nil)
	for _, step := range []struct {
		arguments string
		stored    int
	}{
		{`{"x-message-deduplication":true}`, 1}, {`{"x-cache-size":5}`, 0}, {`{"x-message-deduplication":null}`, 2}, {`{"x-message-deduplication":true}`, 1},
	} {
		c.patch(step.arguments)
		c.publish("", "q", keyed("a", "a")...)
		equal(t, len(c.drain("q")), step.stored)
	}
}

func TestImpossibleChangeIsRefusedWhole(t *testing.T) {
	c := start(t)
	c.declare("q", nil)
	for change, reason := range map[string]string{
		`"x-queue-type":"stream"`: "cannot be changed in place", `"x-max-priority":3`: "cannot be changed in place",
		`"x-single-active-consumer":true`: "cannot be changed in place", `"x-message-ttl":-1`: "value_negative", `"x-max-age":"1h"`: "x-max-age",
	} {
		c.apiRefuses("guest", "PATCH", "queues/%2F/q", `{"arguments":{"x-max-length":1,`+change+`}}`, reason)
	}
	c.declare("q", nil)
}
