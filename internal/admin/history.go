package admin

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	sampleInterval = 5 * time.Second
	// quietInterval is how often a vhost whose counters stand still is looked at, for purges and expiries.
	quietInterval = time.Minute
	brokerMemory  = time.Hour
	subjectMemory = 10 * time.Minute
	// maxCharted bounds how many queues, exchanges, connections and channels keep more than a rate needs.
	maxCharted = 1000
	ratePoints = 2
)

// reading is what is measured of a subject at one moment. Each kind of subject gives the places their meaning.
type reading [15]float64

func (r *reading) add(other reading) {
	for i := range r {
		r[i] += other[i]
	}
}

// point is a reading without the zeros at its end. Most subjects use only the first places.
type point struct {
	atMillis int64
	values   []float64
}

func newPoint(atMillis int64, r reading) point {
	used := len(r)
	for used > 0 && r[used-1] == 0 {
		used--
	}
	return point{atMillis, append([]float64(nil), r[:used]...)}
}

func (p point) reading() (r reading) {
	copy(r[:], p.values)
	return r
}

// series holds the moments at which a reading changed, oldest first. Points are never overwritten,
// so a copy may be read without a lock. An empty series has always read zero.
type series []point

func (s series) at(millis int64) (r reading) {
	if len(s) > 0 {
		after := sort.Search(len(s), func(i int) bool { return s[i].atMillis > millis })
		r = s[max(after-1, 0)].reading()
	}
	return r
}

// with returns the series with a reading added, if that differs from the last, and without what is older than memory.
func (s series) with(r reading, now ticks, memory time.Duration) series {
	if s.at(now.latest) != r {
		if len(s) == 0 && now.previous < now.latest {
			s = append(s, point{atMillis: now.previous})
		}
		s = append(s, newPoint(now.latest, r))
	}
	for len(s) > 1 && s[1].atMillis < now.latest-memory.Milliseconds() {
		s = s[1:]
		if len(s) == 1 {
			s = slices.Clone(s) // lets go of the array
		}
	}
	return s
}

// ticks holds the times of the last two samplings, in Unix milliseconds.
type ticks struct{ previous, latest int64 }

// history is written by the sampling goroutine alone, which may therefore read it without the lock.
// It replaces vhosts, and each vhostHistory, and never changes them.
type history struct {
	mu            sync.RWMutex
	ticks         ticks
	traffic, node series
	vhosts        map[*broker.VHost]*vhostHistory
	commits       commits
}

type vhostHistory struct {
	counters broker.Counters // at the last scan
	scanned  time.Time
	charted  int
	traffic  series
	// subjects has no entry for what has never read anything but zero.
	subjects map[any]series
}

func (s *Server) keepSampling(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.sample(time.Now())
		}
	}
}

func (s *Server) sample(now time.Time) {
	h := &s.history
	at := ticks{h.ticks.latest, now.UnixMilli()}
	if h.vhosts == nil {
		at.previous = at.latest
	}
	clients := sync.OnceValue(func() map[string][]*broker.Client {
		byVHost := map[string][]*broker.Client{}
		for _, c := range s.broker.Clients() {
			byVHost[c.Identity().VHost] = append(byVHost[c.Identity().VHost], c)
		}
		return byVHost
	})
	room := maxCharted
	for _, past := range h.vhosts {
		room -= past.charted
	}
	vhosts := make(map[*broker.VHost]*vhostHistory, len(h.vhosts))
	var lengths reading
	for _, v := range s.broker.VHosts() {
		past := h.vhosts[v]
		if past == nil {
			past = &vhostHistory{}
		}
		if past.counters != v.Totals() || now.Sub(past.scanned) >= quietInterval {
			room += past.charted
			past = past.scan(v, clients()[v.Name()], at, room)
			room -= past.charted
		}
		vhosts[v] = past
		lengths.add(past.traffic.at(at.latest))
	}
	traffic, node, commits := trafficOf(s.broker.Totals(), lengths), s.readNode(), s.readCommits()

	h.mu.Lock()
	defer h.mu.Unlock()
	h.ticks, h.vhosts, h.commits = at, vhosts, commits
	h.traffic, h.node = h.traffic.with(traffic, at, brokerMemory), h.node.with(node, at, brokerMemory)
}

