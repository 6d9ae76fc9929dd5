package broker

import (
	"log/slog"
	"math"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

// fixture is a broker, and one client whose turn lasts for the whole test. It is that client's Output.
type fixture struct {
	t       *testing.T
	broker  *Broker
	client  *Client
	channel *Channel

	tag  uint64 // of the last delivery
	body string
}

func (f *fixture) Deliver(d *Delivery)    { f.tag, f.body = d.Tag, string(d.Body) }
func (*fixture) Full() bool               { return false }
func (*fixture) Return(*Delivery)         {}
func (*fixture) Confirm(Confirm)          {}
func (*fixture) Cancelled(uint16, string) {}
func (*fixture) Wake()                    {}

func openFixture(t *testing.T, dir disk.Dir, options store.Options) *fixture {
	f := &fixture{t: t}
	options.Logger, options.MaxEntries = slog.New(slog.DiscardHandler), 1<<16
	var err error
	f.broker, err = Open(dir, Options{Store: options, Seed: func(c *Change) error {
		_, err := c.PutVHost("/", func(*VHostMetadata) {})
		return err
	}})
	f.must(err)
	f.client, err = f.broker.Connect(Identity{VHost: "/"}, f, f)
	f.must(err)
	f.client.Begin()
	t.Cleanup(f.close)
	f.channel, err = f.client.OpenChannel(1)
	f.must(err)
	return f
}

func (f *fixture) close() {
	if !f.client.closed {
		f.client.Close()
		f.client.End()
		f.must(f.broker.Close())
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) declare(queue string, arguments proto.Table) {
	_, err := f.client.DeclareQueue(QueueSpec{Name: queue, Durable: true, Arguments: arguments}, false)
	f.must(err)
}

func (f *fixture) publish(queue string, fields proto.PropertyFields, body []byte) {
	_, err := f.channel.Publish(&Publication{RoutingKey: []byte(queue), Properties: fields.Append(nil), Body: body})
	f.must(err)
}

func (f *fixture) browse(queue string) []Browsed {
	items, _, err := f.client.Browse(queue, Filter{}, "", math.MaxInt)
	f.must(err)
	return items
}
