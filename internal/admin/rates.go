package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// The places in a reading of a queue, a channel, a vhost or the broker: the lengths, then the message counts.
const (
	placeMessages = iota
	placeReady
	placeUnacked
	placeCounts
)

var (
	lengthNames = []string{"messages", "messages_ready", "messages_unacknowledged"}
	countNames  = []string{
		"publish", "confirm", "return_unroutable", "drop_unroutable", "deliver", "deliver_no_ack",
		"get", "get_no_ack", "get_empty", "redeliver", "ack", "deliver_get",
	}
)

// trafficOf returns a reading with the given lengths, and counts in the order of countNames.
func trafficOf(c broker.Counters, lengths reading) reading {
	for i, n := range [...]uint64{
		c[broker.Published], c[broker.Confirmed], c[broker.Returned], c[broker.Dropped], c[broker.Delivered], c[broker.DeliveredNoAck],
		c[broker.Got], c[broker.GotNoAck], c[broker.GotEmpty], c[broker.Redelivered], c[broker.Acked],
		c[broker.Delivered] + c[broker.DeliveredNoAck] + c[broker.Got] + c[broker.GotNoAck],
	} {
		lengths[placeCounts+i] = float64(n)
	}
	return lengths
}

const maxSamples = 1000

// window is the stretch of history that a request asks for, if any.
type window struct{ ageMillis, stepMillis int64 }

func (w *window) parse(r *request, prefix string) error {
	if len(r.query) == 0 {
		return nil
	}
	age, badAge := r.number(prefix+"_age", 0, 0, math.MaxInt32)
	step, badStep := r.number(prefix+"_incr", int(sampleInterval.Seconds()), 1, math.MaxInt32)
	if err := cmp.Or(badAge, badStep); err != nil {
		return err
	}
	if age/step > maxSamples {
		return fmt.Errorf("%s_age and %[1]s_incr ask for %d samples, and the limit is %d", prefix, age/step, maxSamples)
	}
	*w = window{int64(age) * 1000, int64(step) * 1000}
	return nil
}

// trend is a reading taken for this request, and the series whose sum is its past.
type trend struct {
	now         reading
	past        []series
	sinceMillis int64 // where rates are measured from
	startMillis int64
}

func (t *trend) at(millis int64) (sum reading) {
	for _, s := range t.past {
		sum.add(s.at(millis))
	}
	return sum
}

// rates returns each place's change a second over the last five to ten seconds.
func (t *trend) rates() reading {
	rates, seconds := t.at(t.sinceMillis), rateSeconds(t.sinceMillis)
	for i := range rates {
		rates[i] = perSecond(t.now[i]-rates[i], seconds)
	}
	return rates
}

func rateSeconds(sinceMillis int64) float64 {
	return max(time.Since(time.UnixMilli(sinceMillis)), sampleInterval).Seconds()
}

func perSecond(change, seconds float64) float64 { return math.Round(change/seconds*10) / 10 }

type sample struct {
	Sample    float64 `json:"sample"`
	Timestamp int64   `json:"timestamp"`
}

// details is the history of one figure.
type details struct {
	Rate    float64  `json:"rate"`
	Samples []sample `json:"samples,omitempty"` // newest first
	*averages
}

type averages struct {
	Value float64 `json:"avg"`
	Rate  float64 `json:"avg_rate"`
}

// points returns the present reading and the earlier ones in a window, newest first.
func (t *trend) points(w window) (points []point) {
	if w.ageMillis == 0 {
		return nil
	}
	now := time.Now().UnixMilli()
	points = append(points, newPoint(now, t.now))
	// Counted from a sampling, so that each step holds the same number of them.
	for at := t.sinceMillis; at >= max(now-w.ageMillis, t.startMillis-sampleInterval.Milliseconds()/2); at -= w.stepMillis {
		if at < now {
			points = append(points, newPoint(at, t.at(at+sampleInterval.Milliseconds()/2)))
		}
	}
	return points
}

// describe adds the figures from a place onwards to an object, each with its history.
func (t *trend) describe(into object, place int, names []string, w window) object {
	rates, points := t.rates(), t.points(w)
	for i, name := range names {
		d := details{Rate: rates[place+i]}
		var sum float64
		for _, p := range points {
			value := p.reading()[place+i]
			d.Samples = append(d.Samples, sample{value, p.atMillis})
			sum += value
		}
		if n := len(points); n > 1 {
			newest, oldest := d.Samples[0], d.Samples[n-1]
			d.averages = &averages{sum / float64(n), (newest.Sample - oldest.Sample) * 1000 / float64(newest.Timestamp-oldest.Timestamp)}
		}
		into[name], into[name+"_details"] = t.now[place+i], d
	}
	return into
}

// wantsTraffic reports whether the columns hold anything but the lengths that describeTraffic adds.
func (c columns) wantsTraffic() bool {
	return c.wants("message_stats") || slices.ContainsFunc(lengthNames, func(name string) bool { return c.wants(name + "_details") })
}

// describeTraffic adds lengths to one object, and message_stats to another unless nothing has happened yet.
func (t *trend) describeTraffic(r *request, lengths, parent object) {
	if r.flag("disable_stats") {
		for i, name := range lengthNames {
			lengths[name] = t.now[i]
		}
		return
	}
	t.describe(lengths, placeMessages, lengthNames, r.lengths)
	if trafficOf(broker.Counters{}, t.now) != t.now {
		parent["message_stats"] = t.describe(object{}, placeCounts, countNames, r.messageRates)
	}
}

// withoutFineStats adds the lists that RabbitMQ fills only in its detailed rates_mode, which is not offered.
func withoutFineStats(described object, lists ...string) object {
	for _, name := range lists {
		described[name] = []object{}
	}
	return described
}
