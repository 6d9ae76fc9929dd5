package router

import (
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

type headersModel struct {
	conditions []Condition
	matchAll   bool
}

func (m headersModel) matches(fields []Field) bool {
	met := 0
	for _, c := range m.conditions {
		i := slices.IndexFunc(fields, func(f Field) bool { return string(f.Name) == c.Name })
		if i >= 0 && (c.AnyValue || string(fields[i].Value) == c.Value) {
			met++
		}
	}
	if m.matchAll {
		return met == len(m.conditions)
	}
	return met > 0
}

func TestHeadersAgreeWithScan(t *testing.T) {
	names, values := rapid.SampledFrom([]string{"a", "b", "", "a=", "#"}), rapid.SampledFrom([]string{"", "=", "1"})
	conditions := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Condition {
		return Condition{names.Draw(t, "name"), values.Draw(t, "value"), rapid.Bool().Draw(t, "any value")}
	}), 0, 4)
	messages := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Field {
		return Field{[]byte(names.Draw(t, "name")), []byte(values.Draw(t, "value"))}
	}), 0, 7)
	rapid.Check(t, func(t *rapid.T) {
		var headers Headers[int]
		bound := map[int]headersModel{}
		t.Repeat(map[string]func(*rapid.T){
			"rebind": func(t *rapid.T) {
				target := rapid.IntRange(0, 20).Draw(t, "target")
				headers.Unbind(target)
				bound[target] = headersModel{conditions.Draw(t, "conditions"), rapid.Bool().Draw(t, "all")}
				headers.Bind(bound[target].conditions, bound[target].matchAll, target)
			},
			"": func(t *rapid.T) {
				fields := messages.Draw(t, "fields")
				var got [2][]int
				var routers sync.WaitGroup
				for i := range got {
					routers.Go(func() { got[i] = headers.Route(nil, fields) })
				}
				routers.Wait()
				for _, targets := range got {
					expectTargets(t, targets, bound, func(m headersModel) bool { return m.matches(fields) })
				}
			},
		})
		x := headers.index
		for target := range bound {
			headers.Unbind(target)
		}
		if headers.index != nil || x != nil && x.trie.nodes+len(x.trie.words)+len(x.trie.edges)+len(x.nameUses) > 0 {
			t.Fatalf("kept %+v", x)
		}
	})
}
