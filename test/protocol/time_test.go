package protocol

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

const toDead = `x-dead-letter-exchange:"",x-dead-letter-routing-key:"dead"`

const clockRounding = 2 * time.Millisecond

func notBefore(t *testing.T, since time.Time, wait time.Duration) {
	t.Helper()
	if took := time.Since(since); took < wait-clockRounding {
		t.Errorf("it happened after %v, want at least %v", took, wait)
	}
}

// untilOnTime repeats an attempt that a stall of the machine has made too late to prove anything.
func untilOnTime(t *testing.T, attempt func() (onTime bool)) {
	t.Helper()
	eventually(t, "an attempt was on time", attempt)
}

func TestMessagesExpireByTheShorterTimeToLive(t *testing.T) {
	for name, test := range map[string]struct{ queue, message string }{
		"queue":   {"x-message-ttl:200", "expiration=3600000"},
		"message": {"x-message-ttl:3600000", "expiration=200"},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, start(t))
			c.call("queue.declare queue=dead", "basic.consume", "queue.declare queue=q arguments={"+toDead+","+test.queue+"}")
			sent := time.Now()
			c.send("basic.publish routing_key=q " + test.message)
			if m := c.expect("basic.deliver"); !strings.Contains(m.String(), `reason:"expired"`) {
				t.Errorf("got %v", m)
			}
			notBefore(t, sent, 200*time.Millisecond)
		})
	}
}

func TestMessageExpiresBehindOneThatDoesNot(t *testing.T) {
	c := dial(t, start(t))
	c.call("queue.declare queue=dead", "basic.consume", "queue.declare queue=q arguments={"+toDead+"}")
	c.send("basic.publish routing_key=q body=stays", "basic.publish routing_key=q expiration=50 body=goes")
	if got := string(c.expect("basic.deliver").Body); got != "goes" {
		t.Errorf("%q expired", got)
	}
}

func TestExpiryTimesSurviveARestart(t *testing.T) {
	b := start(t)
	c := dial(t, b)
	c.call("queue.declare queue=dead durable", "queue.declare queue=q durable arguments={x-message-ttl:1000,"+toDead+"}",
		"queue.declare queue=r durable arguments={"+toDead+"}", "tx.select")
	c.send("basic.publish routing_key=q delivery_mode=2", "basic.publish routing_key=r delivery_mode=2 expiration=1000",
		"basic.publish routing_key=r delivery_mode=2 expiration=3600000")
	c.call("tx.commit")
	b.Kill()
	time.Sleep(time.Second) // they fall due while the broker is down
	b.Restart()
	c = dial(t, b)
	if q, r := c.status("q").MessageCount, c.status("r").MessageCount; q != 0 || r != 1 {
		t.Errorf("q has %d messages and r has %d, want 0 and 1", q, r)
	}
	eventually(t, "both were dead-lettered", func() bool { return c.status("dead").MessageCount == 2 })
}

func TestQueueExpiresOnceItIsUnused(t *testing.T) {
	const expires = 1500 * time.Millisecond
	const declare = "queue.declare queue=q arguments={x-expires:1500}"
	for name, use := range map[string][]string{
		"redeclare": {declare},
		"get":       {"basic.get queue=q"},
		"consumer":  {"basic.consume queue=q no_wait consumer_tag=c", "basic.cancel consumer_tag=c"},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			var c *client
			var used time.Time
			untilOnTime(t, func() bool {
				c = dial(t, b)
				declared := time.Now()
				c.call(declare)
				time.Sleep(expires / 10) // enough to tell a renewal from none
				used = time.Now()
				c.send(use...)
				c.next()
				return time.Since(declared) < expires-clockRounding
			})
			c.call("confirm.select")
			eventually(t, "the queue went", func() bool {
				c.send("basic.publish routing_key=q mandatory") // which is not a use
				return c.next().Method.ID() == proto.IDBasicReturn
			})
			notBefore(t, used, expires)
		})
	}
}

func TestUnacknowledgedDeliveryTimesOut(t *testing.T) {
	c := dial(t, start(t))
	c.call("queue.declare queue=q arguments={x-consumer-timeout:1200}", "basic.consume")
	sent := time.Now()
	c.send("basic.publish routing_key=q")
	c.expect("basic.deliver")
	c.expect(`channel.close reply_code=406 reply_text="PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: 1200 ms.`)
	notBefore(t, sent, 1200*time.Millisecond)
	c.send("channel.close_ok")
	c.call("channel.open")
	c.send("basic.get queue=q")
	c.expect("basic.get_ok delivery_tag=1 redelivered")
}

func TestHeartbeatsKeepAConnectionAndSilenceEndsIt(t *testing.T) {
	const timeout, pastTheTimeout = 2 * time.Second, 6
	b := start(t)
	untilOnTime(t, func() bool {
		answered := time.Now()
		conn, err := wire.Login{URL: b.URL, Heartbeat: 1}.Dial()
		must(t, err)
		defer conn.Close()
		for range pastTheTimeout {
			beat := make([]byte, proto.FrameOverhead)
			_, readErr := io.ReadFull(conn, beat)
			previous := answered
			answered = time.Now()
			_, writeErr := conn.Write(beat)
			if time.Since(previous) >= timeout-clockRounding && readErr == nil {
				return false
			}
			if err := errors.Join(readErr, writeErr); err != nil || proto.FrameType(beat[0]) != proto.FrameHeartbeat {
				t.Fatalf("got %v and %v, want a heartbeat", beat, err)
			}
		}
		(&client{conn, t}).expectHangUp()
		notBefore(t, answered, timeout)
		return true
	})
}
