package golden

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
)

// An archive holds a data directory, and what the broker that wrote it had in it.
const (
	dataDir      = "data"
	contentsFile = "contents.txt"
)

var must = brokertest.Must

func TestEarlierDirectoriesOpenWhole(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.zip")
	if len(archives) == 0 {
		t.Fatalf("no archives: %v", err)
	}
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Run("as written", func(t *testing.T) { checkArchive(t, path, false) })
			t.Run("without its index", func(t *testing.T) { checkArchive(t, path, true) })
		})
	}
}

func checkArchive(t *testing.T, path string, dropIndex bool) {
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	root := t.TempDir()
	dir := filepath.Join(root, dataDir)
	want, err := fs.ReadFile(archive, contentsFile)
	must(t, err, os.CopyFS(root, archive))
	if dropIndex {
		must(t, os.Remove(filepath.Join(dir, "index")))
	}
	for _, rebuilds := range []bool{dropIndex, false} { // the second start reads what this version made of it
		c := open(t, dir)
		if r := c.broker.Store().Recovery(); r.Damaged || r.Rebuilt != rebuilds {
			t.Errorf("recovery reports %+v", r)
		}
		// A key that the window has kept adds nothing.
		c.publish("", "deduplicated", "a resend", withHeader("x-deduplication-header", proto.String("key")))
		if diff := cmp.Diff(strings.Split(string(want), "\n"), c.contents()); diff != "" {
			t.Errorf("contents (-written +opened):\n%s", diff)
		}
		if !c.broker.User("ada").Password.Matches("analytical") {
			t.Error("the password no longer works")
		}
		must(t, c.broker.Close())
	}
}

// client works on a broker's vhost "/".
type client struct {
	t *testing.T
	*broker.Client
	broker  *broker.Broker
	channel *broker.Channel
	last    struct {
		tag        uint64
		properties string
	}
}

func open(t *testing.T, dir string) *client {
	b, err := broker.Open(disk.OS(dir), broker.Options{
		Store: store.Options{Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), SegmentBytes: 32 << 10, Manual: true},
		Seed: func(c *broker.Change) error {
			_, err := c.PutVHost("/", func(*broker.VHostMetadata) {})
			return err
		},
	})
	must(t, err)
	c := &client{t: t, broker: b}
	c.Client, err = b.Connect(broker.Identity{User: auth.Operator(), VHost: "/", Service: "test"}, c, c)
	must(t, err)
	c.turn(func() error {
		c.channel, err = c.OpenChannel(1)
		return err
	})
	return c
}

func (c *client) Wake()                    {}
func (c *client) Full() bool               { return false }
func (c *client) Return(*broker.Delivery)  {}
func (c *client) Confirm(broker.Confirm)   {}
func (c *client) Cancelled(uint16, string) {}

func (c *client) Deliver(d *broker.Delivery) {
	c.last.tag, c.last.properties = d.Tag, string(d.Properties)
}

// turn does one operation, in as many turns as the broker needs.
func (c *client) turn(work func() error) {
	c.t.Helper()
	var err error
	brokertest.Eventually(c.t, "the broker is ready for an operation", func() bool {
		err = c.Turn(work)
		return !errors.Is(err, broker.ErrLater)
	})
	must(c.t, err)
}

func withHeader(name string, value proto.Value) proto.PropertyFields {
	return proto.PropertyFields{Flags: proto.FlagHeaders, Headers: proto.Table(nil).Append(name, value)}
}

func (c *client) publish(exchange, key, body string, fields proto.PropertyFields) {
	fields.Flags, fields.DeliveryMode = fields.Flags|proto.FlagDeliveryMode, 2
	c.turn(func() error {
		return c.channel.Publish(&broker.Publication{
			Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: fields.Append(nil), Body: []byte(body),
		})
	})
}

// contents lists all that is durable. It names each field, so that a new one does not change the list.
func (c *client) contents() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	addParameters := func(vhost string, parameters []broker.Parameter) {
		for _, p := range parameters {
			add("parameter %q %q %q of %q: %s", vhost, p.Component, p.Name, p.Owner, p.Value)
		}
	}
	addParameters("", c.broker.GlobalParameters())
	for _, u := range c.broker.Users() {
		rights, err := json.Marshal([]any{u.Tags, u.Limits, u.Permissions, u.TopicPermissions})
		must(c.t, err)
		add("user %q: %s", u.Name, rights)
	}
	for _, v := range c.broker.VHosts() {
		m := v.Metadata()
		add("vhost %q: %q %q %q %t", v.Name(), m.Description, m.Tags, m.DefaultQueueType, m.ProtectedFromDeletion)
		addParameters(v.Name(), v.Parameters())
	}
	v := c.broker.VHost("/")
	for _, x := range v.Exchanges() {
		if info := x.Info(); x.Name() != "" && !strings.HasPrefix(x.Name(), "amq.") {
			add("exchange %q: %s %t %t %q", x.Name(), info.Type, info.AutoDelete, info.Internal, []byte(info.Arguments))
			if info.Type == "x-delayed-message" {
				add("delayed by %q: %d", x.Name(), info.Delayed)
			}
		}
		for b := range x.Outgoing() {
			add("binding %q to %q: %t %q %q", b.Source, b.Destination, b.ToExchange, b.RoutingKey, []byte(b.Arguments))
		}
	}
	for _, q := range v.Queues() {
		add("queue %q: %s %t %q", q.Name(), q.Info().Type, q.Info().AutoDelete, []byte(q.Arguments()))
		inspector, err := c.broker.Inspector(auth.Operator(), v.Name())
		must(c.t, err)
		i := 0
		_, err = inspector.Browse(c.t.Context(), q.Name(), broker.BrowseSpec{Limit: 1000, Patience: time.Minute}, func(m *broker.Browsed) bool {
			add("message %q %04d: %t %d %q %q %q %q", q.Name(), i, m.State == "waiting", m.Time, m.Exchange, m.RoutingKey, m.Properties, m.Body)
			i++
			return true
		})
		must(c.t, err)
	}
	if messages, bodyBytes := v.Retained(); messages > 0 {
		add("retained: %d of %d bytes", messages, bodyBytes)
	}
	wills, err := v.Wills()
	must(c.t, err)
	for _, will := range wills {
		add("will: %s", will)
	}
	c.turn(func() error {
		marks, err := c.Marks("plain")
		for _, mark := range marks {
			add("mark: %q", mark)
		}
		return err
	})
	c.turn(func() error {
		_, err := c.channel.Get("counted", false) // and not answered, which would count
		add("delivery count: %q", c.last.properties)
		return err
	})
	slices.Sort(lines)
	return lines
}
