//go:build !race

// The race detector makes sync.Pool drop items, which shows up as allocation.

package router

import "testing"

func TestRouteDoesNotAllocate(t *testing.T) {
	key := []byte("a.key.that.is.longer.than.any.buffer.on.the.stack")
	fields := []Field{{key, key}, {key[:1], key}}
	var (
		direct           Direct[int]
		fanout           keyedFanout
		learned, bounded Topic[int]
		headers          Headers[int]
	)
	keyed := []keyMatcher{&direct, &fanout, &learned, &bounded}
	for _, m := range keyed {
		m.Bind(string(key), 1)
		m.Bind("#.is.#", 2)
	}
	learned.patterns.lessonMask = 0
	bounded.patterns.lessonMask, bounded.patterns.maxBytes = 0, 0
	headers.Bind([]Condition{{Name: string(key), Value: string(key)}, {Name: "a", AnyValue: true}}, false, 1)
	var dst []int
	route := func() {
		dst = headers.Route(dst[:0], fields)
		for _, m := range keyed {
			dst = m.Route(dst, key)
		}
	}
	for range 100 {
		route()
	}
	if allocations := testing.AllocsPerRun(100, route); allocations != 0 || len(dst) != 8 {
		t.Errorf("%v allocations to route to %v", allocations, dst)
	}
}
