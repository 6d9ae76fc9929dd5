package bench

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/leveretmq/leveret/proto"
)

// messagePath returns a function that encodes, parses, checks and acks one message, without a socket.
func messagePath(tb testing.TB, bodyBytes int) func() {
	w := &Workload{Publishers: 1, Queues: 1, BodyBytes: bodyBytes}
	r := &round{workload: w, bodies: newBodies(bodyBytes), latencies: newLatencies()}
	c := &client{connection: &connection{socket: &socket{}, frameBytes: maxFrameBytes}, round: r, consumer: &consumer{
		expects: proto.FrameMethod, ackEvery: 1,
		subscriptions: []subscription{{arrived: make([]ledger, 1), next: make([]uint64, 1)}},
	}}
	// Turn the route's publish into the delivery that a broker would make of it.
	rt := r.newRoute(destination{key: "queue"}, 0, maxFrameBytes)
	_, publishBytes, _ := proto.ParseFrame(rt.head, maxFrameBytes)
	deliver := (&proto.BasicDeliver{ConsumerTag: []byte("0"), DeliveryTag: 1, RoutingKey: []byte("queue")}).Append(nil, channel)
	rt.head, rt.stampAt = bytes.Join([][]byte{deliver, rt.head[publishBytes:]}, nil), rt.stampAt+len(deliver)-publishBytes
	return func() {
		c.in, c.parsed, c.out = rt.append(c.in[:0], r.bodies, stamp{sequence: uint64(r.published)}, maxFrameBytes), 0, c.out[:0]
		r.published++
		if err := c.parse(); err != nil || r.delivered != r.published {
			tb.Fatalf("%d of %d delivered: %v", r.delivered, r.published, err)
		}
	}
}

var pathSizes = []int{0, 16, 256, 256 << 10}

func TestMessageAllocatesNothing(t *testing.T) {
	for _, size := range pathSizes {
		if n := testing.AllocsPerRun(200, messagePath(t, size)); n > 0 {
			t.Errorf("a message of %d bytes allocates %v times", size, n)
		}
	}
}

func BenchmarkMessage(b *testing.B) {
	for _, size := range pathSizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for path := messagePath(b, size); b.Loop(); {
				path()
			}
		})
	}
}
