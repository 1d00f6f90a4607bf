package admission

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

const (
	// maxVerdicts bounds the ladder. At the bound, those whose step has ended are forgotten.
	maxVerdicts = 1 << 16
	// sweepRetry is the longest that a client is told to wait, so that it soon
	// notices a pardon.
	sweepRetry = 5 * time.Second
)

// A ladder holds the latest verdict on each identity that has had one.
type ladder struct {
	version atomic.Uint64 // lets a connection keep its rung without taking the lock

	mu    sync.Mutex
	rungs map[identity.ID]*rung
}

// A rung is immutable but for its throttle.
type rung struct {
	admin.Verdict
	throttle ratelimit.Bucket
}

func (r *rung) holds(now time.Time) bool { return r != nil && now.Before(r.Until) }

// refusal tells a publisher to come back after wait, if that is soon.
func (r *rung) refusal(wait time.Duration) *wire.Refusal {
	text := fmt.Sprintf("this identity is %s until %s, since %s; stop that, or ask the operator to run `weir unban`", r.Step, r.Until.UTC().Format(time.RFC3339), r.Why)
	switch wait = min(wait, sweepRetry); {
	case r.Step == admin.Listed:
		return wire.Refuse(wire.Listed, "%s", text)
	case r.Rule == admin.RuleFlood:
		return wire.Defer(wire.Rate, wait, "%s", text)
	default:
		return wire.Defer(wire.Sweep, wait, "%s", text)
	}
}

// mode is how the verdict acts under a policy, which may be newer than the verdict.
func (r *rung) mode(policy *policies.Policy) policies.Mode {
	rules := policy.For(r.Type)
	mode := rules.Floodwatch
	if r.Rule == admin.RuleFlood {
		mode = rules.RateMode
	}
	if r.Observed && mode == policies.Enforce {
		return policies.Off // the identity starts afresh
	}
	return mode
}

func (l *ladder) find(id identity.ID) *rung {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rungs[id]
}

// climb puts an identity one step above where it was.
func (l *ladder) climb(v admin.Verdict, rules *policies.Ladder) *rung {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lasts policies.Duration
	// What was only observed is not held against an identity once the gate enforces.
	switch last := l.rungs[v.ID]; {
	case v.Observed && last.holds(v.Time) && !last.Observed:
		return last
	case last == nil || !v.Time.Before(last.Forget) || last.Observed && !v.Observed:
		v.Step, lasts = admin.Throttled, rules.Throttle
	case last.Step == admin.Throttled:
		v.Step, lasts = admin.Quarantined, rules.Quarantine
	default:
		v.Step, lasts = admin.Listed, rules.List
	}
	v.Until = v.Time.Add(time.Duration(lasts))
	v.Forget = v.Until.Add(time.Duration(rules.Memory))
	return l.put(v, rules)
}

func (l *ladder) put(v admin.Verdict, rules *policies.Ladder) *rung {
	r := &rung{Verdict: v}
	r.throttle.SetLimit(v.Time, ratelimit.Limit{Events: rules.ThrottleEvents})
	if l.rungs == nil {
		l.rungs = map[identity.ID]*rung{}
	}
	if len(l.rungs) < maxVerdicts || l.rungs[v.ID] != nil {
		l.rungs[v.ID] = r
		l.version.Add(1)
	}
	return r
}

func (l *ladder) sweep(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	full := len(l.rungs) >= maxVerdicts
	maps.DeleteFunc(l.rungs, func(_ identity.ID, r *rung) bool { return !now.Before(r.Forget) || full && !r.holds(now) })
}

// Verdict returns the latest verdict on an identity, whose step may have ended.
func (g *Gate) Verdict(now time.Time, id identity.ID) (admin.Verdict, bool) {
	if r := g.ladder.find(id); r != nil && now.Before(r.Forget) {
		return r.Verdict, true
	}
	return admin.Verdict{}, false
}

// Recall puts back a verdict from before a restart.
func (g *Gate) Recall(v admin.Verdict) {
	g.ladder.mu.Lock()
	defer g.ladder.mu.Unlock()
	g.ladder.put(v, &g.Policy().Ladder)
}

// Pardon takes an identity off the ladder, and forgets the evidence against it.
func (g *Gate) Pardon(id identity.ID) {
	g.detector.Forgive(id.String())
	g.ladder.mu.Lock()
	defer g.ladder.mu.Unlock()
	delete(g.ladder.rungs, id)
	g.ladder.version.Add(1)
}
