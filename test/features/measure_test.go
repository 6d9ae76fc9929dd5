//go:build soak

package features

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/scale/footprint"
)

// fill publishes count persistent messages, and returns when the broker has handled them. It writes
// their frames itself, because the client would make a system call for each.
func (c *client) fill(exchange, key string, count, bodyBytes int, headers func(n int) proto.Table) {
	socket, err := net.Dial("tcp", c.AMQPAddr)
	c.must(err)
	conn, err := amqp.DialConfig(c.URL, amqp.Config{Dial: func(string, string) (net.Conn, error) { return socket, nil }})
	c.must(err)
	_, err = conn.Channel()
	c.must(err)
	const channel, writeBytes = 1, 256 << 10
	method, body := proto.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(key)}, make([]byte, bodyBytes)
	var frames []byte
	for n := range count {
		fields := proto.PropertyFields{Flags: proto.FlagHeaders | proto.FlagDeliveryMode, DeliveryMode: amqp.Persistent, Headers: headers(n)}
		frames = proto.AppendContent(method.Append(frames, channel), channel, fields.Append(nil), body, conn.Config.FrameSize)
		if len(frames) >= writeBytes || n == count-1 {
			_, err = socket.Write(frames)
			c.must(err)
			frames = frames[:0]
		}
	}
	c.must(conn.Close())
}

func summary(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("of %d: least %v, median %v, p99 %v, most %v", len(times), times[0], times[len(times)/2], times[len(times)*99/100], times[len(times)-1])
}

func TestMeasureLateness(t *testing.T) {
	c := connect(t)
	c.delayTo("q", nil)
	const count = 10_000
	deliveries, publisher := c.consume("q", nil), c.Channel()
	go func() {
		for n := range count {
			millis := 1 + rand.IntN(1000)
			due := time.Now().Add(time.Duration(millis) * time.Millisecond)
			if err := publisher.Publish("later", "q", false, false, delayed(fmt.Sprint(due.UnixNano()), millis)); err != nil {
				t.Error(err)
			}
			if n%5 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	late := make([]time.Duration, count)
	for i := range late {
		due, err := strconv.ParseInt(string(c.next(deliveries).Body), 10, 64)
		c.must(err)
		late[i] = time.Since(time.Unix(0, due))
	}
	t.Log("from due to received,", summary(late))
	if late[0] < 0 || late[count*99/100] > 20*time.Millisecond {
		t.Error("want none early, and 99% within 20 ms")
	}
}

func TestMeasureTenMillionWaiting(t *testing.T) {
	const count, month = 10_000_000, 30 * 24 * 3_600_000
	for name, delay := range map[string]func(n int) int64{
		"random":  func(int) int64 { return month + rand.Int64N(5*month) },
		"falling": func(n int) int64 { return 6*month - 1000*int64(n) }, // the worst order: each needs a place in the timetable
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			c.delayTo("q", nil)
			check := func(when string) {
				f := footprint.Of(t, c.Broker)
				if t.Logf("%s: %v", when, f); f.AnonBytes > 256*footprint.MiB {
					t.Error("want RssAnon under 256 MiB")
				}
			}
			c.fill("later", "q", count, 32, func(n int) proto.Table { return proto.Table{}.Append("x-delay", proto.Int64(delay(n))) })
			equal(t, c.delayedCount(), count)
			check("filled")

			c.Kill()
			killed := time.Now()
			c.Restart()
			t.Logf("ready %v after the kill", time.Since(killed))
			c.reopen()
			c.publish("later", "q", delayed("probe", 1))
			c.expect(c.consume("q", nil), "probe")
			t.Logf("releasing again %v after the kill", time.Since(killed))
			equal(t, c.delayedCount(), count)
			check("restarted")
		})
	}
}

func TestMeasureReplayOfAMillion(t *testing.T) {
	const count = 1_000_000
	c := connect(t)
	c.declare("q", c.withDeadLetters(amqp.Table{"x-message-ttl": 0}))
	body := message(string(make([]byte, 256)), nil)
	c.fill("", "q", count, len(body.Body), func(int) proto.Table { return nil })
	c.awaitReady("dead", count)
	c.patch(`{"x-message-ttl":null}`)

	c.declare("other", nil)
	deliveries, done, trips := c.consume("other", nil), make(chan struct{}), make(chan []time.Duration, 1)
	go func() {
		var times []time.Duration
		for {
			sent := time.Now()
			if confirm, err := c.ch.PublishWithDeferredConfirm("", "other", false, false, body); err != nil || !confirm.Wait() || (<-deliveries).Ack(false) != nil {
				t.Error("the other queue stopped:", err)
			}
			times = append(times, time.Since(sent))
			select {
			case <-done:
				trips <- times
				return
			default:
			}
		}
	}()
	began := time.Now()
	result := c.replay("{}")
	took := time.Since(began)
	close(done)
	t.Logf("replayed in %v; confirmed round trips on another queue meanwhile, %s", took, summary(<-trips))
	equal(t, result, outcome{Moved: count})
	if took > 10*time.Second {
		t.Error("want under 10 s")
	}
}
