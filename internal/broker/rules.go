package broker

import (
	"bytes"
	"cmp"

	"github.com/leveretmq/leveret/internal/policy"
)

// rules is what a vhost's parameters come to. It is replaced whole, never changed.
type rules struct {
	policies *policy.Set
	limits   map[string]int64
}

// settings is what is in force on a queue. It is replaced whole, never changed.
type settings struct {
	*policy.Settings
	dedup *dedupState
}

var plainSettings = &settings{Settings: policy.Plain}

// compileRules reads the draft of the parameters.
func (v *VHost) compileRules() {
	var policies []*policy.Policy
	r := &rules{}
	for _, p := range v.parameters.draft {
		if p.policy != nil {
			policies = append(policies, p.policy)
		} else if p.Component == ComponentLimits {
			r.limits, _ = parseVHostLimits(p.Value) // checked when it was set
		}
	}
	r.policies = policy.NewSet(policies)
	v.rules.Store(r)
	v.quota.setLimit(r.limits)
}

// applyRules brings the exchanges and queues into line with the rules, one at a time so that nobody
// waits long. The caller holds Broker.administering.
func (v *VHost) applyRules() {
	policies := v.rules.Load().policies
	var undecided error
	for _, x := range v.Exchanges() {
		s := policies.Exchange(x.name, x.spec.Arguments)
		v.changes.hold(func() { v.topology.edit(func() { x.settings = s }) })
		undecided = cmp.Or(undecided, s.Undecided)
	}
	queues := v.Queues()
	v.eachQueue(queues, func(b *batch, q *Queue) {
		q.applyPolicies(b, policies)
		undecided = cmp.Or(undecided, q.settings.Load().Undecided)
	})
	// Only now, because what a queue drops may go to another.
	v.eachQueue(v.withHiddenQueues(queues), func(b *batch, q *Queue) { q.lockAndAdvance(b) })
	v.broker.parameterWatchers.wake()
	if undecided != nil {
		const askAgainMillis = 10_000
		v.broker.logger.Warn("policies are applied cautiously for now", "vhost", v.name, "error", undecided)
		v.broker.workers.schedule(&v.job, v.broker.clock.now()+askAgainMillis)
	}
}

// applyPolicies matches the patterns, which may be many, without the draft: event loops wait for that.
func (q *Queue) applyPolicies(b *batch, policies *policy.Set) {
	arguments := q.Arguments()
	inForce := policies.Queue(q.name, arguments)
	q.vhost.changes.hold(func() {
		if !bytes.Equal(arguments, q.arguments) {
			inForce = policies.Queue(q.name, q.arguments)
		}
		q.configure(b, inForce)
	})
}

// eachQueue gives each of the queues a step. What they have to do beyond a small share is left to the workers.
func (v *VHost) eachQueue(queues []*Queue, work func(*batch, *Queue)) {
	for _, q := range queues {
		_ = v.broker.step(func(b *batch) error { // a panic has been logged
			b.left = stepBudget / 16
			work(b, q)
			return nil
		})
	}
}

func (v *VHost) step(*batch) {
	v.broker.administering.Lock()
	defer v.broker.administering.Unlock()
	v.applyRules()
}

// configure puts settings in force. The caller has the vhost's draft, and advances the queue afterwards.
func (q *Queue) configure(b *batch, inForce *policy.Settings) {
	s := plainSettings
	if d := q.dedupFor(b, inForce); inForce != policy.Plain {
		s = &settings{inForce, d}
	}
	q.Lock()
	defer q.Unlock()
	old := q.settings.Swap(s)
	if old.Expires != s.Expires {
		q.usedAt = b.now
	}
	if old.MessageTTL != s.MessageTTL {
		q.recheckBackoffs()
	}
	if s.dedup != nil { // its window may have shrunk
		q.wakeAt(b.now)
	}
	q.awaited = false
}

// ParsePolicy reads the value of a policy or operator policy parameter.
func ParsePolicy(p Parameter) (*policy.Policy, error) {
	return policy.Parse(p.Name, p.Value, p.Component == ComponentOperatorPolicy)
}
