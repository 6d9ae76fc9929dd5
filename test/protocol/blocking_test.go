package protocol

import (
	"testing"
)

// A single-threaded worker writes its reply before it reads the next delivery.
func TestLargePublishIsReadWhileALargeDeliveryWaits(t *testing.T) {
	c := dial(t, start(t))
	body := make([]byte, 15<<20)
	c.call("queue.declare queue=in", "queue.declare queue=out")
	c.publish("in", body, 2)
	c.call("basic.consume queue=in")
	c.publish("out", body, 2)
	c.expect("basic.deliver")
	c.expect("basic.deliver")
	if ready := c.status("out").MessageCount; ready != 2 {
		t.Errorf("%d replies arrived, want 2", ready)
	}
}
