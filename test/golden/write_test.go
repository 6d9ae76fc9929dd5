package golden

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
)

var archiveName = flag.String("write", "", "write testdata/NAME.zip with this version")

// tenYears is the longest that anything can wait, in milliseconds.
const tenYears = 315_360_000_000

func TestWrite(t *testing.T) {
	if *archiveName == "" {
		t.Skip("it runs only with -write")
	}
	root := t.TempDir()
	dir := filepath.Join(root, dataDir)
	must(t, os.Mkdir(dir, 0o700))

	c := open(t, dir)
	must(t, c.broker.Administer(administer))
	c.declare()
	c.publish("direct", "many", "", proto.PropertyFields{})
	for range 4 { // which leaves the live messages thinly spread
		c.fill("before compaction")
		for range 40 {
			c.publish("", "emptied", strings.Repeat("gone ", 400), proto.PropertyFields{})
		}
	}
	c.turn(func() error {
		_, err := c.Purge("emptied")
		return err
	})
	must(t, c.broker.Store().Reclaim())
	if c.broker.Store().Stats().CompactedBytes == 0 {
		t.Fatal("nothing was compacted")
	}
	must(t, c.broker.Close())

	// The archive is what kill -9 leaves, with each kind of record after the last checkpoint too.
	c = open(t, dir)
	defer c.broker.Close()
	c.fill("after the checkpoint")
	c.turn(func() error {
		_, err := c.DeleteQueue("emptied", false, false)
		return err
	})
	must(t, c.broker.Store().Await(c.broker.Store().End()))
	must(t, os.WriteFile(filepath.Join(root, contentsFile), []byte(strings.Join(c.contents(), "\n")), 0o600))

	file, err := os.OpenFile(filepath.Join("testdata", *archiveName+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(root)), archive.Close(), file.Close())
}

func administer(c *broker.Change) error {
	_, err := c.PutVHost("other", func(m *broker.VHostMetadata) {
		*m = broker.VHostMetadata{Description: "Another", Tags: []string{"tag"}, DefaultQueueType: "quorum", ProtectedFromDeletion: true}
	})
	own, patternErr := auth.ParsePattern("^{username}")
	err = errors.Join(err, patternErr, c.PutUser(&auth.User{
		Name: "ada", Password: auth.NewPassword("analytical"), Tags: []string{auth.TagMonitoring},
		Limits:           map[string]int64{broker.LimitChannels: 10},
		Permissions:      map[string]*auth.Permissions{"/": {Write: auth.Everything, Read: auth.Everything}},
		TopicPermissions: map[string]map[string]auth.TopicPermissions{"/": {"topic": {Write: own, Read: auth.Everything}}},
	}))
	for _, p := range []broker.Parameter{
		{Component: broker.ComponentPolicy, Name: "capped", Value: []byte(`{"pattern":"^plain$","apply-to":"queues","priority":1,"definition":{"max-length":500}}`)},
		{Component: broker.ComponentOperatorPolicy, Name: "all", Value: []byte(`{"pattern":"^dead$","apply-to":"queues","priority":0,"definition":{"max-length":900}}`)},
		{Component: broker.ComponentLimits, Name: "limits", Value: []byte(`{"max-queues":5000}`)},
		{Component: "shovel", Name: "onward", Owner: "ada", Value: []byte(`{"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b"}`)},
	} {
		_, parameterErr := c.PutParameter(c.VHost("/"), p)
		err = errors.Join(err, parameterErr)
	}
	_, globalErr := c.PutParameter(nil, broker.Parameter{Name: "cluster_name", Value: []byte(`"golden"`)})
	return errors.Join(err, globalErr)
}

func argument(name string, value proto.Value) proto.Table {
	return proto.Table(nil).Append(name, value)
}

func (c *client) declareQueue(spec broker.QueueSpec) {
	c.turn(func() error {
		_, err := c.DeclareQueue(spec, false)
		return err
	})
}

func (c *client) bind(spec broker.BindingSpec) {
	c.turn(func() error { return c.Bind(spec) })
}

