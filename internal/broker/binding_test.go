package broker

import (
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/store"
)

func TestFanoutReachesAQueueOnceWhileAnyOfItsBindingsIsLeft(t *testing.T) {
	f := openFixture(t, disktest.New(1), store.Options{SegmentBytes: 256 << 10})
	f.declare("q", nil)
	for i, step := range []struct {
		change  func(BindingSpec) error
		key     string
		reached int
	}{
		{f.client.Bind, "a", 1}, {f.client.Bind, "b", 1}, {f.client.Unbind, "a", 1}, {f.client.Bind, "a", 1},
		{f.client.Unbind, "b", 1}, {f.client.Unbind, "a", 0}, {f.client.Bind, "b", 1},
	} {
		f.must(step.change(BindingSpec{Source: "amq.fanout", Destination: "q", RoutingKey: step.key}))
		r := routing{keys: [][]byte{nil}}
		if got := len(r.route(f.client.vhost.Exchange("amq.fanout"))); got != step.reached {
			t.Errorf("after step %d it is reached %d times, want %d", i, got, step.reached)
		}
	}
}
