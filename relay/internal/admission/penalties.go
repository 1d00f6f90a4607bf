package admission

import (
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

// A knownPenalty is what a connection last found on the ladder.
type knownPenalty struct {
	*ladder.Penalty // the one that binds the packet being checked, or nil
	all             ladder.Penalties
	version         uint64
}

func (p *Peer) exempt() bool { return p.allowed.Load() || p.Credential().Has(identity.RoleAdmin) }

// checkFlood passes a verdict on a publisher whose own signatures show that it does not
// keep to its allowance. It comes before the budget, which sets most of a flood aside.
// It has no objection of its own, since checkPenalty applies the verdict.
func (c *packetCheck) checkFlood() objection {
	if c.peer.exempt() {
		return objection{}
	}
	proof, why := c.peer.identity.noteSigned(c.burst)
	if proof == nil {
		return objection{}
	}
	setup, cred := &c.peer.gate.setup, c.burst.Publisher
	penalty, escalated := setup.Ladder.Escalate(admin.Verdict{
		ID: cred.ID(), Name: cred.Name(), Type: c.burst.Type, Time: c.now.UTC(),
		Rule: admin.RuleFlood, Why: why, Evidence: proof, Observed: c.rules.RateMode == policies.Observe,
	})
	if escalated {
		setup.Reporter.ReportVerdict(penalty.Verdict)
	}
	return objection{}
}

// penaltyMode looks up the verdict that the publisher is serving, and returns how it acts on this type.
func (c *packetCheck) penaltyMode() policies.Mode {
	p, steps := c.peer, c.peer.gate.setup.Ladder
	if version := steps.Version(); version != p.penalty.version {
		p.penalty = knownPenalty{all: steps.Penalties(p.Credential().ID()), version: version}
	}
	if len(p.penalty.all) == 0 || p.exempt() {
		return policies.Off
	}
	var mode policies.Mode
	p.penalty.Penalty, mode = p.penalty.all.On(c.now, p.gate.Policy(), c.burst.Type)
	return mode
}

// checkPenalty objects to what a verdict in force does not let through.
func (c *packetCheck) checkPenalty() objection {
	allowed, r := c.peer.penalty.Take(c.now, c.end-c.start, c.burst.Atomic)
	c.penalised = true
	return objection{r, c.start + allowed, c.end - c.start - allowed}
}
