package ladder

import (
	"fmt"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// maxRetry is the longest that a client is told to wait, so that it soon notices a pardon.
const maxRetry = 5 * time.Second

// A Penalty is a verdict as the gate applies it. It is immutable but for its throttle.
type Penalty struct {
	admin.Verdict
	Throttle ratelimit.Bucket // what the identity may publish at the step [admin.Throttled]
}

// Active reports whether the step has yet to end. A nil Penalty is not active.
func (p *Penalty) Active(now time.Time) bool { return p != nil && now.Before(p.Until) }

// Binds reports whether the penalty applies to events of a type.
func (p *Penalty) Binds(eventType string) bool { return p.wide() || event.Includes(p.Type, eventType) }

// wide reports whether the penalty applies to all of the identity's types.
func (p *Penalty) wide() bool { return p.Rule == admin.RuleFlood || p.Step == admin.Listed }

// Take returns how many of some events the penalty lets through now, and the refusal of the rest, if any.
// If they are atomic, that is all or none.
func (p *Penalty) Take(now time.Time, events int, atomic bool) (allowed int, _ *wire.Refusal) {
	wait := p.Until.Sub(now)
	if p.Step == admin.Throttled {
		throttle := ratelimit.Budget{&p.Throttle}
		available, _ := throttle.Available(now)
		least := 1
		if atomic {
			least = events
		}
		if available >= least {
			allowed = min(available, events)
			throttle.Charge(now, allowed, 0)
		}
		if least <= throttle.Burst() {
			wait, _ = throttle.Wait(now, least, 0)
		}
	}
	if allowed == events {
		return allowed, nil
	}
	return allowed, p.Refusal(wait)
}

// Refusal tells a publisher to come back after wait, if that is soon.
func (p *Penalty) Refusal(wait time.Duration) *wire.Refusal {
	step, why := string(p.Step), p.Why
	if !p.wide() {
		step += " on the type " + p.Type
	}
	// The admin's grounds may quote other publishers, or tell of subscribers' reports.
	if p.Confirmed {
		why = "an admin confirmed that it sent spam"
	}
	text := fmt.Sprintf("this identity is %s until %s, since %s; stop that, or ask the operator to run `weir unban`", step, p.Until.UTC().Format(time.RFC3339), why)
	if p.Observed {
		text = fmt.Sprintf("this identity would be %s until %s, since %s", step, p.Until.UTC().Format(time.RFC3339), why)
	}
	wait = min(wait, maxRetry)
	switch {
	case p.Step == admin.Listed:
		return wire.Refuse(wire.Listed, "%s", text)
	case p.Rule == admin.RuleFlood:
		return wire.Defer(wire.Rate, wait, "%s", text)
	default:
		return wire.Defer(wire.Sweep, wait, "%s", text)
	}
}

// Mode is how the verdict acts under a policy, which may be newer than the verdict.
func (p *Penalty) Mode(policy *policies.Policy) policies.Mode {
	if p.Confirmed {
		return policies.Enforce
	}
	rules := policy.For(p.Type)
	mode := rules.Floodwatch
	if p.Rule == admin.RuleFlood {
		mode = rules.RateMode
	}
	if p.Observed && mode == policies.Enforce {
		return policies.Off // the identity starts afresh
	}
	return mode
}
