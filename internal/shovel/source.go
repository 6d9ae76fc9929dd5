package shovel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
)

// maxNamePrefixBytes is how much of a shovel's name goes into the name of its queue.
const maxNamePrefixBytes = 200

// sourceQueue returns the queue that the shovel consumes.
func (s *shovel) sourceQueue() string { return cmp.Or(s.source.queue, s.saved.Queue) }

func (s *shovel) PrepareSource(ctx context.Context, l relay.Link) error {
	if err := s.checkForLoop(ctx, l.Address, s.relay.To.Address); err != nil {
		return err
	}
	prepare := s.prepareSourceQueue
	if s.source.queue == "" {
		prepare = s.prepareExchangeQueue
	}
	counts, err := prepare(ctx, l)
	if err != nil {
		return err
	}
	if s.deleteAfter == queueLength {
		s.relay.Remaining = int64(counts.Ready)
	}
	if s.relay.Remaining == 0 {
		return nil
	}
	prefetch := s.prefetch.At(l.Address)
	if s.relay.Remaining > 0 && s.relay.Remaining < int64(prefetch) {
		prefetch = int(s.relay.Remaining)
	}
	return s.consume(ctx, l, prefetch)
}

func (s *shovel) prepareSourceQueue(ctx context.Context, e relay.End) (relay.QueueCounts, error) {
	counts, missing, err := relay.EnsureQueue(ctx, e, s.source.queueSpec(s.source.queue), s.source.predeclared)
	if missing {
		s.saved.Stream.startOver()
	}
	if missing && err == nil {
		s.relay.Logger.Warn("shovel created its source queue, which did not exist", "queue", s.source.queue)
		s.show(func(status *Status) { status.SrcQueueCreated = true })
	}
	return counts, err
}

// prepareExchangeQueue binds a durable queue to src-exchange. It gathers messages while the shovel is away.
func (s *shovel) prepareExchangeQueue(ctx context.Context, e relay.End) (relay.QueueCounts, error) {
	if s.saved.Queue == "" {
		s.saved.Queue = s.nameExchangeQueue()
	}
	if err := s.save(); err != nil {
		return relay.QueueCounts{}, err
	}
	s.show(func(status *Status) { status.SrcExchangeQueue = s.saved.Queue })
	counts, missing, err := relay.EnsureQueue(ctx, e, s.source.queueSpec(s.saved.Queue), false)
	if missing {
		s.saved.Stream.startOver()
	}
	if err != nil {
		return counts, err
	}
	return counts, e.Bind(ctx, s.source.bindingTo(s.saved.Queue))
}

// nameExchangeQueue returns a name that no other broker's shovel has. In this broker it follows from the
// definition, so that a shovel imported together with its queue finds it.
func (s *shovel) nameExchangeQueue() string {
	suffix := strings.ToLower(rand.Text()[:8])
	if s.source.addresses[0].Local() {
		identity := fmt.Appendf(nil, "%q %q %q", s.key.savedName(), s.source.exchange, s.source.key)
		suffix = fmt.Sprintf("%08x", crc32.ChecksumIEEE(identity))
	}
	prefix := s.key.name[:min(len(s.key.name), maxNamePrefixBytes)]
	return "shovel." + strings.ToValidUTF8(prefix, "") + "." + suffix
}

// restoreSource takes up what was saved, unless the shovel has been given another source since.
func (s *shovel) restoreSource(ctx context.Context) {
	switch before := s.load(); {
	case before == nil:
	case s.readsSameAs(before):
		s.saveOrWarn() // the login may be new
	default:
		s.releaseSource(ctx, &before.source, false)
	}
}

func (d *definition) readsSameAs(other *definition) bool {
	a, b := &d.source, &other.source
	start, _ := d.consumerArguments.Get(amqpclient.StreamOffset)
	otherStart, _ := other.consumerArguments.Get(amqpclient.StreamOffset)
	return a.addresses.Overlap(b.addresses) && a.queue == b.queue && bytes.Equal(a.exchange, b.exchange) && bytes.Equal(a.key, b.key) &&
		bytes.Equal(start.Data, otherStart.Data)
}

// cleanUp releases the source of a shovel whose parameter is gone.
func (s *shovel) cleanUp(ctx context.Context) {
	if before := s.load(); before != nil {
		s.releaseSource(ctx, &before.source, false)
	}
}

// releaseSource removes the queue that was made for a src-exchange, and then what was saved.
// A queue that still has messages is only unbound, unless discard says that nobody wants them.
func (s *shovel) releaseSource(ctx context.Context, source *side, discard bool) {
	if queue := s.saved.Queue; queue != "" {
		dialer := s.relay.Dialer
		dialer.Owner = string(s.saved.Owner)
		unbind := func(ctx context.Context, e relay.End) error { return e.Unbind(ctx, source.bindingTo(queue)) }
		if !dialer.Release(ctx, source.addresses, queue, discard, unbind) {
			return // the next start tries again
		}
	}
	s.saved = savedSource{}
	s.disk.Delete()
}

func (s *side) bindingTo(queue string) broker.BindingSpec {
	return broker.BindingSpec{Source: string(s.exchange), Destination: queue, RoutingKey: string(s.key)}
}
