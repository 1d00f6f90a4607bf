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
	wire.Sweep: "floodwatch", wire.Listed: "blacklist", wire.BlackHole: "blackhole",
}

// An Outcome is how one attack went. It counts events, or for the black hole filters.
type Outcome struct {
	Attacker string `json:"attacker"`
	Tried    string `json:"tried"`
	Relay    string `json:"relay"`
	Tries    int64  `json:"tries"`
	Through  int64  `json:"through"` // by the relay's answers
	Allowed  int64  `json:"allowed"` // the most that may get through
	// These are from the relay's record of refusals, and are empty if it has none.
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
	after, err := as.refusalsOf(ctx, at, id)
	return judge(kind, a, before, after), err
}

func (as *Attackers) identityFor(kind attack, round int) (_ *identity.Identity, err error) {
	if as.identities[kind.name] == nil || kind.newIdentity {
		kind.terms.Name = kind.name
		if round > 0 {
			kind.terms.Name = fmt.Sprint(kind.name, "-", round+1)
		}
		as.identities[kind.name], err = as.org.Issue(kind.terms)
	}
	return as.identities[kind.name], err
}

// refusalsOf returns the refusals that a relay has enforced on one party.
func (as *Attackers) refusalsOf(ctx context.Context, at Node, id *identity.Identity) ([]admin.Refused, error) {
	all, err := call(ctx, as.org, at, admin.Refusals, admin.RefusalQuery{Last: 1000})
	return slices.DeleteFunc(all, func(r admin.Refused) bool { return r.ID != id.Credential.ID() || r.Observed }), err
}

// judge goes by the reason that the relay gave most often during the attempt.
func judge(kind attack, a *attempt, before, after []admin.Refused) Outcome {
	o := Outcome{
		Attacker: kind.name, Tried: fmt.Sprintf(kind.tried, a.tries), Relay: a.at.Name,
		Tries: a.tries, Through: a.through, Allowed: a.allowed,
	}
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
	case o.Through > o.Allowed:
		o.Fault = fmt.Sprintf("the %s got %d of %d through, where at most %d may", o.Attacker, o.Through, o.Tries, o.Allowed)
	case o.Refusals == 0:
		o.Fault = fmt.Sprintf("the relay %s has no record of refusing the %s", o.Relay, o.Attacker)
	case o.Reason != string(kind.reason):
		o.Fault = fmt.Sprintf("the %s was refused as %s, not as %s", o.Attacker, o.Reason, kind.reason)
	}
	return o
}
