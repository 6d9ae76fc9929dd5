package stomp_test

import (
	"net"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/stomp"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
	"github.com/leveretmq/leveret/test/brokertest"
)

func connect(t *testing.T, d *disktest.Disk) *brokertest.STOMP {
	b := fronttest.OpenBroker(t, d, store.Options{SegmentBytes: 1 << 20, MaxEntries: 1 << 10, Manual: true})
	t.Cleanup(func() { brokertest.Must(t, b.Close()) })
	options := &stomp.Options{Options: fronttest.Options(b)}

	loops, err := netpoll.NewServer(netpoll.Options{Loops: 1, Logger: options.Logger})
	brokertest.Must(t, err)
	t.Cleanup(func() { brokertest.Must(t, loops.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	brokertest.Must(t, err)
	go loops.Serve(listener, func(c *netpoll.Conn) netpoll.Handler { return stomp.New(c, options) }) //nolint:errcheck // it ends with the loops
	c := brokertest.DialSTOMP(t, listener.Addr().String())
	c.Connect()
	return c
}

func TestReceiptsWaitForTheirSync(t *testing.T) {
	const send = "SEND\ndestination:/queue/q\npersistent:true\n"
	for name, frames := range map[string]string{
		"a persistent message":           send + "receipt:r",
		"a frame behind one":             send + "\n\x00BEGIN\ntransaction:t\nreceipt:r",
		"a message that makes its queue": "SEND\ndestination:/queue/new\nreceipt:r",
		"a commit":                       "BEGIN\ntransaction:t\n\n\x00" + send + "transaction:t\n\n\x00COMMIT\ntransaction:t\nreceipt:r",
		"a durable subscription":         "SUBSCRIBE\nid:1\ndestination:/topic/t\ndurable:true\nauto-delete:false\nreceipt:r",
	} {
		t.Run(name, func(t *testing.T) {
			d := disktest.New(1)
			c := connect(t, d)
			c.Do("SEND", "destination:/queue/q")
			reached, release := d.HoldSyncs()
			defer release()
			c.Raw(frames + "\n\n\x00")
			select {
			case <-reached:
			case <-time.After(brokertest.Patience):
				t.Fatal("nothing was synced")
			}
			for range 2 { // this is answered at once, so a receipt that did not wait would come first
				c.Send("UNKNOWN")
				c.Expect("ERROR", "Bad command")
			}
			release()
			c.Expect("RECEIPT", "")
		})
	}
}
