package policy

import "testing"

// 0.1.0 stored these keys unchecked, and a policy that does not parse keeps its data directory from opening.
func TestStoredPolicyWithBadFederationKeysFederatesNothing(t *testing.T) {
	for definition, federates := range map[string]bool{
		`{"federation-upstream":"a"}`:                                 true,
		`{"federation-upstream":7}`:                                   false,
		`{"federation-upstream-pattern":"("}`:                         false,
		`{"federation-upstream":"a","federation-upstream-set":"all"}`: false,
	} {
		p, err := Parse("p", []byte(`{"pattern":"","definition":`+definition+`}`), false)
		if err != nil || p.Federates() != federates {
			t.Errorf("%s: federates is %v, and the error %v", definition, p.Federates(), err)
		}
	}
}
