package admission

import (
	"fmt"
	"sort"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// A standing is what a connection has looked up about its identity.
type standing struct {
	version uint64 // of the ladder
	penalty *ladder.Penalty
	groups  []string
}

func (p *Peer) exempt() bool { return p.allowed.Load() || p.Credential().Has(identity.RoleAdmin) }

// restraint returns the verdict that the peer is serving, if any, and its mode.
func (p *Peer) restraint(now time.Time) (*ladder.Penalty, policies.Mode) {
	s := &p.standing
	if version := p.gate.setup.Ladder.Version(); version != s.version {
		s.version, s.penalty = version, p.gate.setup.Ladder.Penalty(p.Credential().ID())
	}
	if !s.penalty.Active(now) || p.exempt() {
		return nil, policies.Off
	}
	return s.penalty, s.penalty.Mode(p.gate.Policy())
}

// checkFlood passes a verdict on a publisher whose own signatures show that it does not
// keep to its allowance. It comes before the budget, which sets most of a flood aside.
func (t *packetCheck) checkFlood() {
	party, mode := t.peer.party, t.rules.RateMode
	if mode == policies.Off || t.peer.exempt() {
		return
	}
	party.mu.Lock()
	defer party.mu.Unlock()
	if party.witness == nil {
		party.witness = new(evidence.Witness)
	}
	if proof, why := party.witness.Note(&t.burst.Packet, t.burst.Publisher); proof != nil {
		t.escalate(admin.Verdict{Rule: admin.RuleFlood, Why: why, Evidence: proof}, mode, 0)
	}
}

// checkLadder cuts the burst down to what a verdict in force lets through.
func (t *packetCheck) checkLadder() bool {
	r, mode := t.peer.restraint(t.now)
	// A verdict that is only observed must not shield a type from the floodwatch that guards it.
	if mode == policies.Off || mode == policies.Observe && t.rules.Floodwatch == policies.Enforce {
		return true
	}
	t.restrained, t.watched = true, t.start
	wait := r.Until.Sub(t.now)
	if r.Step == admin.Throttled {
		throttle := ratelimit.Budget{&r.Throttle}
		events, _ := throttle.Available(t.now)
		t.watched += min(events, t.end-t.start)
		throttle.Charge(t.now, t.watched-t.start, 0)
		wait, _ = throttle.Wait(t.now, 1, 0)
	}
	switch {
	case t.watched == t.end:
	case mode == policies.Observe:
		t.peer.note(mode, r.Refusal(wait), t.burst.Type, t.end-t.watched)
	case t.watched == t.start:
		t.ignore(r.Refusal(wait))
		return false
	default:
		t.end, t.cut = t.watched, r.Refusal(wait)
	}
	return true
}

// checkSweep shows floodwatch the admitted events, and stops the burst at the first
// that is part of a sweep.
func (t *packetCheck) checkSweep() {
	p, b, mode := t.peer, t.burst, t.rules.Floodwatch
	batch := floodwatch.Batch{
		Type: b.Type, Schema: t.rules.Schema, Events: b.Admitted[:sort.SearchInts(b.Positions, t.watched)],
		Publisher: b.Publisher.Signer().ID, Trusted: p.exempt(), Restrained: t.restrained,
	}
	if mode == policies.Off || len(batch.Events) == 0 {
		return
	}
	batch.Groups = p.groups()
	found := p.gate.detector.Judge(t.now, &batch)
	if found.Advice != "" {
		p.gate.setup.Reporter.Advise(b.Publisher, b.Type, found.Advice)
	}
	if found.Passed == len(batch.Events) {
		return
	}
	r := p.standing.penalty
	if found.Verdict != "" {
		r = t.escalate(admin.Verdict{Rule: admin.RuleSweep, Why: found.Verdict}, mode, b.Positions[found.Passed])
	}
	refusal := r.Refusal(r.Until.Sub(t.now))
	if mode == policies.Observe {
		p.note(mode, refusal, b.Type, len(batch.Events)-found.Passed)
		return
	}
	t.stopAt(found.Passed, refusal)
}

// escalate passes a verdict on the publisher for the leaf at position.
func (t *packetCheck) escalate(v admin.Verdict, mode policies.Mode, position int) *ladder.Penalty {
	gate, cred := t.peer.gate, t.burst.Publisher
	v.ID, v.Name, v.Type, v.Time, v.Observed = cred.ID(), cred.Name(), t.burst.Type, t.now.UTC(), mode == policies.Observe
	penalty, escalated := gate.setup.Ladder.Escalate(v)
	if escalated {
		gate.setup.Reporter.ReportVerdict(penalty.Verdict, t.burst.First+uint64(position))
	}
	return penalty
}

// groups names what the peer shares with other identities.
func (p *Peer) groups() []string {
	if p.standing.groups != nil {
		return p.standing.groups
	}
	groups := []string{}
	for i, s := range p.Credential().Sponsors() {
		issuer := fmt.Sprintf("the issuer %.40q (%.12s)", s.Name, s.ID)
		if invite := p.Credential().Claims().Invite; i == 0 && invite != "" {
			groups = append(groups, fmt.Sprintf("the invite %.40q from %s", invite, issuer))
		}
		groups = append(groups, issuer)
	}
	if !p.network.exempt {
		groups = append(groups, "the network "+p.gate.Policy().RateLimit.Network(p.addr).String())
	}
	p.standing.groups = groups
	return groups
}
