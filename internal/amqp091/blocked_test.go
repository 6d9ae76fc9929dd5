package amqp091_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/store"
)

// blockedPublisher returns a connection whose channel 1 holds the first of two jobs, with a
// prefetch of one, and has published a third that waits for disk space.
func blockedPublisher(t *testing.T, heartbeatSeconds int) (c *conn, b *broker.Broker, makeRoom func()) {
	t.Parallel()
	const reserveBytes = 1 << 30
	d := disktest.New(1)
	b = startBroker(t, d, store.Options{SegmentBytes: smallSegmentBytes, DiskReserveBytes: reserveBytes})
	c = connect(t, b, heartbeatSeconds)
	c.call(1, "queue.declare queue=jobs durable")
	c.call(1, "basic.qos prefetch_count=1")
	c.send(1, persistentPublish, persistentPublish)
	c.call(1, "basic.consume queue=jobs")
	c.expect("basic.deliver")
	c.call(1, "confirm.select")
	for d.SetCapacity(reserveBytes / 2); b.Blocked() == ""; c.awaitWake() {
		c.send(2, "basic.cancel no_wait") // a sign of life
	}
	c.send(1, persistentPublish)
	c.expect(`connection.blocked reason="low on disk"`)
	c.expectNothing()
	return c, b, func() { d.SetCapacity(math.MaxInt64 / 2) }
}

func (c *conn) flood(messages int) {
	for range messages {
		c.send(1, persistentPublish+strings.Repeat("-", 1000))
	}
}

func TestAcksOvertakeBlockedPublishes(t *testing.T) {
	c, _, _ := blockedPublisher(t, 0)
	c.flood(1000)
	c.send(1, "basic.ack delivery_tag=1")
	c.expect("basic.deliver")
	c.call(2, "queue.declare passive queue=jobs")
}

func TestBlockedPublisherIsHeardToClose(t *testing.T) {
	c, b, _ := blockedPublisher(t, 0)
	c.send(0, "connection.close reply_code=200")
	c.expect("basic.ack delivery_tag=1", "connection.close_ok")
	other := connect(t, b, 0)
	other.send(1, "queue.declare passive queue=jobs")
	other.expect("queue.declare_ok queue=jobs message_count=3")
}

func TestBlockedPublisherResumesInOrder(t *testing.T) {
	c, _, makeRoom := blockedPublisher(t, 0)
	c.send(1, "basic.publish routing_key=jobs body=last", "basic.get queue=jobs", "basic.get queue=jobs", "basic.get queue=jobs")
	makeRoom()
	c.expect("connection.unblocked", "basic.get_ok", "basic.get_ok", "basic.get_ok delivery_tag=4 routing_key=jobs body=last", "basic.ack")
}

func TestNoPublishGoesAheadOfTheUnblockedNotice(t *testing.T) {
	c, b, makeRoom := blockedPublisher(t, 0)
	c.call(2, "confirm.select")
	deadline := time.Now().Add(patience)
	for makeRoom(); b.Blocked() != "" && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond) // the session is not run, so it has not heard
	}
	c.send(2, "basic.publish routing_key=nowhere")
	c.expect("connection.unblocked")
}

func TestUnreadPublisherGetsHeartbeatsAndIsNotTimedOut(t *testing.T) {
	c, _, makeRoom := blockedPublisher(t, 1)
	c.send(1, "basic.ack delivery_tag=1")
	c.expect("basic.deliver")
	c.send(1, "basic.ack delivery_tag=2")
	const messages = 1000
	if c.flood(messages); !c.Paused {
		t.Fatal("a blocked publisher that owes no acks is still being read")
	}
	const beyondTheTimeout = 6
	for enough := c.decoder.Heartbeats + beyondTheTimeout; c.decoder.Heartbeats < enough; c.expectNothing() {
		c.awaitWake()
	}
	makeRoom()
	c.expect("connection.unblocked")
	for last := fmt.Sprintf("basic.ack delivery_tag=%d", 1+messages); ; {
		if m := c.poll(); m == nil {
			c.awaitWake()
		} else if strings.HasPrefix(m.String(), last) {
			return
		}
	}
}
