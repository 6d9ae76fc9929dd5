package broker

import (
	"errors"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/proto"
)

// publishAndLeave returns how many of count messages a new client gets stored on its way out.
// Each expires before the last, and so takes memory.
func (f *fixture) publishAndLeave(count int) (stored int) {
	visitor := f.another("/")
	defer visitor.leave()
	err := visitor.client.Turn(func() error {
		visitor.client.Leave()
		for ; stored < count; stored++ {
			fields := proto.PropertyFields{Flags: proto.FlagExpiration, Expiration: strconv.AppendInt(nil, int64(3_600_000-stored), 10)}
			if err := visitor.channel.Publish(&Publication{RoutingKey: []byte("q"), Properties: fields.Append(nil)}); err != nil {
				return err
			}
		}
		return nil
	})
	if !errors.Is(err, ErrLater) {
		f.must(err)
	}
	return stored
}

func TestLeavingClientsShareOneAllowanceInAQueueThatIsShortOfMemory(t *testing.T) {
	const each = 1000
	f := &fixture{t: t, memoryLimitBytes: 256 << 10}
	f.open(disktest.New(1), largeIndex)
	t.Cleanup(f.close)
	f.declare("q", nil)
	for range 2 { // the allowance is renewed
		for !f.client.vhost.Queue("q").overBudget() {
			f.publishAndLeave(each)
		}
		total := 0
		for range 2 * maxFarewellEntries / each {
			total += f.publishAndLeave(each)
		}
		if total != maxFarewellEntries {
			t.Fatalf("they added %d messages", total)
		}
		f.do(func() error {
			_, err := f.client.DeleteQueue("q", false, false)
			return err
		})
		f.declare("q", nil)
		f.await("the end of the alarm", func() bool { return f.broker.farewellEntries.Load() == 0 })
	}
}
