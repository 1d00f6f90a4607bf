package accounts

import (
	"math"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// maxHold is the longest that a packet waits for a budget which others drained after
// its credit was granted. It is below the shortest silence that ends a connection.
const maxHold = 2 * time.Second

// maxDebt is the longest that one costly event makes its publisher wait. It is well below the
// time after which a client gives up.
const maxDebt = 10 * time.Second

// Credit extends the connection's credit. Only budgets that are enforced limit it.
func (c *Conn) Credit(now time.Time, mode policies.Mode) wire.Credit {
	var budget ratelimit.Budget
	if mode == policies.Enforce {
		budget = c.budget
	}
	credit := c.meter.Grant(now, budget, int(c.publishers.Load()))
	return wire.NewCredit(credit.Events, credit.Bytes, credit.Wait)
}

// A Payment is what one packet of events owes.
type Payment struct {
	conn       *Conn
	typeBudget ratelimit.Budget
	rateType   string
	paced      bool // by credit and holds
	inCredit   bool
	atomic     bool // it is paid for whole, or not at all
}

// Receive counts a packet's leaves against the credit, whatever becomes of them. An atomic
// batch need only start within the credit, which may never grow to its size.
func (c *Conn) Receive(now time.Time, cred *identity.Credential, rules *policies.Rules, leaves []pla.Leaf, atomic bool) Payment {
	if !c.publishing {
		c.publishing = true
		c.publishers.Add(1)
	}
	indivisible := leaves[len(leaves)-1:]
	if atomic {
		indivisible = leaves
	}
	return Payment{
		conn: c, typeBudget: c.typeBudget(now, cred, rules), rateType: rules.RateType, paced: rules.RateMode == policies.Enforce,
		inCredit: c.meter.Spend(now, len(leaves), Size(leaves), len(indivisible), Size(indivisible)), atomic: atomic,
	}
}

// Size is the bytes that some leaves are charged for.
func Size(leaves []pla.Leaf) (n int) {
	for i := range leaves {
		n += len(leaves[i].Data)
	}
	return n
}

// Check returns how many of the leaves can be paid for soon, or a refusal if none can. A sender that
// is not paced must be able to pay for all of them at once. Check spends nothing.
func (p *Payment) Check(now time.Time, leaves []pla.Leaf) (affordable int, _ *wire.Refusal) {
	affordable = p.fit(now, leaves)
	if p.atomic {
		if r := p.checkWhole(now, leaves); r != nil {
			return 0, r
		}
		affordable = len(leaves)
	}
	wait, slowest := p.conn.budget.Wait(now, affordable, Size(leaves[:affordable]))
	switch {
	case p.paced && !p.inCredit:
		return 0, wire.Defer(wire.Rate, wait, "the packet goes beyond this connection's credit; send only what the last ack allows")
	case p.paced && wait <= maxHold && affordable > 0, wait == 0 && affordable == len(leaves):
		return affordable, nil
	case p.paced && wait > maxHold && p.conn.meter.Costly() && !p.atomic:
		return 0, p.Slowed(now)
	default:
		return 0, p.overBudget(now, wait, slowest)
	}
}

// checkWhole refuses an atomic batch that is above a burst, or that the type's budget cannot pay for now.
func (p *Payment) checkWhole(now time.Time, leaves []pla.Leaf) *wire.Refusal {
	if burst := p.burst(); len(leaves) > burst {
		return wire.Refuse(wire.TooLarge, "an atomic batch of %d events can never fit a budget whose burst is %d; "+
			"send smaller batches, or ask the operator for a larger burst", len(leaves), burst)
	}
	if wait, _ := p.typeBudget.Wait(now, len(leaves), Size(leaves)); wait > 0 {
		return usedUp(wait, p.typeBudgetName())
	}
	return nil
}

func (p *Payment) burst() int { return min(p.conn.budget.Burst(), p.typeBudget.Burst()) }

// fit counts the leaves that fit in one burst and in what the type's budget holds now. Neither credit
// nor a hold serves a type's budget, since they would slow the connection's other types too.
func (p *Payment) fit(now time.Time, leaves []pla.Leaf) (n int) {
	events, bytes := p.typeBudget.Available(now)
	for most := min(len(leaves), events, p.conn.budget.Burst()); n < most && bytes > 0; n++ {
		bytes -= len(leaves[n].Data)
	}
	return n
}

// Charge spends from every budget, and returns how long the events must be held back.
func (p *Payment) Charge(now time.Time, events, bytes int) (hold time.Duration) {
	p.typeBudget.Charge(now, events, bytes)
	hold = p.conn.budget.Charge(now, events, bytes)
	if !p.paced {
		return 0
	}
	return hold
}

// Spare returns how much extra cost, in events, the budgets can bear without stopping the next packet.
// An atomic batch cannot go on where it stopped, so it may run into debt, which the next then waits out.
func (p *Payment) Spare(now time.Time) int {
	if !p.paced {
		return math.MaxInt32
	}
	if p.atomic {
		return max(p.burst(), p.within(now, maxDebt))
	}
	return p.within(now, maxHold/2)
}

func (p *Payment) within(now time.Time, d time.Duration) int {
	return min(p.conn.budget.Within(now, d), p.typeBudget.Within(now, d))
}

// Settle charges the rest of what some events turned out to cost, of which paid has been
// charged, and returns how much that was.
func (p *Payment) Settle(now time.Time, events, cost, paid int) (charged int) {
	p.conn.meter.NoteCost(events, cost)
	if cost <= paid {
		return 0
	}
	most := p.within(now, maxDebt)
	if p.atomic && p.paced {
		most = p.Spare(now)
	}
	charged = min(cost-paid, most)
	p.Charge(now, charged, 0)
	return charged
}

// Overspent refuses the rest of a packet whose first events have cost more than [Payment.Spare].
func (p *Payment) Overspent(now time.Time) *wire.Refusal {
	if p.atomic {
		return wire.Refuse(wire.TooLarge, "an event with many tags, or with a costly schema check, counts as several, and so the atomic batch "+
			"can never fit a budget whose burst is %d; send smaller batches, or ask the operator for a larger burst", p.burst())
	}
	return p.Slowed(now)
}

// Slowed tells a sender whose events were costly when to go on.
func (p *Payment) Slowed(now time.Time) *wire.Refusal {
	own, _ := p.conn.budget.Wait(now, 1, 0)
	ofType, _ := p.typeBudget.Wait(now, 1, 0)
	return wire.Defer(wire.Rate, max(own, ofType), slowed)
}

const slowed = "an event with many tags, or with a costly schema check, counts as several; the rest follow as the budget allows, and the operator can raise that"

// IsSlowed reports whether r is from [Payment.Slowed]. Its sender has kept within its credit.
func IsSlowed(r *wire.Refusal) bool { return r != nil && r.Message == slowed }

// RefuseRest refuses the leaves that were not affordable, once the others have been charged.
func (p *Payment) RefuseRest(now time.Time) *wire.Refusal { return p.overBudget(now, 0, 0) }

// overBudget names the slowest of the connection's budgets, or else the type's.
func (p *Payment) overBudget(now time.Time, wait time.Duration, slowest int) *wire.Refusal {
	var whose string
	switch {
	case wait == 0 && p.typeBudget != nil:
		wait, _ = p.typeBudget.Wait(now, 1, 1)
		whose = p.typeBudgetName()
	case slowest == 0:
		whose = "this identity's budget"
	case slowest <= len(p.conn.sponsors):
		whose = "the budget that this identity shares with others of its invite or issuer"
	default:
		whose = "the budget of this address's network"
	}
	return usedUp(wait, whose)
}

func (p *Payment) typeBudgetName() string { return "this identity's budget for the type " + p.rateType }

func usedUp(wait time.Duration, whose string) *wire.Refusal {
	return wire.Defer(wire.Rate, wait, "%s is used up; send more slowly, or ask the operator for more", whose)
}
