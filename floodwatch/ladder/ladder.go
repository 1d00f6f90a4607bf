// Package ladder escalates the penalty of an identity that keeps flooding or sending spam: each
// verdict moves it one step up, from throttled to quarantined to listed. An identity climbs
// separately for flooding and for each type on which an admin confirms spam.
//
// It is part of weir's implementation, and its API may change in any release.
package ladder

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// maxVerdicts bounds the ladder, and its queue. A full ladder forgets the verdicts whose step
// has ended. A verdict that finds the queue full still binds, but only until the relay stops.
const maxVerdicts = 1 << 16

// These keep the verdicts on one identity within one record of the store. Past maxTypes,
// the verdict that ends first is forgotten.
const (
	maxTypes = 100
	maxWhy   = 300 // characters
)

// A Ladder holds the latest verdicts on each identity that has had any. It is safe for concurrent use.
type Ladder struct {
	policy   *atomic.Pointer[policies.Policy]
	detector *floodwatch.Detector
	version  atomic.Uint64
	queued   chan struct{}

	mu        sync.Mutex
	penalties map[identity.ID]Penalties
	queue     []identity.ID // with a new verdict, which has yet to be stored
}

// New returns an empty ladder, with a new detector.
func New(policy *atomic.Pointer[policies.Policy]) *Ladder {
	return &Ladder{policy: policy, detector: floodwatch.NewDetector(), queued: make(chan struct{}, 1), penalties: map[identity.ID]Penalties{}}
}

// Detector returns the detector of sweeps whose evidence a pardon erases.
func (l *Ladder) Detector() *floodwatch.Detector { return l.detector }

// Version changes with every verdict and pardon, so a connection can keep the result of
// [Ladder.Penalties] without taking the lock for each packet.
func (l *Ladder) Version() uint64 { return l.version.Load() }

// Penalties returns an identity's latest penalties, which may have ended.
func (l *Ladder) Penalties(id identity.ID) Penalties {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.penalties[id]
}

// Verdicts returns the verdicts on an identity that are not yet forgotten, the hardest first.
func (l *Ladder) Verdicts(now time.Time, id identity.ID) (verdicts []admin.Verdict) {
	for _, p := range l.Penalties(id) {
		if now.Before(p.Forget) {
			verdicts = append(verdicts, p.Verdict)
		}
	}
	Sort(now, verdicts)
	return verdicts
}

// AsEnforced returns a verdict as the policy now has it act: it is observed unless it binds.
func (l *Ladder) AsEnforced(v admin.Verdict) admin.Verdict {
	// The last step is a listing, which binds under any mode of the gate that passed it.
	if v.Step != admin.Listed && (&Penalty{Verdict: v}).Mode(l.policy.Load()) != policies.Enforce {
		v.Observed = true
	}
	return v
}

// Verdict returns the hardest verdict on an identity, whose step may have ended.
func (l *Ladder) Verdict(now time.Time, id identity.ID) (admin.Verdict, bool) {
	if verdicts := l.Verdicts(now, id); len(verdicts) > 0 {
		return verdicts[0], true
	}
	return admin.Verdict{}, false
}

// Escalate puts an identity one step above where it was for flooding, or for spam of the verdict's
// type. It fills in the verdict's step and times, and queues the identity for [Ladder.Take].
// An observed verdict does not replace an enforced one that is still active: Escalate then
// returns the old penalty and false.
func (l *Ladder) Escalate(v admin.Verdict) (_ *Penalty, escalated bool) {
	rules := &l.policy.Load().Ladder
	v.Confirmed = v.Rule == admin.RuleSweep && !v.Observed
	v.Why = fmt.Sprintf("%.*s", maxWhy, v.Why)
	l.mu.Lock()
	defer l.mu.Unlock()
	var lasts policies.Duration
	// What was only observed or suspected does not make a proven offence a repeat.
	switch last := l.penalties[v.ID].Like(&v); {
	case v.Observed && last.Active(v.Time) && !last.Observed:
		return last, false
	case last == nil || !v.Time.Before(last.Forget) || !proven(&last.Verdict) && proven(&v):
		v.Step, lasts = admin.Throttled, rules.Throttle
	case last.Step == admin.Throttled:
		v.Step, lasts = admin.Quarantined, rules.Quarantine
	default:
		v.Step, lasts = admin.Listed, rules.List
	}
	v.Until = v.Time.Add(time.Duration(lasts))
	v.Forget = v.Until.Add(time.Duration(rules.Memory))
	if len(l.queue) < maxVerdicts {
		l.queue = append(l.queue, v.ID)
	}
	async.Wake(l.queued)
	return l.put(v), true
}

// Restore puts back a stored verdict as it is.
func (l *Ladder) Restore(v admin.Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.put(v)
}

func (l *Ladder) put(v admin.Verdict) *Penalty {
	p := &Penalty{Verdict: v}
	p.Throttle.SetLimit(v.Time, ratelimit.Limit{Events: l.policy.Load().Ladder.ThrottleEvents})
	if old := l.penalties[v.ID]; len(l.penalties) < maxVerdicts || old != nil {
		l.penalties[v.ID] = old.with(p)
		l.version.Add(1)
	}
	return p
}

// Queued has a value while [Ladder.Take] has something to return. It is for one reader.
func (l *Ladder) Queued() <-chan struct{} { return l.queued }

// Take dequeues up to most of the identities that have a new verdict, oldest first.
func (l *Ladder) Take(most int) []identity.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.queue), most)
	ids := l.queue[:n:n]
	l.queue = l.queue[n:]
	if len(l.queue) > 0 {
		async.Wake(l.queued)
	}
	return ids
}

// Pardon takes an identity off the ladder, and makes the detector forget the evidence against it.
func (l *Ladder) Pardon(id identity.ID) {
	l.detector.Forgive(id.String())
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.penalties, id)
	l.version.Add(1)
}

// Prune drops the verdicts that no longer count towards a repeat.
func (l *Ladder) Prune(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	full := len(l.penalties) >= maxVerdicts
	over := func(p *Penalty) bool { return !now.Before(p.Forget) || full && !p.Active(now) }
	for id, all := range l.penalties {
		if !slices.ContainsFunc(all, over) {
			continue
		}
		l.penalties[id] = slices.DeleteFunc(slices.Clone(all), over)
		if len(l.penalties[id]) == 0 {
			delete(l.penalties, id)
		}
	}
}