func (c *client) declare() {
	for name, arguments := range map[string]proto.Table{
		"plain": nil, "emptied": nil, "dead": nil,
		"prioritized":  argument("x-max-priority", proto.Int64(5)),
		"dying":        argument("x-dead-letter-exchange", proto.String("")).Append("x-dead-letter-routing-key", proto.String("dead")),
		"counted":      argument("x-queue-type", proto.String("quorum")),
		"stream":       argument("x-queue-type", proto.String("stream")),
		"retried":      argument("x-delayed-retry-min", proto.Int64(tenYears)),
		"deduplicated": argument("x-message-deduplication", proto.Bool(true)).Append("x-cache-ttl", proto.Int64(tenYears)),
	} {
		c.declareQueue(broker.QueueSpec{Name: name, Durable: true, AutoDelete: name == "dying", Arguments: arguments})
	}
	for _, spec := range []broker.ExchangeSpec{
		{Name: "direct", Type: "direct", Arguments: argument("alternate-exchange", proto.String("fanout"))},
		{Name: "fanout", Type: "fanout"},
		{Name: "topic", Type: "topic", AutoDelete: true},
		{Name: "headers", Type: "headers", Internal: true},
		{Name: "hash", Type: "x-consistent-hash"},
		{Name: "delayed", Type: "x-delayed-message", Arguments: argument("x-delayed-type", proto.String("direct"))},
	} {
		spec.Durable = true
		c.turn(func() error {
			_, err := c.DeclareExchange(spec)
			return err
		})
	}
	for _, spec := range []broker.BindingSpec{
		{Source: "fanout", Destination: "plain"},
		{Source: "fanout", Destination: "stream"},
		{Source: "topic", Destination: "headers", ToExchange: true, RoutingKey: "a.#"},
		{Source: "headers", Destination: "plain", Arguments: argument("x-match", proto.String("any")).Append("size", proto.Int64(1))},
		{Source: "hash", Destination: "plain", RoutingKey: "3"},
		{Source: "delayed", Destination: "plain", RoutingKey: "later"},
		{Source: "amq.direct", Destination: "plain", RoutingKey: "key"},
	} {
		c.bind(spec)
	}
	// A checkpoint is compressed only when it is large.
	for i := range 400 {
		name := fmt.Sprint("many-", i)
		c.declareQueue(broker.QueueSpec{Name: name, Durable: true})
		c.bind(broker.BindingSpec{Source: "direct", Destination: name, RoutingKey: "many"})
	}
}

func (c *client) fill(body string) {
	answer := func(queue string, verdict broker.Verdict) {
		c.turn(func() error {
			_, err := c.channel.Get(queue, false)
			return err
		})
		c.turn(func() error { return c.channel.Answer(c.last.tag, false, verdict) })
	}
	for _, queue := range []string{"plain", "dying", "counted", "retried"} {
		c.publish("", queue, body, proto.PropertyFields{})
	}
	answer("plain", broker.Ack)
	answer("dying", broker.Reject)
	answer("counted", broker.Requeue)
	answer("retried", broker.Requeue)
	for _, priority := range []uint8{1, 5, 0} {
		c.publish("", "prioritized", body, proto.PropertyFields{Flags: proto.FlagPriority, Priority: priority})
	}
	c.publish("fanout", "shared", body, proto.PropertyFields{})
	c.publish("", "plain", body, proto.PropertyFields{Flags: proto.FlagExpiration, Expiration: fmt.Append(nil, tenYears)})
	c.publish("", "plain", body, withHeader("BCC", proto.ArrayValue(proto.Array(nil).Append(proto.String("dead")))))
	c.publish("delayed", "later", body, withHeader("x-delay", proto.Int64(tenYears)))
	c.publish("", "deduplicated", body, withHeader("x-deduplication-header", proto.String("key")))
	c.fillFromOtherProtocols(body)
}

func (c *client) fillFromOtherProtocols(body string) {
	persistent := proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: 2}
	retained := broker.TopicPublication{Topic: []byte("a.b/" + body), Properties: persistent.Append(nil), Body: []byte(body), Retain: true}
	c.turn(func() error { return c.channel.PublishTopic(&retained) })
	c.turn(func() error { return c.StoreWill(body, []byte(`{"topic":"gone"}`)) })
	c.turn(func() error { return c.Mark("plain", body) })

	// A durable header, the annotation x-a, the subject s, and a body that is the string v.
	const sections = "\x00\x53\x70\xc0\x02\x01\x41" + "\x00\x53\x72\xc1\x07\x02\xa3\x03x-a\x41" +
		"\x00\x53\x73\xc0\x07\x04\x40\x40\x40\xa1\x01s" + "\x00\x53\x77\xa1\x01v"
	var in message.AMQP10
	must(c.t, in.Parse([]byte(sections)))
	c.turn(func() error { return c.channel.PublishAMQP10(nil, []byte("plain"), &in, true) })
}
