package admin

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAPageIsThatPartOfTheSortedList(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		numbers, distinct := make([]float64, random.IntN(8*minSpareRows)), 1+random.IntN(1000)
		best := ranking[int]{wanted: rapid.IntRange(1, 3*minSpareRows).Draw(t, "wanted"), reverse: rapid.Bool().Draw(t, "reverse")}
		for i := range numbers {
			numbers[i] = float64(random.IntN(distinct))
			best.add(row[int]{key: sortKey{number: numbers[i]}})
		}
		if slices.Sort(numbers); best.reverse {
			slices.Reverse(numbers)
		}
		numbers = numbers[:min(best.wanted, len(numbers))]
		skip := rapid.IntRange(0, len(numbers)).Draw(t, "skip")
		if got := best.from(skip); !slices.EqualFunc(got, numbers[skip:], func(r row[int], n float64) bool { return r.key.number == n }) {
			t.Fatalf("got %v, want %v", got, numbers[skip:])
		}
	})
}

// A large vhost is walked in another order than a small one, through buffers that earlier walks have used.
func TestEveryQueueOfALargeVHostIsWalkedOnce(t *testing.T) {
	const queues = 20_000
	_, v := sampledByHand(t, queues)
	for range v.AllQueues() {
		break
	}
	for range 2 {
		seen, walked := map[string]bool{}, 0
		for q := range v.AllQueues() {
			seen[q.Name()] = true
			walked++
		}
		if len(seen) != queues || walked != queues {
			t.Errorf("%d steps found %d of %d queues", walked, len(seen), queues)
		}
	}
}

func TestFiltersAgreeWithPlainSearches(t *testing.T) {
	names := []string{"", "Orders.EU", "orders.eu", "bord", "ab", "abab", "task", "taſK", "ÉTÉ", "été", "\xffAb"}
	for _, text := range []string{"ORD", `^orders\.`, "(ab)+$", "x?ab", "(ord)*b", "ord|ab", "(?-i)EU", "ſk", "task", "é", "[a-c]{2}", "(orders){0}"} {
		plain, err := newNameFilter(text, false)
		must(t, err)
		pattern, err := newNameFilter(text, true)
		must(t, err)
		for _, name := range names {
			if want := strings.Contains(strings.ToLower(name), strings.ToLower(text)); plain.keeps(name) != want {
				t.Errorf("the text %q keeps %q: %v", text, name, !want)
			}
			if want := regexp.MustCompile("(?i)" + text).MatchString(name); pattern.keeps(name) != want {
				t.Errorf("the pattern %q keeps %q: %v", text, name, !want)
			}
		}
	}
}
