package amqp091_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

func onRealFiles(t *testing.T) (*conn, *broker.Broker) {
	b := startBroker(t, disk.OS(t.TempDir()), store.Options{})
	c := connect(t, b, 0)
	return c, b
}

func TestPublishesThatAnAckOvertookSurviveALostSocket(t *testing.T) {
	c, b, _ := blockedPublisher(t, 0)
	c.send(1, "basic.ack delivery_tag=1")
	c.disconnect()
	other := connect(t, b, 0)
	other.send(1, "queue.declare passive queue=jobs")
	other.expect("queue.declare_ok queue=jobs message_count=2")
}

func TestGetFindsTheMessageBehindAnExpiredBacklog(t *testing.T) {
	c, _ := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs")
	c.call(2, "basic.consume queue=jobs")
	const backlog = 4000 // more than a turn may drop, and all held by the consumer while they expire
	c.write(bytes.Repeat(wire.Frames(1, "basic.publish routing_key=jobs expiration=1 body=old"), backlog))
	for range backlog {
		c.expect("basic.deliver")
	}
	time.Sleep(2 * time.Millisecond)
	c.write(bytes.Join([][]byte{
		wire.Frames(2, "channel.close reply_code=200"),
		wire.Frames(1, "basic.publish routing_key=jobs body=new", "basic.get queue=jobs", "basic.get queue=jobs"),
	}, nil))
	c.expect("channel.close_ok", "basic.get_ok delivery_tag=1 routing_key=jobs body=new", "basic.get_empty")
}

func TestDeleteIfEmptyCountsMessagesInBackoff(t *testing.T) {
	c, _ := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs arguments={x-delayed-retry-min:60000}")
	c.send(1, "basic.publish routing_key=jobs", "basic.get queue=jobs", "basic.nack delivery_tag=1 requeue", "queue.delete queue=jobs if_empty")
	c.expect("basic.get_ok", "channel.close reply_code=406")
}

func TestDeadLetterPassesADelayedExchangeNamedAsItsQueue(t *testing.T) {
	c, _ := onRealFiles(t)
	c.call(1, `exchange.declare exchange=orders type=x-delayed-message arguments={x-delayed-type:"fanout"}`)
	c.call(1, `queue.declare queue=orders arguments={x-message-ttl:0,x-dead-letter-exchange:"orders"}`)
	c.call(1, "queue.declare queue=late")
	c.call(1, "queue.bind queue=late exchange=orders")
	c.call(1, "basic.consume queue=late")
	c.send(1, "basic.publish routing_key=orders headers={x-delay:1}")
	c.expect("basic.deliver")
}

func TestNothingIsDeliveredAfterTheClientAsksToClose(t *testing.T) {
	c, b := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs durable")
	c.call(1, "basic.consume queue=jobs no_ack")
	c.call(1, "confirm.select")
	c.send(1, "basic.publish routing_key=jobs delivery_mode=2", "channel.close reply_code=200")
	c.expect("basic.ack", "channel.close_ok")
	if ready := b.VHost("/").Queue("jobs").Info().Ready; ready != 1 {
		t.Errorf("%d messages are left, want 1", ready)
	}
}

func TestRepeatedCCKeysRouteOnce(t *testing.T) {
	c, b := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs")
	for _, exchange := range []string{"amq.topic", "amq.fanout"} {
		c.call(1, "queue.bind queue=jobs routing_key=# exchange="+exchange)
		c.send(1, "basic.publish exchange="+exchange+` headers={CC:[`+strings.Repeat(`"a",`, 99)+`"b"]}`)
		if copies := b.VHost("/").Exchange(exchange).Info().PublishedOut; copies != 1 {
			t.Errorf("%s routed %d copies, want 1", exchange, copies)
		}
	}
}

func TestSocketIsLeftForTheClientToClose(t *testing.T) {
	c, b := onRealFiles(t)
	c.call(0, "connection.close reply_code=200")
	if c.Closed || len(b.Clients()) != 0 {
		t.Errorf("the socket is closed: %v; the broker has %d clients", c.Closed, len(b.Clients()))
	}
}

func TestAckIsLoggedInTheNextTurnOrBeforeAnAnswer(t *testing.T) {
	c, b := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs durable")
	for _, next := range []func(){c.awaitWake, func() { c.call(2, "basic.qos prefetch_count=1") }} {
		c.send(1, "basic.publish routing_key=jobs delivery_mode=2", "basic.get queue=jobs")
		c.expect("basic.get_ok")
		c.send(1, "basic.ack multiple")
		if !b.Store().NewWriter().Pending() {
			t.Fatal("the ack was not postponed")
		}
		if next(); b.Store().NewWriter().Pending() {
			t.Fatal("the ack is still not logged")
		}
	}
}

func TestKickedClientLeavesNoAckUnlogged(t *testing.T) {
	c, b := onRealFiles(t)
	c.call(1, "queue.declare queue=jobs durable")
	c.send(1, "basic.publish routing_key=jobs delivery_mode=2", "basic.get queue=jobs")
	c.expect("basic.get_ok")
	b.Clients()[0].Kick(refusal.New(refusal.Dismissed, "go away"))
	c.send(1, "basic.ack multiple")
	if c.expect("connection.close"); b.Store().NewWriter().Pending() {
		t.Error("the ack is still not logged")
	}
}
