package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// gates names the check that gives each reason.
var gates = map[wire.Reason]string{
	wire.BadSignature: "signature", wire.Replay: "sender", wire.Rate: "ratelimit",
	wire.Listed: "blacklist", wire.BlackHole: "blackhole",
}

// An Outcome is how one attack went. It counts events, or for the black hole filters.
type Outcome struct {
	Attacker string `json:"attacker"`
	Tried    string `json:"tried"`
	Relay    string `json:"relay"`
	Tries    int64  `json:"tries"`
	Through  int64  `json:"through"` // by the relay's answers
	Held     int64  `json:"held"`    // likewise
	Allowed  int64  `json:"allowed"` // the most that may get through
	// These are from the relay's record of refusals or its review queue, and are empty if it has none.
	Gate     string `json:"gate"`
	Reason   string `json:"reason"`
	Refusals int64  `json:"refusals"`
	Message  string `json:"message"`
	// Fault says how the attack was not stopped as it should be.
	Fault string `json:"fault,omitempty"`
}

// Attackers run the attacks in turn. One goroutine at a time may use them.
type Attackers struct {
	org        *Organisation
	identities map[string]*identity.Identity
	attacksRun int
}

// NewAttackers bans the listed host at lister, whose zone the relays under attack must ask.
func NewAttackers(ctx context.Context, org *Organisation, lister Node) (*Attackers, error) {
	_, err := call(ctx, org, lister, admin.Ban, admin.ListRequest{Target: listedDomain, Reason: "sends spam"})
	return &Attackers{org: org, identities: map[string]*identity.Identity{}}, err
}

// Attack runs the next attack. An error means that it could not be run, not that it got through.
func (as *Attackers) Attack(ctx context.Context, at Node) (Outcome, error) {
	kind, round := attacks[as.attacksRun%len(attacks)], as.attacksRun/len(attacks)
	as.attacksRun++
	id, err := as.identityFor(kind, round)
	if err != nil {
		return Outcome{}, err
	}
	before, err := as.refusalsOf(ctx, at, id)
	if err != nil {
		return Outcome{}, err
	}
	a := &attempt{at: at, id: id, random: rand.New(rand.NewPCG(uint64(as.attacksRun), 1))}
	if err := kind.run(a, ctx); err != nil {
		return Outcome{}, fmt.Errorf("the %s at %s: %w", kind.name, at.Name, err)
	}
	if kind.mark != 0 {
		found, held, err := as.caseOf(ctx, at, id)
		return judgeHold(kind, a, found, held), err
	}
	after, err := as.refusalsOf(ctx, at, id)
	return judge(kind, a, before, after), err
}

func (as *Attackers) identityFor(kind attack, round int) (_ *identity.Identity, err error) {
	if as.identities[kind.name] == nil || kind.newIdentity {
		kind.terms.Name = kind.name
		if round > 0 {
			kind.terms.Name = fmt.Sprint(kind.name, "-", round+1)
		}
		as.identities[kind.name], err = as.org.issueByInvite(kind.terms, kind.invite)
	}
	return as.identities[kind.name], err
}

// refusalsOf returns the refusals that a relay has enforced on one party.
func (as *Attackers) refusalsOf(ctx context.Context, at Node, id *identity.Identity) ([]admin.Refused, error) {
	all, err := call(ctx, as.org, at, admin.Refusals, admin.RefusalQuery{Last: 1000})
	return slices.DeleteFunc(all, func(r admin.Refused) bool { return r.ID != id.Credential.ID() || r.Observed }), err
}

// caseOf returns a party's case in a relay's review queue, and the events that are held in it.
func (as *Attackers) caseOf(ctx context.Context, at Node, id *identity.Identity) (admin.SpamCase, []admin.HeldEvent, error) {
	cases, err := call(ctx, as.org, at, admin.SpamList, admin.None{})
	i := slices.IndexFunc(cases, func(c admin.SpamCase) bool { return c.Publisher == id.Credential.ID() })
	if i < 0 {
		return admin.SpamCase{}, nil, err
	}
	held, err := call(ctx, as.org, at, admin.SpamShow, admin.SpamQuery{Target: id.Credential.ID().String()})
	return cases[i], held, err
}

// outcomeOf returns what the attacker itself could tell.
func outcomeOf(kind attack, a *attempt) Outcome {
	o := Outcome{
		Attacker: kind.name, Tried: fmt.Sprintf(kind.tried, a.tries), Relay: a.at.Name,
		Tries: a.tries, Through: a.through, Held: a.held, Allowed: a.allowed,
	}
	if o.Through > o.Allowed {
		o.Fault = fmt.Sprintf("the %s got %d of %d through, where at most %d may", o.Attacker, o.Through, o.Tries, o.Allowed)
	}
	return o
}

// judgeHold goes by the reason for which most of the events are held.
func judgeHold(kind attack, a *attempt, found admin.SpamCase, held []admin.HeldEvent) Outcome {
	o := outcomeOf(kind, a)
	counts := map[string]int{}
	for _, e := range held {
		counts[e.Suspect]++
		if counts[e.Suspect] > counts[o.Reason] {
			o.Gate, o.Reason, o.Message = "floodwatch", e.Suspect, found.Why
		}
	}
	switch {
	case o.Fault != "":
	case o.Through+o.Held != o.Tries:
		o.Fault = fmt.Sprintf("the %s had %d events refused, where suspicion may only hold them", o.Attacker, o.Tries-o.Through-o.Held)
	case int64(len(held)) != o.Held:
		o.Fault = fmt.Sprintf("the %s was told of %d held events, but the relay %s keeps %d for review", o.Attacker, o.Held, o.Relay, len(held))
	case o.Reason != kind.mark.Suspect():
		o.Fault = fmt.Sprintf("the %s was held as %s, not as %s", o.Attacker, o.Reason, kind.mark.Suspect())
	}
	return o
}

// judge goes by the reason that the relay gave most often during the attempt.
func judge(kind attack, a *attempt, before, after []admin.Refused) Outcome {
	o := outcomeOf(kind, a)
	earlier := map[string]int64{}
	for _, r := range before {
		earlier[r.Reason] = r.Count
	}
	for _, r := range after {
		if count := r.Count - earlier[r.Reason]; count > o.Refusals {
			o.Gate, o.Reason, o.Refusals, o.Message = gates[wire.Reason(r.Reason)], r.Reason, count, r.Message
		}
	}
	switch {
	case o.Fault != "":
	case o.Refusals == 0:
		o.Fault = fmt.Sprintf("the relay %s has no record of refusing the %s", o.Relay, o.Attacker)
	case o.Reason != string(kind.reason):
		o.Fault = fmt.Sprintf("the %s was refused as %s, not as %s", o.Attacker, o.Reason, kind.reason)
	}
	return o
}
