package shovel

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

// queueLength is what deleteAfter may be besides a count and relay.Unlimited.
const queueLength = -2

// definition is a shovel's parameter, checked.
type definition struct {
	source, destination side
	// publishTo replaces a message's own exchange and key, where it is not nil.
	publishTo struct{ exchange, key []byte }
	paused    bool

	prefetch          relay.Prefetch
	consumerArguments proto.Table
	deleteAfter       int64
	reconnectDelay    time.Duration // 0 means never

	overrides                       []func(*proto.PropertyFields)
	forwardHeaders, timestampHeader bool
	dropUnroutable                  bool
}

// side is what the keys with one prefix, src or dest, say.
type side struct {
	protocol       string
	addresses      relay.Addresses
	queue          string
	queueArguments proto.Table
	predeclared    bool
	exchange, key  []byte // nil unless given
}

func (s *side) queueSpec(name string) broker.QueueSpec {
	return broker.QueueSpec{Name: name, Durable: true, Arguments: s.queueArguments}
}

// Redact returns a shovel's parameter without its passwords.
func Redact(value json.RawMessage) json.RawMessage { return relay.Redact(value, "src-uri", "dest-uri") }

// Validate says what is wrong with a shovel's parameter. What a URI may hold depends on the parameter's Owner.
func Validate(p broker.Parameter) error {
	_, err := parseDefinition(p)
	return err
}

func parseDefinition(p broker.Parameter) (*definition, error) {
	f := relay.ReadFields(p.Value)
	f.Rename("prefetch-count", "src-prefetch-count")
	f.Rename("delete-after", "src-delete-after")
	f.Rename("publish-properties", "dest-publish-properties")
	f.Rename("add-forward-headers", "dest-add-forward-headers")
	f.Rename("add-timestamp-header", "dest-add-timestamp-header")
	d := &definition{
		source:            readSide(f, "src", p.Owner),
		destination:       readSide(f, "dest", p.Owner),
		paused:            f.Flag(relay.PausedKey),
		prefetch:          f.Prefetch("src-prefetch-count"),
		consumerArguments: f.Table("src-consumer-args"),
		deleteAfter:       readDeleteAfter(f, "src-delete-after"),
		reconnectDelay:    f.ReconnectDelay(time.Second),
		dropUnroutable:    f.Flag("dest-drop-unroutable"),
		overrides:         readOverrides(f, "dest-publish-properties"),
		forwardHeaders:    f.Flag("dest-add-forward-headers"),
		timestampHeader:   f.Flag("dest-add-timestamp-header"),
	}
	f.AckMode()
	d.publishTo.exchange, d.publishTo.key = d.destination.exchange, d.destination.key
	if d.destination.queue != "" {
		d.publishTo.exchange, d.publishTo.key = []byte{}, []byte(d.destination.queue)
	}
	if d.source.queue == "" && len(d.source.exchange) == 0 {
		f.Fail("src-queue", errors.New("either it or src-exchange is required"))
	}
	if d.dropUnroutable && d.destination.queue != "" {
		f.Fail("dest-drop-unroutable", errors.New("cannot be given with dest-queue"))
	}
	if d.namesLeadBack() && d.source.addresses.Overlap(d.destination.addresses) {
		f.Fail("dest-uri", errLoop)
	}
	if err := f.Finish(); err != nil {
		return nil, fmt.Errorf("invalid shovel: %w", err)
	}
	return d, nil
}

func readSide(f *relay.Fields, prefix, owner string) side {
	queue := f.Name(prefix + "-queue")
	s := side{
		protocol:       f.Choice(prefix+"-protocol", "amqp091", "local"),
		addresses:      f.Addresses(prefix+"-uri", owner, nil),
		queue:          string(queue),
		queueArguments: f.Table(prefix + "-queue-args"),
		predeclared:    f.Flag(prefix + "-predeclared"),
		exchange:       f.Name(prefix + "-exchange"),
		key:            f.Name(prefix + "-exchange-key"),
	}
	switch {
	case queue != nil && len(queue) == 0:
		f.Fail(prefix+"-queue", errors.New("cannot be empty"))
	case queue != nil && len(s.exchange)+len(s.key) > 0:
		f.Fail(prefix+"-queue", fmt.Errorf("cannot be given with %[1]s-exchange or %[1]s-exchange-key", prefix))
	case len(s.queueArguments) > 0 && (queue == nil && prefix != "src" || s.predeclared): // a src-exchange has a queue too
		f.Fail(prefix+"-queue-args", fmt.Errorf("needs a %s-queue that is not predeclared", prefix))
	}
	for _, a := range s.addresses {
		if s.protocol == "local" && !a.Local() {
			f.Fail(prefix+"-protocol", errors.New("local needs a URI without a host"))
		}
	}
	return s
}

func readDeleteAfter(f *relay.Fields, key string) int64 {
	switch {
	case !f.IsText(key):
		return f.Number(key, relay.Unlimited, 0, math.MaxInt64)
	case f.Choice(key, "never", "queue-length") == "never":
		return relay.Unlimited
	}
	return queueLength
}

// readOverrides reads properties to set, each as an edit of a message's own.
func readOverrides(f *relay.Fields, key string) (edits []func(*proto.PropertyFields)) {
	value := f.Take(key)
	if value == nil {
		return nil
	}
	given := relay.ReadFields(value)
	text := func(name string, flag proto.PropertyFlag, set func(*proto.PropertyFields, []byte)) {
		if v := given.Name(name); v != nil {
			edits = append(edits, func(p *proto.PropertyFields) { p.Flags |= flag; set(p, v) })
		}
	}
	number := func(name string, flag proto.PropertyFlag, most int64, set func(*proto.PropertyFields, int64)) {
		if v := given.Number(name, -1, 0, most); v >= 0 {
			edits = append(edits, func(p *proto.PropertyFields) { p.Flags |= flag; set(p, v) })
		}
	}
	text("content_type", proto.FlagContentType, func(p *proto.PropertyFields, v []byte) { p.ContentType = v })
	text("content_encoding", proto.FlagContentEncoding, func(p *proto.PropertyFields, v []byte) { p.ContentEncoding = v })
	text("correlation_id", proto.FlagCorrelationID, func(p *proto.PropertyFields, v []byte) { p.CorrelationID = v })
	text("reply_to", proto.FlagReplyTo, func(p *proto.PropertyFields, v []byte) { p.ReplyTo = v })
	text("expiration", proto.FlagExpiration, func(p *proto.PropertyFields, v []byte) { p.Expiration = v })
	text("message_id", proto.FlagMessageID, func(p *proto.PropertyFields, v []byte) { p.MessageID = v })
	text("type", proto.FlagType, func(p *proto.PropertyFields, v []byte) { p.Type = v })
	text("user_id", proto.FlagUserID, func(p *proto.PropertyFields, v []byte) { p.UserID = v })
	text("app_id", proto.FlagAppID, func(p *proto.PropertyFields, v []byte) { p.AppID = v })
	text("cluster_id", proto.FlagClusterID, func(p *proto.PropertyFields, v []byte) { p.ClusterID = v })
	number("delivery_mode", proto.FlagDeliveryMode, 2, func(p *proto.PropertyFields, v int64) { p.DeliveryMode = uint8(v) })
	number("priority", proto.FlagPriority, math.MaxUint8, func(p *proto.PropertyFields, v int64) { p.Priority = uint8(v) })
	number("timestamp", proto.FlagTimestamp, math.MaxInt64, func(p *proto.PropertyFields, v int64) { p.Timestamp = uint64(v) })
	f.Fail(key, given.Finish())
	return edits
}
