package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	maxAttention = 20
	// maxExamined bounds how many queues have their first message read, which may wait for the disk.
	maxExamined   = 1000
	oldMessageAge = 5 * time.Minute
	growthPeriod  = 30 * time.Second
)

type concern struct {
	VHost    string   `json:"vhost"`
	Name     string   `json:"name"`
	Messages int      `json:"messages"`
	Reasons  []reason `json:"reasons"`
}

type reason struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// attention lists the queues with the most reasons for concern, and among those the longest.
func (s *Server) attention(r *request) error {
	var backlogs []row[*broker.Queue]
	for _, q := range gather(s, r, queuesOf) {
		// A stream keeps what has been read, so its length is no backlog.
		if info := q.Info(); info.Ready > 0 && info.Type != "stream" {
			backlogs = append(backlogs, row[*broker.Queue]{sortKey{number: -float64(info.Live)}, q.VHost().Name(), q.Name(), q})
		}
	}
	concerns := []concern{}
	for _, backlog := range ranked(backlogs, 0, min(len(backlogs), maxExamined), compareRows) {
		if c := s.examine(backlog.item); len(c.Reasons) > 0 {
			concerns = append(concerns, c)
		}
	}
	slices.SortStableFunc(concerns, func(a, b concern) int { return len(b.Reasons) - len(a.Reasons) })
	return r.reply(concerns[:min(len(concerns), maxAttention)])
}

func (s *Server) examine(q *broker.Queue) concern {
	info := q.Info()
	c := concern{VHost: q.VHost().Name(), Name: q.Name(), Messages: info.Live}
	t := s.trend(q.VHost(), q, readQueue(&info))
	earlier, lately := t.at(time.Now().Add(-growthPeriod).UnixMilli()), t.at(t.sinceMillis)
	if rate := t.rates()[placeReady]; rate > 0 && lately[placeReady] > earlier[placeReady] {
		c.Reasons = append(c.Reasons, reason{"growing", fmt.Sprintf("Growing by %g messages a second", rate)})
	}
	if info.Consumers == 0 {
		c.Reasons = append(c.Reasons, reason{"no_consumers", "Has messages but no consumers"})
	}
	if entered, ok := q.HeadTime(); ok && time.Since(entered) >= oldMessageAge {
		c.Reasons = append(c.Reasons, reason{"old_message", "The next message has waited " + time.Since(entered).Round(time.Second).String()})
	}
	return c
}
