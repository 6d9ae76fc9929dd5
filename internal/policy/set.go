package policy

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
)

// Set is the policies and operator policies of one vhost. The zero value has none.
type Set struct {
	policies, operatorPolicies []*Policy // highest priority first
	last                       atomic.Pointer[derived]
}

// derived is settings and what they were made from.
type derived struct {
	from     sources
	settings *Settings
}

// shared lets queues that are alike, and are asked about one after another, have the same settings.
func (s *Set) shared(from sources) *Settings {
	last := s.last.Load()
	if last == nil || last.from.queueType != from.queueType || last.from.policy != from.policy ||
		last.from.operatorPolicy != from.operatorPolicy || !bytes.Equal(last.from.arguments, from.arguments) {
		last = &derived{from, newSettings(from)}
		s.last.Store(last)
	}
	return last.settings
}

// NewSet orders policies of both kinds.
func NewSet(all []*Policy) *Set {
	s := &Set{}
	for _, p := range slices.SortedFunc(slices.Values(all), byPriority) {
		if p.Operator {
			s.operatorPolicies = append(s.operatorPolicies, p)
		} else {
			s.policies = append(s.policies, p)
		}
	}
	return s
}

func byPriority(a, b *Policy) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
}

// Queue returns what is in force on a queue.
func (s *Set) Queue(name string, arguments proto.Table) (settings *Settings) {
	t := TypeOf(arguments)
	arguments = arguments.Without("x-queue-type")
	suits := func(p *Policy) bool { return p.suits(t) }
	policies, err := candidates(s.policies, name, suits)
	operatorPolicies, operatorErr := candidates(s.operatorPolicies, name, suits)
	if t == Classic && len(arguments) == 0 && policies[0] == nil && operatorPolicies[0] == nil {
		return Plain
	}
	if err == nil && operatorErr == nil {
		return s.shared(sources{t, arguments, policies[0], operatorPolicies[0]})
	}
	for _, policy := range policies {
		for _, operatorPolicy := range operatorPolicies {
			possible := newSettings(sources{t, arguments, policy, operatorPolicy})
			if settings == nil {
				settings = possible
			} else {
				settings.hedge(possible)
			}
		}
	}
	settings.Undecided = cmp.Or(operatorErr, err)
	return settings
}

// ExchangeSettings is what is in force on an exchange.
type ExchangeSettings struct {
	Policy *Policy
	// Alternate is where unroutable messages go, if HasAlternate.
	Alternate    string
	HasAlternate bool
	// Undecided is as in [Settings]. The exchange then has the first alternate that any possible policy gives.
	Undecided error
}

// Exchange returns what is in force on an exchange.
func (s *Set) Exchange(name string, arguments proto.Table) (settings ExchangeSettings) {
	policies, err := candidates(s.policies, name, func(p *Policy) bool {
		return name != "" && (p.ApplyTo == "all" || p.ApplyTo == "exchanges")
	})
	settings.Policy, settings.Undecided = policies[0], err
	alternate := field.Get(arguments, AlternateExchange)
	for _, p := range policies {
		if !given(alternate) {
			alternate = field.Get(p.table(), AlternateExchange)
		}
	}
	settings.Alternate, settings.HasAlternate = alternate.Text()
	return settings
}

// candidates returns the first eligible policy that matches a name, or else nil.
// Before that come any whose patterns timed out, and the error names the first of them.
func candidates(policies []*Policy, name string, eligible func(*Policy) bool) (possible []*Policy, undecided error) {
	for _, p := range policies {
		if !eligible(p) {
			continue
		}
		matches, err := p.pattern.Match(name)
		if matches {
			return append(possible, p), undecided
		}
		if err != nil {
			possible = append(possible, p)
			undecided = cmp.Or[error](undecided, refusal.New(refusal.Precondition, "cannot tell whether policy '%s' applies to '%s': %v", p.Name, name, err))
		}
	}
	return append(possible, nil), undecided
}
