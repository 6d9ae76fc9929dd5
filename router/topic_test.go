package router

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func splitWords(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || len(key) > 0 && wordsMatch(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
}

func topicMatches(pattern, key string) bool { return wordsMatch(splitWords(pattern), splitWords(key)) }

// routeRepeatedly routes often enough to move every word from the trie to the
// automaton, and checks that the order stays and that dst is appended to.
func routeRepeatedly(t *rapid.T, m keyMatcher, key string) []int {
	first := m.Route(nil, []byte(key))
	for range 8 {
		if again := m.Route([]int{-1}, []byte(key)); again[0] != -1 || !slices.Equal(again[1:], first) {
			t.Fatalf("%q routed to %v, then %v", key, first, again)
		}
	}
	return first
}

func TestTopicAgreesWithRecursiveMatcher(t *testing.T) {
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "*", "#", "b", "", "a*", "long-word", "long-ward"}), 0, 6),
		func(words []string) string { return strings.Join(words, ".") })
	for _, maxBytes := range []int{0, 1500, maxAutomatonBytes} {
		t.Run(fmt.Sprint(maxBytes, " bytes"), rapid.MakeCheck(func(t *rapid.T) {
			var topic Topic[int]
			checkAgainstModel(t, &topic, keys, topicMatches, func() {
				topic.patterns.maxBytes, topic.patterns.lessonMask = maxBytes, 0
			})
			if topic.patterns != nil {
				t.Fatalf("kept %d nodes", topic.patterns.trie.nodes)
			}
		}))
	}
}

func TestTopicCornerCases(t *testing.T) {
	for _, c := range []struct {
		pattern, key string
		matches      int
	}{
		{"", "", 1}, {"#", "", 1}, {"#.#", "", 1}, {"*", "", 0}, {"#.*", "", 0}, {"", ".", 0},
		{"*.*", ".", 1}, {"a.*", "a.", 1}, {"a", "a.", 0}, {"a.*.b", "a..b", 1},
		{"a", "*", 0}, {"a", "#", 0}, {"*", "#", 1}, {"#", "#", 1}, {"a*", "ab", 0},
		{strings.Repeat("#.", 127) + "b", strings.Repeat("a.", 127) + "a", 0},
		{strings.Repeat("#.a.", 63) + "#", strings.Repeat("a.", 127) + "a", 1},
	} {
		var topic Topic[int]
		topic.Bind(c.pattern, 1)
		if got := topic.Route(nil, []byte(c.key)); len(got) != c.matches {
			t.Errorf("%q routed %q to %v, want %d matches", c.pattern, c.key, got, c.matches)
		}
	}
}

func TestExplodingPatternStaysWithinMemoryBound(t *testing.T) {
	pattern := "#.a" + strings.Repeat(".*", 24)
	var topic Topic[int]
	topic.Bind(pattern, 1)
	topic.patterns.lessonMask = 0
	before := liveBytes()
	random := rand.New(rand.NewPCG(1, 2))
	words := make([]string, 40)
	for range 10_000 {
		for i := range words {
			words[i] = []string{"a", "b"}[random.IntN(2)]
		}
		key := strings.Join(words, ".")
		if got := topic.Route(nil, []byte(key)); (len(got) == 1) != topicMatches(pattern, key) {
			t.Fatalf("%q routed to %v", key, got)
		}
	}
	if grown := liveBytes() - before; grown > 2*automatonBaseBytes {
		t.Errorf("routing kept %d bytes", grown)
	}
	if !topic.patterns.automaton.Load().full.Load() {
		t.Error("the bound was never reached")
	}
}

func TestPairsOfIdsDoNotMultiplyStates(t *testing.T) {
	topic, keys := topicWorkload(true)
	topic.patterns.lessonMask = 0
	for _, key := range keys {
		if got := topic.Route(nil, key); len(got) != 1 {
			t.Fatalf("%q routed to %v", key, got)
		}
	}
	if a := topic.patterns.automaton.Load(); a.full.Load() || len(a.states) > 2*workloadBindings || a.transitions > workloadBindings {
		t.Errorf("%d states and %d transitions for %d bindings", len(a.states), a.transitions, workloadBindings)
	}
}

func TestUnbindFreesWordsAndNodes(t *testing.T) {
	var topic Topic[int]
	topic.Bind("kept", 0)
	before := liveBytes()
	for n := range 20_000 {
		key := fmt.Sprintf("kept.%d.*.kept.#", n)
		topic.Bind(key, 1)
		topic.Route(nil, []byte(key))
		topic.Unbind(key, 1)
	}
	if grown := liveBytes() - before; grown > 100<<10 {
		t.Errorf("churn kept %d bytes", grown)
	}
	runtime.KeepAlive(&topic)
}

func TestConcurrentRoutesShareOneAutomaton(t *testing.T) {
	topic, keys := topicWorkload(true)
	topic.patterns.lessonMask = 0
	keys = keys[:2000]
	want := make([][]int, len(keys))
	for i, key := range keys {
		want[i] = topic.Route(nil, key)
	}
	for round := range 5 {
		topic.Bind(fmt.Sprint("round.", round), -1-round)
		var routers sync.WaitGroup
		for range 4 {
			routers.Go(func() {
				for i, key := range keys {
					if got := topic.Route(nil, key); !slices.Equal(got, want[i]) {
						t.Errorf("%q routed to %v, want %v", key, got, want[i])
						return
					}
				}
			})
		}
		routers.Wait()
	}
}
