package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
)

const patience = time.Minute

// fixture is a broker and one of its clients. It is that client's Output.
type fixture struct {
	t         testing.TB
	broker    *Broker
	client    *Client
	channel   *Channel
	inspector *Inspector

	memoryLimitBytes int64 // for open

	tag       uint64 // of the last delivery
	body      string
	delivered int
	returned  int
	confirms  []Confirm
	onDeliver func(*Delivery)
}

func (f *fixture) Deliver(d *Delivery) {
	if f.onDeliver != nil {
		f.onDeliver(d)
	}
	f.tag, f.body, f.delivered = d.Tag, string(d.Body), f.delivered+1
}

func (f *fixture) Return(*Delivery)       { f.returned++ }
func (f *fixture) Confirm(c Confirm)      { f.confirms = append(f.confirms, c) }
func (*fixture) Full() bool               { return false }
func (*fixture) Cancelled(uint16, string) {}
func (*fixture) Wake()                    {}

var (
	smallSegments = store.Options{SegmentBytes: 256 << 10}
	largeIndex    = store.Options{SegmentBytes: 256 << 10, MaxEntries: 1 << 19}
)

func newFixture(t testing.TB) *fixture { return openFixture(t, disktest.New(1), smallSegments) }

func openFixture(t testing.TB, dir disk.Dir, options store.Options) *fixture {
	f := &fixture{t: t}
	f.open(dir, options)
	t.Cleanup(f.close)
	return f
}

func (f *fixture) open(dir disk.Dir, options store.Options) {
	options.Logger, options.MaxEntries = slog.New(slog.DiscardHandler), cmp.Or(options.MaxEntries, 1<<16)
	b, err := Open(dir, Options{Store: options, MemoryLimitBytes: f.memoryLimitBytes, Seed: func(c *Change) error {
		_, err := c.PutVHost("/", func(*VHostMetadata) {})
		return err
	}})
	f.must(err)
	f.connect(b, "/")
}

func (f *fixture) connect(b *Broker, vhost string) {
	var err error
	f.broker = b
	f.client, err = b.Connect(Identity{User: auth.Operator(), VHost: vhost, Service: "test"}, f, f)
	f.must(err)
	f.inspector, err = b.Inspector(auth.Operator(), vhost)
	f.must(err)
	f.do(func() (err error) {
		f.channel, err = f.client.OpenChannel(1)
		return err
	})
}

// another connects a second client.
func (f *fixture) another(vhost string) *fixture {
	other := &fixture{t: f.t}
	other.connect(f.broker, vhost)
	f.t.Cleanup(other.leave)
	return other
}

func (f *fixture) leave() {
	_ = f.client.Turn(func() error {
		f.client.Close()
		return nil
	})
}

func (f *fixture) close() {
	if f.broker != nil {
		f.leave()
		f.must(f.broker.Close())
		f.broker = nil
	}
}

func (f *fixture) must(err error) {
	if err != nil {
		f.t.Helper()
		f.t.Fatal(err)
	}
}

// try runs an operation in as many turns as it takes.
func (f *fixture) try(operation func() error) error {
	err := f.client.Turn(operation)
	for errors.Is(err, ErrLater) {
		err = f.client.Turn(operation)
	}
	for f.client.Busy() && err == nil {
		err = f.client.Turn(nil)
	}
	return err
}

func (f *fixture) do(operation func() error) {
	f.t.Helper()
	f.must(f.try(operation))
}

// await runs turns until done.
func (f *fixture) await(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if f.do(nil); done() {
			return
		}
		if time.Now().After(deadline) {
			f.t.Fatal("timed out waiting for", what)
		}
	}
}

func (f *fixture) declare(queue string, arguments proto.Table) *Queue {
	f.t.Helper()
	f.do(func() error {
		_, err := f.client.DeclareQueue(QueueSpec{Name: queue, Durable: true, Arguments: arguments}, false)
		return err
	})
	return f.client.vhost.Queue(queue)
}

func (f *fixture) bind(spec BindingSpec) { f.do(func() error { return f.client.Bind(spec) }) }

var persistent = proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: message.PersistentMode}

func (f *fixture) publish(queue string, fields proto.PropertyFields, body []byte) {
	f.t.Helper()
	f.do(func() error {
		return f.channel.Publish(&Publication{RoutingKey: []byte(queue), Properties: fields.Append(nil), Body: body})
	})
}

// publishMany fills its turns.
func (f *fixture) publishMany(count int, p Publication) {
	f.t.Helper()
	if p.Properties == nil {
		p.Properties = persistent.Append(nil)
	}
	f.do(func() error {
		for ; count > 0; count-- {
			if err := f.channel.Publish(&p); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *fixture) get(queue string) (got bool) {
	f.t.Helper()
	f.do(func() (err error) {
		got, err = f.channel.Get(queue, false)
		return err
	})
	return got
}

func (f *fixture) consume(spec ConsumerSpec) {
	f.t.Helper()
	f.do(func() error {
		_, err := f.channel.Consume(spec)
		return err
	})
}

func (f *fixture) setPrefetch(count int) {
	f.do(func() error { return f.channel.SetPrefetch(count, false) })
}

func (f *fixture) answer(tag uint64, multiple bool, verdict Verdict) {
	f.t.Helper()
	f.do(func() error { return f.channel.Answer(tag, multiple, verdict) })
}

func (f *fixture) browse(queue string) (items []Browsed) {
	f.t.Helper()
	_, err := f.inspector.Browse(context.Background(), queue, BrowseSpec{Limit: math.MaxInt, Patience: patience}, func(m *Browsed) bool {
		items = append(items, *m)
		return true
	})
	f.must(err)
	return items
}

func (f *fixture) replay(queue string, spec ReplaySpec) ReplayProgress {
	f.t.Helper()
	progress, err := f.inspector.Replay(context.Background(), queue, spec, func(ReplayProgress) {})
	f.must(err)
	return progress
}

// table builds one from names and values, which are strings, ints or bools.
func table(pairs ...any) (t proto.Table) {
	for i := 0; i < len(pairs); i += 2 {
		switch name := pairs[i].(string); value := pairs[i+1].(type) {
		case string:
			t = t.Append(name, proto.String(value))
		case int:
			t = t.Append(name, proto.Int64(int64(value)))
		case bool:
			t = t.Append(name, proto.Bool(value))
		}
	}
	return t
}
