package segment

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// meanWait plays requests that come at the given times against commits that each take commitTime, and
// returns the mean time from a request to its answer, in commits. After the nth answer of a commit,
// its client asks again in again(n), unless that is negative.
func meanWait(commitTime time.Duration, coming []time.Duration, bytes func() int64, again func(n int) time.Duration) float64 {
	var (
		g           Gatherer
		now, waited time.Duration
		waiting     []time.Duration
		answers     int
	)
	at := time.Unix(0, 0).Add
	arrive := func() {
		now = max(now, coming[0])
		waiting, coming = append(waiting, now), coming[1:]
		g.Ask(at(now), bytes())
	}
	for commits := 0; commits < 2000 && len(coming)+len(waiting) > 0; commits++ {
		for len(waiting) == 0 || len(coming) > 0 && coming[0] <= now+g.Hold(at(now)) {
			arrive()
		}
		now += g.Hold(at(now))
		g.Begin()
		covered, end := waiting, now+commitTime
		for waiting = nil; len(coming) > 0 && coming[0] < end; {
			arrive()
		}
		now = end
		g.End(at(now), commitTime)
		for n, asked := range covered {
			waited += now - asked
			answers++
			if pause := again(n); pause >= 0 {
				i, _ := slices.BinarySearch(coming, now+pause)
				coming = slices.Insert(coming, i, now+pause)
			}
		}
	}
	return float64(waited) / float64(answers) / float64(commitTime)
}

func TestClientsThatComeStraightBackWaitForOneCommit(t *testing.T) {
	for _, commitTime := range []time.Duration{200 * time.Microsecond, 2500 * time.Microsecond, 50 * time.Millisecond} {
		for _, clients := range []int{2, 5, 64} {
			spacing := commitTime / 5 / time.Duration(clients)
			var first []time.Duration
			for n := range clients {
				first = append(first, time.Duration(n)*spacing)
			}
			again := func(n int) time.Duration { return commitTime/10 + time.Duration(n)*spacing }
			if wait := meanWait(commitTime, first, func() int64 { return 300 }, again); wait > 1.15 {
				t.Errorf("%d clients waited for %.2f commits of %v", clients, wait, commitTime)
			}
		}
	}
}

func TestLoneClientIsNeverHeld(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	bytes := func() int64 { return random.Int64N(minRequestBytes) }
	again := func(int) time.Duration { return 50 * time.Microsecond }
	if wait := meanWait(2*time.Millisecond, []time.Duration{0}, bytes, again); wait != 1 {
		t.Errorf("it waited for %.3f commits", wait)
	}
}

// With no hold at all, such a load waits for a commit and a half.
func TestLoadThatIgnoresItsAnswersIsHardlyHeld(t *testing.T) {
	const commitTime = 2 * time.Millisecond
	random := rand.New(rand.NewPCG(1, 2))
	for _, perCommit := range []float64{0.1, 1, 2, 5, 50} {
		coming := make([]time.Duration, 10_000)
		for i := 1; i < len(coming); i++ {
			coming[i] = coming[i-1] + time.Duration(random.ExpFloat64()/perCommit*float64(commitTime))
		}
		wait := meanWait(commitTime, coming, func() int64 { return 300 }, func(int) time.Duration { return -1 })
		if wait > 1.65 {
			t.Errorf("%v requests a commit waited for %.2f commits", perCommit, wait)
		}
	}
}

func TestStallIsForgottenAfterOneCommit(t *testing.T) {
	var g Gatherer
	now := time.Unix(0, 0)
	for _, took := range append(slices.Repeat([]time.Duration{time.Millisecond}, 50), 10*time.Second, time.Millisecond) {
		g.Ask(now, 300)
		g.Begin()
		now = now.Add(took)
		g.End(now, took)
	}
	if hold := g.Hold(now); hold == 0 || hold > 2*time.Millisecond {
		t.Errorf("the next commit is held for %v", hold)
	}
}
