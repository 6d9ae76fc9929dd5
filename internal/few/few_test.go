package few

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMapAgreesWithABuiltInOne(t *testing.T) {
	keys, random := []string{"", "a", "b", "c"}, rand.New(rand.NewPCG(1, 2))
	byValue := func(a, b *int) int { return *a - *b }
	var m Map[string, int]
	model := make(map[string]*int)
	for step := range 2000 {
		if key := keys[random.IntN(len(keys))]; random.IntN(2) == 0 {
			m.Put(key, &step)
			model[key] = &step
		} else {
			m.Delete(key)
			delete(model, key)
		}
		for _, key := range keys {
			if m.Get(key) != model[key] || GetBytes(&m, []byte(key)) != model[key] {
				t.Fatalf("step %d: %q has the wrong value", step, key)
			}
		}
		if !slices.Equal(slices.SortedFunc(m.Values(), byValue), slices.SortedFunc(maps.Values(model), byValue)) {
			t.Fatalf("step %d: the values differ", step)
		}
	}
}
