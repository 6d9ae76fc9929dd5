package proto

import "testing"

type operation struct {
	name string
	run  func() bool // reports success
}

// messagePath returns what a broker does for every message, with a 16-byte persistent one.
func messagePath() []operation {
	var (
		key        = []byte("orders")
		body       = make([]byte, 16)
		persistent = []byte("\x10\x00\x02")
		full       = everyProperty.Append(nil)
		publish    = BasicPublish{RoutingKey: key}
		deliver    = BasicDeliver{ConsumerTag: []byte("ctag-1"), DeliveryTag: 1, RoutingKey: key}
		ack        = BasicAck{DeliveryTag: 1}
		properties Properties
		out        = make([]byte, 0, MinFrameBytes)
	)
	arguments := func(m Method) []byte {
		wire := m.Append(nil, 1)
		return wire[frameStartBytes+4 : len(wire)-1]
	}
	publishArgs, deliverArgs, ackArgs := arguments(&publish), arguments(&deliver), arguments(&ack)
	frame := publish.Append(nil, 1)
	return []operation{
		{"ParseFrame", func() bool { _, size, _ := ParseFrame(frame, MinFrameBytes); return size > 0 }},
		{"ParsePublish", func() bool { return publish.Parse(publishArgs) == nil }},
		{"ParseDeliver", func() bool { return deliver.Parse(deliverArgs) == nil }},
		{"ParseAck", func() bool { return ack.Parse(ackArgs) == nil }},
		{"ParseDeliveryModeOnly", func() bool { return properties.Parse(persistent) == nil }},
		{"ParseEveryProperty", func() bool { return properties.Parse(full) == nil }},
		{"GetHeader", func() bool { _, ok := everyProperty.Headers.Get("trace"); return ok }},
		{"AppendDeliver", func() bool { return len(deliver.Append(out, 1)) > 0 }},
		{"AppendAck", func() bool { return len(ack.Append(out, 1)) > 0 }},
		{"AppendContent", func() bool { return len(AppendContent(out, 1, persistent, body, MinFrameBytes)) > 0 }},
	}
}

func TestMessagePathAllocatesNothing(t *testing.T) {
	for _, op := range messagePath() {
		t.Run(op.name, func(t *testing.T) {
			equal(t, op.run(), true)
			equal(t, testing.AllocsPerRun(100, func() { op.run() }), 0)
		})
	}
}

func BenchmarkMessagePath(b *testing.B) {
	for _, op := range messagePath() {
		b.Run(op.name, func(b *testing.B) {
			for b.Loop() {
				op.run()
			}
		})
	}
}
