package admission

import (
	"net/netip"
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
	return p.credit(now, p.gate.Policy().RateLimit.Mode)
}

func (p *Peer) credit(now time.Time, mode policies.Mode) wire.Credit {
	budget := p.purse.budget
	if mode != policies.Enforce {
		budget = nil
	}
	c := p.purse.meter.Grant(now, budget, int(p.party.publishers.Load()))
	return wire.NewCredit(c.Events, c.Bytes, c.Wait)
}

// budgetFor returns a type's own budget, if the policy gives it one.
func (p *party) budgetFor(now time.Time, cred *identity.Credential, rules *policies.Rules) ratelimit.Budget {
	if rules.Rate == (policies.Limit{}) || cred.Has(identity.RoleAdmin) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.typeBudget[rules.RateType]
	if b == nil {
		if p.typeBudget == nil {
			p.typeBudget = map[string]*ratelimit.Bucket{}
		}
		b = new(ratelimit.Bucket)
		p.typeBudget[rules.RateType] = b
	}
	b.SetLimit(now, narrowest(identity.Allowance{}, rules.Rate))
	return ratelimit.Budget{b}
}

// checkBudget cuts the burst down to what can be paid for soon, and refuses it for
// now if that is nothing.
func (t *packetCheck) checkBudget() bool {
	mode, budget := t.rules.RateMode, t.peer.purse.budget
	if mode == policies.Off {
		return true
	}
	end := t.affordable()
	wait, slowest := budget.Wait(t.now, end-t.start, t.burst.bytes(t.start, end))
	switch {
	case mode == policies.Observe:
		if t.free = wait > 0 || end < t.end; t.free {
			t.peer.note(mode, t.overBudget(wait, slowest), t.burst.Type, t.end-t.start)
		}
		return true
	case !t.inCredit:
		t.ignore(wire.Defer(wire.Rate, wait, "the packet goes beyond this connection's credit; send only what the last ack allows"))
		return false
	case wait > maxHold || end == t.start:
		t.ignore(t.overBudget(wait, slowest))
		return false
	default:
		t.end = end
		return true
	}
}

// affordable returns the end of the new leaves that fit in one burst and in what
// the type's budget holds now. Neither credit nor a hold serves a type's budget,
// since they would slow the connection's other types too.
func (t *packetCheck) affordable() int {
	events, bytes := t.typeBudget.Available(t.now)
	last, end := min(t.end, t.start+min(events, t.peer.purse.budget.Burst())), t.start
	for ; end < last && bytes > 0; end++ {
		bytes -= len(t.burst.Leaves[end].Data)
	}
	return end
}

// overBudget names the slowest of the connection's budgets, or else the type's.
func (t *packetCheck) overBudget(wait time.Duration, slowest int) *wire.Refusal {
	var whose string
	switch {
	case wait == 0 && t.typeBudget != nil:
		wait, _ = t.typeBudget.Wait(t.now, 1, 1)
		whose = "this identity's budget for the type " + t.rules.RateType
	case slowest == 0:
		whose = "this identity's budget"
	case slowest <= len(t.peer.sponsors):
		whose = "the budget that this identity shares with others of its invite or issuer"
	default:
		whose = "the budget of this address's network"
	}
	return wire.Defer(wire.Rate, wait, "%s is used up; send more slowly, or ask the operator for more", whose)
}

// charge comes after the signature check, so that a forgery costs its victim nothing.
func (t *packetCheck) charge() {
	if t.rules.RateMode == policies.Off || t.free {
		return
	}
	events, bytes := t.end-t.start, t.burst.bytes(t.start, t.end)
	t.peer.out.Spent(Payer{t.burst.Publisher, t.peer.addr, t.burst.Type}, events, bytes)
	t.typeBudget.Charge(t.now, events, bytes)
	if hold := t.peer.purse.budget.Charge(t.now, events, bytes); hold > 0 && t.rules.RateMode == policies.Enforce {
		t.peer.out.Hold(hold)
		t.now = t.now.Add(hold)
	}
}

// A Payer names the budgets that some events draw on.
type Payer struct {
	Publisher *identity.Credential
	Addr      netip.Addr
	Type      string
}

// Charge takes from this gate's budgets what has been spent at another, whether or not the publisher is connected here.
func (g *Gate) Charge(now time.Time, by Payer, events, bytes int) {
	r, policy := g.roster, g.Policy()
	r.mu.Lock()
	party, full := r.party(now, policy, by.Publisher)
	if full != nil {
		r.mu.Unlock()
		return
	}
	budget := ratelimit.Budget{&party.bucket}
	if party.left = now; !party.admin {
		for _, a := range r.sponsorsOf(now, policy, by.Publisher) {
			budget = append(budget, &a.bucket)
		}
		if n, _ := r.network(now, policy, by.Addr); n != nil {
			budget = append(budget, &n.bucket)
		}
	}
	budget.Charge(now, events, bytes)
	r.mu.Unlock()
	party.budgetFor(now, by.Publisher, new(policy.For(by.Type))).Charge(now, events, bytes)
}

func (p *Peer) chargeChange(now time.Time, eventType string) *wire.Refusal {
	wait := spend(now, &p.party.changes)
	if wait == 0 {
		return nil
	}
	r := wire.Defer(wire.Rate, wait, "this identity changes subscriptions or advertisements too often; keep them for longer")
	return p.judge(p.gate.Policy().RateLimit.Mode, r, eventType, 0)
}