// scan returns the history with a new reading of everything in the vhost. Up to room subjects keep a long series.
func (past *vhostHistory) scan(v *broker.VHost, clients []*broker.Client, at ticks, room int) *vhostHistory {
	next := &vhostHistory{counters: v.Totals(), scanned: time.UnixMilli(at.latest), subjects: make(map[any]series, len(past.subjects))}
	room -= past.charted // those that have a long series keep it
	record := func(subject any, r reading) {
		old := past.subjects[subject]
		s := old.with(r, at, subjectMemory)
		if len(s) > ratePoints && len(old) <= ratePoints {
			room--
			if room < 0 {
				s = slices.Clone(s[len(s)-ratePoints:])
			}
		}
		if len(s) > ratePoints {
			next.charted++
		}
		if len(s) > 0 {
			next.subjects[subject] = s
		}
	}
	// Consumers and publishers keep only what a rate needs, so that the room goes to queues.
	recordCount := func(subject any, count uint64) {
		if s := past.subjects[subject].with(reading{float64(count)}, at, subjectMemory); len(s) > 0 {
			next.subjects[subject] = s[max(0, len(s)-ratePoints):]
		}
	}
	var lengths reading
	for q := range v.AllQueues() {
		if r := readQueue(q); r != (reading{}) || past.subjects[q] != nil {
			lengths.add(r)
			record(q, r)
			for _, p := range q.Publishers() {
				recordCount(publisherKey{p.Source, q}, p.Published)
			}
		}
	}
	for _, x := range v.Exchanges() {
		record(x, readExchange(x.Info()))
	}
	for _, c := range clients {
		record(c, readConnection(c))
		for _, ch := range channelsOf(c) {
			record(ch.key(), trafficOf(ch.Counters, reading{}))
			for _, consumer := range ch.Consumers {
				recordCount(keyOfConsumer(consumer), consumer.Acked)
			}
		}
	}
	next.traffic = past.traffic.with(trafficOf(next.counters, lengths), at, subjectMemory)
	return next
}

// trend returns a subject's present reading with its past. A vhost is its own subject.
func (s *Server) trend(v *broker.VHost, subject any, now reading) trend {
	return s.trendFrom(now, func(h *history) series {
		switch past := h.vhosts[v]; {
		case past == nil:
			return nil
		case subject == v:
			return past.traffic
		default:
			return past.subjects[subject]
		}
	})
}

// rateOf returns how fast a consumer's or a publisher's count rises.
func (s *Server) rateOf(v *broker.VHost, subject any, count uint64) details {
	t := s.trend(v, subject, reading{float64(count)})
	return details{Rate: max(t.rates()[0], 0)} // one that has taken the place of another starts again from 0
}

func (s *Server) trendFrom(now reading, find func(*history) series) trend {
	h := &s.history
	h.mu.RLock()
	defer h.mu.RUnlock()
	return trend{now: now, past: []series{find(h)}, sinceMillis: h.ticks.previous, startMillis: s.started.UnixMilli()}
}

// queueRates returns a way to get one of the rates of many queues, all over the same time.
func (s *Server) queueRates(place int) func(*broker.Queue) float64 {
	s.history.mu.RLock()
	defer s.history.mu.RUnlock()
	vhosts, since := s.history.vhosts, s.history.ticks.previous
	seconds := rateSeconds(since)
	return func(q *broker.Queue) float64 {
		backlog, counters := q.Activity()
		if backlog.Live == 0 && counters == (broker.Counters{}) { // most of a great many queues
			return 0
		}
		change := trafficOf(counters, lengthsOf(backlog))[place]
		if past := vhosts[q.VHost()]; past != nil {
			change -= past.subjects[q].at(since)[place]
		}
		return perSecond(change, seconds)
	}
}
