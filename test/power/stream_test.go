//go:build root

package power

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func readStream(t *testing.T, b *brokertest.Broker, offset string) (*amqp.Channel, <-chan amqp.Delivery) {
	ch := b.Channel()
	_, err := ch.QueueDeclare("s", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	must(t, err, ch.Qos(100, 0, false))
	deliveries, err := ch.Consume("s", "", false, false, false, false, amqp.Table{"x-stream-offset": offset})
	must(t, err)
	return ch, deliveries
}

// Nobody asks for a confirm, so only the reader makes these messages matter.
func TestStreamOffsetThatWasReadIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	const read = 5
	image := MakeImage(t, "ext4", smallDiskMiB)
	v := Mount(t, image)
	b := brokertest.StartIn(t, v.Path("data"))
	ch, deliveries := readStream(t, b, "first")
	for range read {
		must(t, ch.Publish("", "s", false, false, amqp.Publishing{}))
	}
	for range read {
		brokertest.Receive(t, deliveries)
	}
	b.Pause()
	v.CutPower(image + "+")
	b.Kill()

	ch, deliveries = readStream(t, brokertest.StartIn(t, Mount(t, image+"+").Path("data")), "next")
	must(t, ch.Publish("", "s", false, false, amqp.Publishing{}))
	if offset := brokertest.Receive(t, deliveries).Headers["x-stream-offset"]; offset != int64(read) {
		t.Errorf("after %d were read and the power was cut, the next got offset %v", read, offset)
	}
}
