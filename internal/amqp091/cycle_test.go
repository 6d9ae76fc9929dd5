package amqp091_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

const (
	cycleMessages  = 500
	cycleBodyBytes = 256
)

// newCycle returns a function that publishes persistent messages through a topic exchange to real
// files, and has each confirmed, delivered to another connection and acknowledged on its own.
func newCycle(t testing.TB) func() {
	dir, err := disk.Create(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	b := startBroker(t, dir, store.Options{})
	publisher, consumer := connect(t, b, 60), connect(t, b, 60)
	publisher.call(1, "confirm.select")
	consumer.call(1, "queue.declare queue=jobs durable")
	consumer.call(1, "queue.bind queue=jobs exchange=amq.topic routing_key=jobs.*")
	consumer.call(1, "basic.qos prefetch_count=1000")
	consumer.call(1, "basic.consume queue=jobs")
	publishes := bytes.Repeat(wire.Frames(1, `basic.publish exchange=amq.topic routing_key=jobs.new delivery_mode=2 headers={trace:"abc"} body=`+
		strings.Repeat("x", cycleBodyBytes)), cycleMessages)

	var published, confirmed, delivered uint64
	var acks []byte
	read := func(c *conn) {
		for output := c.TakeOutput(); len(output) > 0; {
			f, size, _ := proto.ParseFrame(output, wire.DefaultFrameMax)
			id, args, _ := proto.SplitMethod(f.Payload)
			var ack proto.BasicAck
			switch output = output[size:]; {
			case f.Type != proto.FrameMethod:
			case id == proto.IDBasicDeliver:
				delivered++
				ack.DeliveryTag = delivered
				acks = ack.Append(acks, 1)
			case id == proto.IDBasicAck && ack.Parse(args) == nil:
				confirmed = ack.DeliveryTag
			default:
				t.Fatalf("got %v", id)
			}
		}
	}
	return func() {
		publisher.write(publishes)
		for published += cycleMessages; delivered < published; acks = acks[:0] {
			if read(consumer); len(acks) > 0 {
				consumer.write(acks)
			} else {
				consumer.awaitWake()
			}
		}
		for read(publisher); confirmed < published; read(publisher) {
			publisher.awaitWake()
		}
	}
}

func BenchmarkPublishConfirmDeliverAck(b *testing.B) {
	cycle := newCycle(b)
	b.SetBytes(cycleBodyBytes)
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; done += cycleMessages {
		cycle()
	}
}

func TestMessagesAllocateNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties pools at random")
	}
	cycle := newCycle(t)
	cycle()
	// The average is rounded down, so it leaves out only what happens less than once a cycle, such as a new segment.
	if allocations := testing.AllocsPerRun(200, cycle); allocations != 0 {
		t.Errorf("%d messages cost %v allocations, want none", cycleMessages, allocations)
	}
}
