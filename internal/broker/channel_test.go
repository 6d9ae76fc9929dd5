package broker

import (
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

func TestRefusedReplyConsumerLeavesNoQueue(t *testing.T) {
	f := openFixture(t, disktest.New(1), store.Options{SegmentBytes: 256 << 10})
	err := f.try(func() error {
		_, err := f.channel.Consume(ConsumerSpec{Queue: DirectReplyTo, NoAck: true, Arguments: proto.Table{}.Append("x-priority", proto.String("high"))})
		return err
	})
	if left := len(f.client.vhost.replyQueues.draft); err == nil || left > 0 {
		t.Errorf("got error %v and %d reply queues, want a refusal and none", err, left)
	}
}
