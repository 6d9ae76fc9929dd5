package protocol

import (
	"fmt"
	"slices"
	"testing"
)

func TestConsistentHashFollowsWeightsAndSurvivesARestart(t *testing.T) {
	const keys = 2000
	b := start(t)
	c := dial(t, b)
	c.call("exchange.declare exchange=x type=x-consistent-hash durable",
		"queue.declare queue=light durable", "queue.bind exchange=x routing_key=1", "queue.declare queue=heavy durable", "queue.bind exchange=x routing_key=3")
	lightKeys := func() (found []string) {
		for key := range keys {
			c.send(fmt.Sprintf("basic.publish exchange=x routing_key=%d body=%[1]d", key))
		}
		light := c.status("light").MessageCount
		if heavy := c.status("heavy").MessageCount; light+heavy != keys || light < keys/5 || light > keys/3 {
			t.Fatalf("weights of 1 and 3 got %d and %d messages", light, heavy)
		}
		c.call("basic.consume queue=light no_ack")
		for range light {
			found = append(found, string(c.next().Body))
		}
		return found
	}
	before := lightKeys()
	b.Restart()
	c = dial(t, b)
	if !slices.Equal(lightKeys(), before) {
		t.Error("the keys go to other queues after a restart")
	}
}
