package admin

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	maxAttention = 20
	// maxExamined bounds how many queues have their first message read, which may wait for the disk.
	maxExamined  = 1000
	oldAge       = 5 * time.Minute
	growthPeriod = 30 * time.Second
)

// Harm is counted in messages that wait.
const (
	// Growth counts as what it adds in this time.
	growthHorizon = time.Hour
	// A stuck delivery counts as this many, because it stands for a consumer that has stopped working.
	stuckDeliveryHarm = 1000
)

type concern struct {
	VHost    string   `json:"vhost"`
	Name     string   `json:"name"`
	Messages int      `json:"messages"`
	Reasons  []reason `json:"reasons"`

	harm float64
}

type reason struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

func harm(ready, stuck int, growth float64) float64 {
	return float64(ready+stuck*stuckDeliveryHarm) + max(growth, 0)*growthHorizon.Seconds()
}

func (s *Server) attention(r *request) error {
	return r.reply(s.concerns(gather(s, r, (*broker.VHost).AllQueues), time.Now()))
}

// concerns returns the queues that give a reason for concern, the most harmful first.
func (s *Server) concerns(queues iter.Seq[*broker.Queue], now time.Time) []concern {
	suspects, growth := ranking[*broker.Queue]{wanted: maxExamined}, s.queueRates(placeReady)
	for q := range queues {
		if b := q.Backlog(); b.Live > b.Waiting && hasBacklog(q) {
			atWorst := harm(b.Ready, b.Unacked(), growth(q))
			suspects.add(row[*broker.Queue]{sortKey{number: -atWorst}, q.VHost().Name(), q.Name(), q})
		}
	}
	concerns := []concern{}
	for _, suspect := range suspects.from(0) {
		if c := s.examine(suspect.item, now); len(c.Reasons) > 0 {
			concerns = append(concerns, c)
		}
	}
	slices.SortStableFunc(concerns, func(a, b concern) int { return cmp.Compare(b.harm, a.harm) })
	return concerns[:min(len(concerns), maxAttention)]
}

func (s *Server) examine(q *broker.Queue, now time.Time) concern {
	backlog := q.Backlog()
	growth := s.growth(q, backlog)
	stuck, since := stuckDeliveries(q, now)
	c := concern{VHost: q.VHost().Name(), Name: q.Name(), Messages: backlog.Live, harm: harm(backlog.Ready, stuck, growth)}
	if growth > 0 {
		c.Reasons = append(c.Reasons, reason{"growing", growthText(growth)})
	}
	if stuck > 0 {
		c.Reasons = append(c.Reasons, reason{"old_unacked", fmt.Sprint("A delivery has been unacked for ", now.Sub(since).Round(time.Second))})
	}
	if backlog.Ready > 0 && backlog.Consumers == 0 {
		c.Reasons = append(c.Reasons, reason{"no_consumers", "Has messages but no consumers"})
	}
	if head, ok := q.Head(); ok && now.Sub(head.Entered) >= oldAge {
		c.Reasons = append(c.Reasons, reason{"old_message", fmt.Sprint("The next message has waited ", now.Sub(head.Entered).Round(time.Second))})
	}
	return c
}

// growth returns how many ready messages the queue gains a second, or 0 if it is no longer than it was a while ago.
func (s *Server) growth(q *broker.Queue, backlog broker.Backlog) float64 {
	t := s.trend(q.VHost(), q, lengthsOf(backlog))
	earlier, lately := t.at(time.Now().Add(-growthPeriod).UnixMilli()), t.at(t.sinceMillis)
	if lately[placeReady] <= earlier[placeReady] {
		return 0
	}
	return t.rates()[placeReady]
}

// stuckDeliveries counts what is unacked by the consumers that have an old delivery, and says when the oldest was sent.
func stuckDeliveries(q *broker.Queue, now time.Time) (count int, since time.Time) {
	// What was taken with basic.get has no consumer. It is at least as old as the last thing that the queue did.
	if info := q.Info(); info.Consumers == 0 && now.Sub(info.ActiveAt) >= oldAge {
		return info.Unacked(), info.ActiveAt
	}
	since = now
	for _, c := range q.Consumers() {
		if c.OldestUnackedAt.IsZero() || now.Sub(c.OldestUnackedAt) < oldAge {
			continue
		}
		count += c.Unacked
		if c.OldestUnackedAt.Before(since) {
			since = c.OldestUnackedAt
		}
	}
	return count, since
}

func growthText(rate float64) string {
	if rate >= 100 {
		rate = math.Round(rate)
	}
	return "Growing by " + humanize.Commaf(rate) + " messages a second"
}
