package admission

import (
	"fmt"
	"net/netip"
	"sort"

	"github.com/weir-relay/weir/floodwatch"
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
	if proof != nil {
		c.escalate(admin.Verdict{Rule: admin.RuleFlood, Why: why, Evidence: proof}, c.rules.RateMode, 0)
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
	// A verdict that is only observed must not shield a type from the floodwatch that guards it.
	if mode == policies.Observe && c.rules.Floodwatch == policies.Enforce {
		return policies.Off
	}
	return mode
}

// checkPenalty objects to what a verdict in force does not let through.
func (c *packetCheck) checkPenalty() objection {
	allowed, r := c.peer.penalty.Take(c.now, c.end-c.start)
	c.penalised, c.watched = true, c.start+allowed
	return objection{r, c.watched, c.end - c.watched}
}

// checkSweep shows floodwatch the admitted events, and objects from the first that is part of a sweep.
func (c *packetCheck) checkSweep() objection {
	p, b := c.peer, c.burst
	events := b.Admitted[:sort.SearchInts(b.Positions, c.watched)]
	if len(events) == 0 {
		return objection{}
	}
	if p.groups == nil {
		p.groups = groupsOf(p.Credential(), p.account.Network())
	}
	found := p.gate.detector.Judge(c.now, &floodwatch.Batch{
		Type: b.Type, Schema: c.rules.Schema, Events: events,
		Publisher: c.signer.ID, Groups: p.groups, Trusted: p.exempt(), Restrained: c.penalised,
	})
	if found.Advice != "" {
		p.gate.setup.Reporter.Advise(b.Publisher, b.Type, found.Advice)
	}
	if found.Passed == len(events) {
		return objection{}
	}
	penalty, first := p.penalty.Penalty, b.Positions[found.Passed]
	if found.Verdict != "" {
		penalty = c.escalate(admin.Verdict{Rule: admin.RuleSweep, Why: found.Verdict}, c.rules.Floodwatch, first)
	}
	return objection{penalty.Refusal(penalty.Until.Sub(c.now)), first, len(events) - found.Passed}
}

// escalate passes a verdict on the publisher for the leaf at position.
func (c *packetCheck) escalate(v admin.Verdict, mode policies.Mode, position int) *ladder.Penalty {
	gate, cred := c.peer.gate, c.burst.Publisher
	v.ID, v.Name, v.Type, v.Time, v.Observed = cred.ID(), cred.Name(), c.burst.Type, c.now.UTC(), mode == policies.Observe
	penalty, escalated := gate.setup.Ladder.Escalate(v)
	if escalated {
		gate.setup.Reporter.ReportVerdict(penalty.Verdict, c.burst.First+uint64(position))
	}
	return penalty
}

// groupsOf names what a publisher shares with other identities. An exempt network is not valid.
func groupsOf(cred *identity.Credential, network netip.Prefix) []string {
	groups := []string{}
	for i, s := range cred.Sponsors() {
		issuer := fmt.Sprintf("the issuer %.40q (%.12s)", s.Name, s.ID)
		if invite := cred.Claims().Invite; i == 0 && invite != "" {
			groups = append(groups, fmt.Sprintf("the invite %.40q from %s", invite, issuer))
		}
		groups = append(groups, issuer)
	}
	if network.IsValid() {
		groups = append(groups, "the network "+network.String())
	}
	return groups
}
