package features

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var streamType = amqp.Table{"x-queue-type": "stream"}

// read consumes the stream "s" with a prefetch that makes it depend on acks.
func (c *client) read(arguments amqp.Table) <-chan amqp.Delivery {
	c.must(c.ch.Qos(2, 0, false))
	return c.consume("s", arguments)
}

func from(offset any) amqp.Table { return amqp.Table{"x-stream-offset": offset} }

func TestStreamOffsets(t *testing.T) {
	c := start(t)
	c.declare("s", streamType)
	c.publish("", "s", plain("0", "1")...)
	second := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(second) + 5*time.Millisecond) // a timestamp counts whole seconds
	c.publish("", "s", plain("2", "3")...)
	c.crash()

	readers := map[<-chan amqp.Delivery]int{c.read(nil): 4}
	for offset, first := range map[any]int{
		"first": 0, "last": 3, "next": 4, 1: 1, int64(3): 3, 4: 4, second: 2, second.Add(-time.Hour): 0, second.Add(time.Hour): 4, "1h": 0,
	} {
		readers[c.read(from(offset))] = first
	}
	c.publish("", "s", plain("4")...)
	for deliveries, first := range readers {
		for offset := first; offset <= 4; offset++ {
			d := c.next(deliveries)
			equal(t, []any{string(d.Body), d.Headers["x-stream-offset"]}, []any{numbers(5)[offset], int64(offset)})
			c.must(d.Ack(false))
		}
	}
	equal(t, c.ready("s"), 5)
}

func TestStreamIntervalSkipsWhatIsOlder(t *testing.T) {
	c := start(t)
	c.declare("s", streamType)
	c.publish("", "s", plain("old")...)
	time.Sleep(time.Second + 5*time.Millisecond) // the shortest interval
	deliveries := c.read(from("1s"))
	c.publish("", "s", plain("new")...)
	c.expect(deliveries, "new")
}

func TestStreamKeepsMaxLengthBytes(t *testing.T) {
	byArgumentAndPolicy(t, func(c *client, declare declarer) {
		declare("s", amqp.Table{"x-queue-type": "stream", "x-max-length-bytes": 3})
		c.publish("", "s", plain(numbers(10)...)...)
		c.crash()
		c.expect(c.read(from("first")), "7", "8", "9")
		c.expect(c.read(from(2)), "7", "8", "9")
	})
}

func TestStreamKeepsMaxAgeAndNeverReusesAnOffset(t *testing.T) {
	byArgumentAndPolicy(t, func(c *client, declare declarer) {
		declare("s", amqp.Table{"x-queue-type": "stream", "x-max-age": "1s"})
		sent := time.Now()
		c.publish("", "s", message("0", nil), expiring("1", 0))
		c.awaitReady("s", 0)
		c.notBefore(sent, 999)
		c.crash()
		deliveries := c.read(from("first"))
		c.publish("", "s", plain("2")...)
		equal[any](c.t, c.next(deliveries).Headers["x-stream-offset"], int64(2))
	})
}

func TestStreamFilters(t *testing.T) {
	c := start(t)
	c.declare("s", streamType)
	tagged := func(value string) amqp.Publishing { return message(value, amqp.Table{"x-stream-filter-value": value}) }
	messages := slices.Repeat([]amqp.Publishing{tagged("skipped")}, 2000)
	c.publish("", "s", append(messages, tagged("red"), message("bare", nil), tagged("blue"), tagged("red"))...)
	filter := func(values any, unfiltered bool) <-chan amqp.Delivery {
		return c.read(amqp.Table{"x-stream-offset": "first", "x-stream-filter": values, "x-stream-match-unfiltered": unfiltered})
	}
	c.expect(filter("red", false), "red", "red")
	c.expect(filter([]any{"red", "blue"}, false), "red", "blue", "red")
	c.expect(filter("blue", true), "bare", "blue")
}

func TestStreamKeepsTransientMessagesAndIgnoresRejects(t *testing.T) {
	c := start(t)
	c.declare("s", streamType)
	c.publish("", "s", amqp.Publishing{Body: []byte("a")}, amqp.Publishing{Body: []byte("b")}, amqp.Publishing{Body: []byte("c")})
	deliveries := c.read(from("first"))
	c.must(c.next(deliveries).Nack(false, true))
	c.must(c.next(deliveries).Reject(false))
	c.expect(deliveries, "c")
	c.crash()
	c.expect(c.read(from("first")), "a", "b", "c")
}

func TestStreamRefusesWhatItCannotDo(t *testing.T) {
	c := start(t)
	c.declare("s", streamType)
	consume := func(prefetch int, autoAck bool, arguments amqp.Table) error {
		c.must(c.ch.Qos(prefetch, 0, false))
		_, err := c.ch.Consume("s", "", autoAck, false, false, false, arguments)
		return err
	}
	c.refused(consume(0, false, nil), "prefetch count is not set")
	c.refused(consume(1, true, nil), "automatic acknowledgement")
	c.refused(consume(1, false, from("yesterday")), "x-stream-offset")
	_, _, err := c.ch.Get("s", false)
	c.refused(err, "basic.get")
	_, err = c.ch.QueuePurge("s", false)
	c.refused(err, "queue.purge")
	c.refused(c.tryDeclare("other", amqp.Table{"x-queue-type": "stream", "x-max-age": "1w"}), "x-max-age")
	c.apiRefuses("guest", "POST", "queues/%2F/s/replay", "{}", "not supported by stream")
}
