package segment

import "time"

// Gatherer decides when a group commit starts. Clients that wait for a commit often send more as soon
// as they are answered. If the next commit starts at once they just miss it, and wait for two. So it is
// held until as much has been asked for as the last one answered, for a share of the time that one takes.
//
// It has no clock and no lock, and a commit may be anything that takes time. The zero value is ready.
type Gatherer struct {
	typical time.Duration // a moving average of how long a commit takes
	trust   int           // rises with each commit whose clients came straight back, and falls with each other

	endedAt time.Time // of the last commit
	askedAt time.Time // of the last request

	waiting  demand // for the next commit
	covered  demand // by the commit under way
	answered demand // by the last commit
	returned demand // asked for since that ended
	prompt   demand // asked for within half a commit's time of its end
}

// demand is a number of requests and their weight.
type demand struct{ requests, bytes int64 }

func (d *demand) add(more demand) {
	d.requests += more.requests
	d.bytes += more.bytes
}

const (
	// Small requests weigh alike, because their clients count messages and not bytes.
	minRequestBytes = 8 << 10
	// A crowd would spend more CPU on small commits than on its messages.
	crowd    = 8
	maxTrust = 8
)

// Ask notes a request for a commit, and the bytes written since the request before it.
func (g *Gatherer) Ask(now time.Time, bytes int64) {
	request := demand{1, max(bytes, minRequestBytes)}
	g.askedAt = now
	g.waiting.add(request)
	g.returned.add(request)
	if now.Sub(g.endedAt) <= g.typical/2 {
		g.prompt.add(request)
	}
}

// Hold returns how much longer the next commit should wait. Each request changes the answer.
func (g *Gatherer) Hold(now time.Time) time.Duration {
	missing := g.answered.bytes - g.returned.bytes
	if missing <= g.answered.bytes/32 {
		return 0
	}
	hold := g.patience() - now.Sub(g.endedAt)
	if missing <= g.returned.bytes {
		// Most are back. After a pause, the rest are taken to have no more to send.
		hold = min(hold, g.typical/8-now.Sub(g.askedAt))
	}
	return max(hold, 0)
}

// patience returns the longest time from the end of one commit to the start of the next.
func (g *Gatherer) patience() time.Duration {
	switch {
	case g.trust > maxTrust/2:
		return g.typical
	case g.answered.requests >= crowd:
		return g.typical / 4
	}
	return 0
}

// Begin notes the start of a commit, which covers every request so far.
func (g *Gatherer) Begin() {
	g.covered.add(g.waiting)
	g.waiting = demand{}
}

// End notes the end of that commit, and how long it took.
func (g *Gatherer) End(now time.Time, took time.Duration) {
	// Of a load that does not wait for its answers, about half comes in half a commit's time.
	switch {
	case g.answered.requests == 0:
	case g.prompt.bytes > g.answered.bytes/8*5:
		g.trust = min(g.trust+1, maxTrust)
	default:
		g.trust = max(g.trust-1, 0)
	}
	g.typical += (took - g.typical) / 8
	g.typical = min(g.typical, 2*took) // one stall must not lengthen the holds that follow it
	g.endedAt = now
	g.answered = g.covered
	g.covered, g.returned, g.prompt = demand{}, demand{}, demand{}
}
