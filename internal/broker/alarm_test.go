package broker

import (
	"errors"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/proto"
)

// publishAndLeave returns how many of count messages a new client gets stored on its way out.
func (f *fixture) publishAndLeave(count int, p Publication) (stored int) {
	visitor := f.another("/")
	defer visitor.leave()
	err := visitor.client.Turn(func() error {
		visitor.client.Leave()
		for ; stored < count; stored++ {
			if err := visitor.channel.Publish(&p); err != nil {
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
	expiring := Publication{RoutingKey: []byte("q"), Properties: (&proto.PropertyFields{Flags: proto.FlagExpiration, Expiration: []byte("3600000")}).Append(nil)}
	for range 2 { // the allowance is renewed
		for !f.client.vhost.Queue("q").overBudget() {
			f.publishAndLeave(each, expiring)
		}
		total := 0
		for range 2 * maxFarewellEntries / each {
			total += f.publishAndLeave(each, expiring)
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
