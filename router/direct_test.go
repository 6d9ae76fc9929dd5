package router

import (
	"testing"

	"pgregory.net/rapid"
)

type keyMatcher interface {
	Bind(key string, target int)
	Unbind(key string, target int)
	Route(dst []int, key []byte) []int
}

type keyedFanout struct{ fanout Fanout[int] }

func (f *keyedFanout) Bind(_ string, target int)       { f.fanout.Bind(target) }
func (f *keyedFanout) Unbind(_ string, target int)     { f.fanout.Unbind(target) }
func (f *keyedFanout) Route(dst []int, _ []byte) []int { return f.fanout.Route(dst) }

// checkAgainstModel interleaves binds, unbinds and routes, then unbinds the rest.
func checkAgainstModel(t *rapid.T, m keyMatcher, keys *rapid.Generator[string], matches func(bound, key string) bool, afterBind func()) {
	bound := map[int]string{}
	targets := rapid.IntRange(0, 60)
	t.Repeat(map[string]func(*rapid.T){
		"bind": func(t *rapid.T) {
			for _, target := range rapid.SliceOfN(targets, 1, 20).Draw(t, "targets") {
				if _, ok := bound[target]; !ok {
					bound[target] = keys.Draw(t, "binding")
					m.Bind(bound[target], target)
					afterBind()
				}
			}
		},
		"unbind": func(t *rapid.T) {
			for _, target := range rapid.SliceOfN(targets, 1, 10).Draw(t, "targets") {
				m.Unbind(bound[target], target)
				delete(bound, target)
			}
		},
		"": func(t *rapid.T) {
			for _, key := range rapid.SliceOfN(keys, 1, 5).Draw(t, "keys") {
				got := routeRepeatedly(t, m, key)
				expectTargets(t, got, bound, func(b string) bool { return matches(b, key) })
			}
		},
	})
	for target, key := range bound {
		m.Unbind(key, target)
	}
}

func TestDirectMatchesEqualKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var direct Direct[int]
		checkAgainstModel(t, &direct, rapid.SampledFrom([]string{"", "a", "#"}), func(bound, key string) bool { return bound == key }, func() {})
		if direct.byKey != nil {
			t.Fatalf("kept %v", direct.byKey)
		}
	})
}

func TestFanoutMatchesEveryKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkAgainstModel(t, new(keyedFanout), rapid.StringN(0, 1, 4), func(_, _ string) bool { return true }, func() {})
	})
}
