package amqp10

import (
	"slices"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestClosingDoesNotPassTheDiskAlarm(t *testing.T) {
	const connections, each, bodyBytes, allowedBytes = 100, 2, 100_000, 16 << 20
	for name, settlesNothing := range map[string]bool{"publish and close": false, "with an outcome for no delivery": true} {
		t.Run(name, func(t *testing.T) {
			d := disktest.New(1)
			b := fronttest.OpenBroker(t, d, store.Options{SegmentBytes: 1 << 20, MaxEntries: 1 << 16, DiskReserveBytes: 1 << 30})
			defer b.Close()
			d.SetCapacity(1 << 29)
			brokertest.Eventually(t, "the disk alarm", func() bool { return b.Blocked() != "" })
			for range connections {
				p, client := connect(t, b)
				p.To(0, "q")
				p.Send(0, slices.Repeat([]string{string(make([]byte, bodyBytes))}, each)...)
				if settlesNothing {
					p.Settle(0, 0, wire.OutcomeAccepted)
				}
				p.Write(wire.AppendClose(nil, nil))
				for range each {
					client.Run()
				}
				p.HangUp()
			}
			if stored := b.VHost("/").Queue("q").Backlog().Live * bodyBytes; stored < allowedBytes/2 || stored > allowedBytes+bodyBytes {
				t.Errorf("%d bytes were stored", stored)
			}
		})
	}
}
