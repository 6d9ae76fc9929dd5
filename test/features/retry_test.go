package features

import (
	"maps"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// failUntilDead requeues a message once for each wait, and once more to take it past its limit.
func (c *client) failUntilDead(declare declarer, settings amqp.Table, waits ...int) {
	settings["x-delivery-limit"] = len(waits)
	declare("q", c.withDeadLetters(settings))
	c.publish("", "q", plain("job")...)
	deliveries := c.consume("q", nil)
	d := c.next(deliveries)
	for i, wait := range waits {
		failed := time.Now()
		c.must(d.Nack(false, true))
		d = c.next(deliveries)
		c.notBefore(failed, wait)
		equal(c.t, []any{d.Redelivered, d.Headers["x-delivery-count"]}, []any{true, int64(i + 1)})
	}
	c.must(d.Nack(false, true))
	equal(c.t, deathReason(c.next(c.consume("dead", nil))), "delivery_limit")
}

func TestBackoff(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings amqp.Table
		waits    []int
	}{
		"linear":      {amqp.Table{"x-delayed-retry-min": 40}, []int{40, 80, 120}},
		"exponential": {amqp.Table{"x-delayed-retry-min": 20, "x-delayed-retry-multiplier": 3.5, "x-queue-type": "quorum"}, []int{20, 70, 245}},
		"capped":      {amqp.Table{"x-delayed-retry-min": 20, "x-delayed-retry-multiplier": never, "x-delayed-retry-max": 60}, []int{20, 60, 60}},
		"limit alone": {amqp.Table{}, []int{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			byArgumentAndPolicy(t, func(c *client, declare declarer) { c.failUntilDead(declare, maps.Clone(test.settings), test.waits...) })
		})
	}
}

func TestRetryTypeChoosesWhatWaitsWhileOthersFlow(t *testing.T) {
	byArgumentAndPolicy(t, func(c *client, declare declarer) {
		for kind, atOnce := range map[string][]string{
			"all": {"other"}, "failed": {"nacked", "other"}, "returned": {"rejected", "other"}, "disabled": {"nacked", "rejected", "other"},
		} {
			declare(kind, amqp.Table{"x-delayed-retry-min": never, "x-delayed-retry-type": kind})
			c.publish("", kind, plain("nacked", "rejected", "other")...)
			nacked, rejected := c.get(kind), c.get(kind)
			c.must(nacked.Nack(false, true))
			c.must(rejected.Reject(true))
			equal(c.t, c.drain(kind), atOnce)
		}
	})
}

func TestBackoffAndCountSurviveAKill(t *testing.T) {
	c := start(t)
	c.declare("q", c.withDeadLetters(amqp.Table{"x-delayed-retry-min": 800, "x-delivery-limit": 1}))
	c.publish("", "q", plain("job")...)
	failed := time.Now()
	c.must(c.get("q").Nack(false, true))
	c.publish("", "nowhere", plain("a confirm shows that the nack was handled")...)
	c.crash()
	d := c.next(c.consume("q", nil))
	c.notBefore(failed, 800)
	c.must(d.Nack(false, true))
	c.expect(c.consume("dead", nil), "job")
}

func TestWaitingMessageExpiresOnTime(t *testing.T) {
	c := start(t)
	c.declare("q", c.withDeadLetters(amqp.Table{"x-delayed-retry-min": never}))
	deliveries := c.consume("q", nil)
	c.publish("", "q", expiring("job", 300))
	c.must(c.next(deliveries).Nack(false, true))
	equal(t, deathReason(c.next(c.consume("dead", nil))), "expired")
}

func TestPurgeRemovesWaitingMessages(t *testing.T) {
	c := start(t)
	c.declare("q", amqp.Table{"x-delayed-retry-min": never})
	c.publish("", "q", plain("waiting", "ready")...)
	c.must(c.get("q").Nack(false, true))
	purged, err := c.ch.QueuePurge("q", false)
	c.must(err)
	equal(t, purged, 2)
	c.crash()
	equal(t, c.browse("q", "").Items, nil)
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	c := start(t)
	for name, value := range map[string]any{
		"x-delayed-retry-min": 0, "x-delayed-retry-max": "1s", "x-delayed-retry-multiplier": 0.5, "x-delayed-retry-type": "some",
		"x-message-deduplication": "yes", "x-cache-size": 10_000_001, "x-cache-ttl": -1,
	} {
		c.refused(c.tryDeclare("q", amqp.Table{name: value}), name)
	}
}

func TestTimeToLiveThatComesDuringABackoffEndsIt(t *testing.T) {
	for name, crashes := range map[string]bool{"running": false, "after a kill": true} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.declare("q", c.withDeadLetters(amqp.Table{"x-delayed-retry-min": never}))
			published := time.Now()
			c.publish("", "q", plain("first", "unacked", "second")...)
			first, _, second := c.get("q"), c.get("q"), c.get("q")
			c.must(second.Nack(false, true))
			c.must(first.Nack(false, true))
			c.publish("", "nowhere", plain("a confirm shows that the nacks were handled")...)
			c.api("PUT", "policies/%2F/ttl", `{"pattern":"^q$","definition":{"message-ttl":700}}`, nil)
			want := []string{"first", "second"}
			if crashes {
				c.crash()
				want = append(want, "unacked")
			}
			c.awaitReady("dead", len(want))
			c.notBefore(published, 700)
			equal(t, slices.Sorted(slices.Values(c.drain("dead"))), want)
		})
	}
}
