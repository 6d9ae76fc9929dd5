package features

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// rejectAtLeastOnce has a message rejected in the queue "q", whose dead letters go to amq.fanout and must not be dropped.
func (c *client) rejectAtLeastOnce(body string) {
	c.declare("q", amqp.Table{
		"x-queue-type": "quorum", "x-overflow": "reject-publish",
		"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once",
	})
	c.publish("", "q", plain(body)...)
	c.must(c.get("q").Reject(false))
	equal(c.t, c.ready("q"), 0)
}

func (c *client) declareInFanout(queue string, arguments amqp.Table) {
	c.declare(queue, arguments)
	c.must(c.ch.QueueBind(queue, "", "amq.fanout", false, nil))
}

func TestAtLeastOnceDeadLetterWaitsForRoomInEveryQueue(t *testing.T) {
	c := start(t)
	c.declareInFanout("roomy", nil)
	c.declareInFanout("full", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	c.publish("", "full", plain("earlier")...)
	c.rejectAtLeastOnce("m")
	c.expect(c.consume("full", nil), "earlier", "m")
	equal(t, c.drain("roomy"), []string{"m"})
}

func TestRejectedMessageThatCannotMoveStaysRejectedAfterAKill(t *testing.T) {
	c := start(t)
	c.rejectAtLeastOnce("m")
	c.crash()
	equal(t, c.ready("q"), 0)
	c.declareInFanout("dead", nil)
	equal(t, deathReason(c.next(c.consume("dead", nil))), "rejected")
}

// stick has messages rejected in the queue "q" with nowhere to go, and returns their ids once all are stuck.
func (c *client) stick(bodies ...string) (ids []string) {
	for _, body := range bodies {
		c.rejectAtLeastOnce(body)
	}
	c.awaitWaiting(len(bodies))
	for _, item := range c.browse("q", "").Items {
		ids = append(ids, item.ID)
	}
	return ids
}

func (c *client) awaitWaiting(want int) {
	c.await(fmt.Sprint(want, " messages are waiting"), func() bool {
		var queue struct {
			Waiting int `json:"messages_waiting"`
		}
		c.api("GET", "queues/%2F/q", "", &queue)
		return queue.Waiting == want
	})
}

func TestStuckDeadLetterCanBeDeleted(t *testing.T) {
	c := start(t)
	ids := c.stick("1", "2", "3")
	for _, want := range []int{1, 0} {
		var answer struct{ Deleted int }
		c.api("DELETE", "queues/%2F/q/messages", fmt.Sprintf(`{"ids":[%q]}`, ids[1]), &answer)
		equal(t, answer.Deleted, want)
	}
	c.awaitWaiting(2)
	c.declareInFanout("dead", nil)
	c.awaitWaiting(0)
	c.crash()
	equal(t, c.drain("dead"), []string{"1", "3"})
	equal(t, c.browse("q", "").Items, nil)
}

func TestStuckDeadLetterCanBeReplayed(t *testing.T) {
	c := start(t)
	ids := c.stick("back", "aside", "stays")
	c.declare("aside", nil)
	c.declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	replay := func(id, destination string) (o outcome) {
		c.api("POST", "queues/%2F/q/replay", fmt.Sprintf(`{"ids":[%q],"destination":%q}`, id, destination), &o)
		return o
	}
	equal(t, replay(ids[0], ""), outcome{Moved: 1})
	equal(t, replay(ids[1], "aside"), outcome{Moved: 1})
	equal(t, replay(ids[2], "full"), outcome{Stayed: 1})
	c.awaitWaiting(1)
	c.crash()
	equal(t, c.drain("q"), []string{"back"})
	equal(t, deathReason(c.get("aside")), "rejected")
	c.declareInFanout("dead", nil)
	c.awaitWaiting(0)
	c.awaitReady("dead", 1)
	equal(t, c.drain("dead"), []string{"stays"})
}
