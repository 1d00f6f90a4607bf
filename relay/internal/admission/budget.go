package admission

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// maxHold is the longest that a packet waits its turn at a budget which others
// drained after its credit was granted. It is below the shortest silence that
// ends a connection.
const maxHold = 2 * time.Second

// A purse is a connection's view of the budgets that it shares.
type purse struct {
	budget     ratelimit.Budget // the identity, its sponsors, its network
	meter      ratelimit.Meter
	publishing bool
}

// Credit returns the first credit of an identified peer.
func (p *Peer) Credit(now time.Time) wire.Credit {
	return p.credit(now, p.gate.Policy().RateLimit.Mode, p.purse.budget)
}

func (p *Peer) credit(now time.Time, mode policies.Mode, budget ratelimit.Budget) wire.Credit {
	if mode != policies.Enforce {
		budget = nil
	}
	c := p.purse.meter.Grant(now, budget, int(p.party.publishers.Load()))
	return wire.NewCredit(c.Events, c.Bytes, c.Wait)
}

// budgetFor adds the type's own bucket, if the policy gives it one.
func (p *Peer) budgetFor(now time.Time, rules *policies.Rules) ratelimit.Budget {
	if rules.Rate == (policies.Limit{}) || p.cred.Has(identity.RoleAdmin) {
		return p.purse.budget
	}
	p.party.mu.Lock()
	defer p.party.mu.Unlock()
	b := p.party.typeBudget[rules.RateType]
	if b == nil {
		if p.party.typeBudget == nil {
			p.party.typeBudget = map[string]*ratelimit.Bucket{}
		}
		b = new(ratelimit.Bucket)
		p.party.typeBudget[rules.RateType] = b
	}
	b.SetLimit(now, narrowest(identity.Allowance{}, rules.Rate))
	return append(slices.Clip(p.purse.budget), b)
}

// checkBudget refuses, for now, a packet that the budget cannot pay for soon.
func (t *turn) checkBudget() bool {
	mode := t.rules.RateMode
	if mode == policies.Off {
		return true
	}
	events := t.end - t.start
	wait, slowest := t.budget.Wait(t.now, events, t.burst.bytes(t.start, t.end))
	if mode == policies.Observe {
		if t.free = wait > 0 || events > t.budget.Burst(); t.free {
			t.peer.note(mode, t.overBudget(wait, slowest), t.burst.Type, events)
		}
		return true
	}
	switch {
	case !t.inCredit:
		t.ignore(wire.Defer(wire.Rate, wait, "the packet goes beyond this connection's credit; send only what the last ack allows"))
		return false
	case wait > maxHold:
		t.ignore(t.overBudget(wait, slowest))
		return false
	}
	// Credit can outdate a smaller burst, after a reload or on another type.
	t.end = min(t.end, t.start+t.budget.Burst())
	return true
}

func (t *turn) overBudget(wait time.Duration, slowest int) *wire.Refusal {
	var whose string
	switch {
	case slowest == 0:
		whose = "this identity's budget"
	case slowest <= len(t.peer.sponsors):
		whose = "the budget that this identity shares with others of its invite or issuer"
	case slowest < len(t.peer.purse.budget):
		whose = "the budget of this address's network"
	default:
		whose = "this identity's budget for the type " + t.rules.RateType
	}
	return wire.Defer(wire.Rate, wait, "%s is used up; send more slowly, or ask the operator for more", whose)
}

// charge comes after the signature check, so that a forgery costs its victim nothing.
func (t *turn) charge() {
	if t.rules.RateMode == policies.Off || t.free {
		return
	}
	hold := t.budget.Charge(t.now, t.end-t.start, t.burst.bytes(t.start, t.end))
	if hold > 0 && t.rules.RateMode == policies.Enforce {
		t.peer.out.Hold(hold)
		t.now = t.now.Add(hold)
	}
}

func (p *Peer) chargeChange(now time.Time, eventType string) *wire.Refusal {
	wait := spend(now, &p.party.changes)
	if wait == 0 {
		return nil
	}
	r := wire.Defer(wire.Rate, wait, "this identity changes subscriptions or advertisements too often; keep them for longer")
	return p.judge(p.gate.Policy().RateLimit.Mode, r, eventType, 0)
}
