package admin

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/jsontable"
)

func channelName(c broker.ConsumerInfo) string { return channelKey{c.Client, c.Channel}.name() }

type consumerKey struct {
	channelKey
	tag string
}

func keyOfConsumer(c broker.ConsumerInfo) consumerKey {
	return consumerKey{channelKey{c.Client, c.Channel}, c.Tag}
}

// secondsSince is an age as the API gives it, or nil for the zero time.
func secondsSince(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return max(time.Since(t), 0).Round(time.Millisecond).Seconds()
}

func (s *Server) describeConsumer(c broker.ConsumerInfo) any {
	who, details := c.Client.Identity(), connectionDetails(c.Client)
	details["connection_name"], details["name"] = c.Client.Name(), channelName(c)
	details["number"], details["user"], details["node"] = c.Channel, who.User.Name(), s.node
	status := "up"
	if !c.Active {
		status = "waiting"
	} else if c.SingleActive {
		status = "single_active"
	}
	return object{
		"consumer_tag": c.Tag, "queue": object{"name": c.Queue, "vhost": who.VHost}, "channel_details": details,
		"ack_required": !c.NoAck, "exclusive": c.Exclusive, "prefetch_count": c.Prefetch, "global_prefetch_count": c.GlobalPrefetch,
		"active": c.Active, "activity_status": status, "arguments": jsontable.Table(c.Arguments),
		"consumer_timeout": c.AckTimeout.Milliseconds(), "messages_unacknowledged": c.Unacked, "oldest_unacknowledged_age": secondsSince(c.OldestUnackedAt),
		"ack": c.Acked, "ack_details": s.rateOf(s.broker.VHost(who.VHost), keyOfConsumer(c), c.Acked),
	}
}

func (s *Server) describeConsumers(consumers []broker.ConsumerInfo) []any {
	described := make([]any, len(consumers))
	for i, c := range consumers {
		described[i] = s.describeConsumer(c)
	}
	return described
}

func (s *Server) listConsumers(r *request) error {
	consumersOf := func(q *broker.Queue) iter.Seq[broker.ConsumerInfo] { return slices.Values(q.Consumers()) }
	return listing[broker.ConsumerInfo]{
		identify: func(c broker.ConsumerInfo) (string, string) { return c.Client.Identity().VHost, c.Queue },
		describe: s.describeConsumer,
		tiebreak: func(a, b broker.ConsumerInfo) int {
			if a.Tag != b.Tag || a.Client == b.Client {
				return cmp.Or(strings.Compare(a.Tag, b.Tag), cmp.Compare(a.Channel, b.Channel))
			}
			return strings.Compare(a.Client.Name(), b.Client.Name())
		},
		named: func(c broker.ConsumerInfo, f *nameFilter) bool {
			return f.keeps(c.Queue) || f.keeps(c.Tag) || f.keeps(channelName(c))
		},
	}.send(r, flatten(gather(s, r, (*broker.VHost).AllQueues), consumersOf))
}
