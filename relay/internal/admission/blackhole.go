package admission

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// maxSubtypeSearches bounds the catch-all searches for one claim. Past it, a
// tiling that spans a type and its subtypes is left to the measured share.
const maxSubtypeSearches = 16

// checkBlackHole judges the union of an identity's claims on a type. Subtypes are
// judged alone as well, or a whole feed could be read through its parent. It
// returns the gravest finding, with the mode of the type where it was made.
func (g *Gate) checkBlackHole(set *claimSet, kind pla.Kind, claimed string) (policies.Mode, *wire.Refusal) {
	ruling := g.ruling.Load()
	var observed *wire.Refusal
	for _, name := range g.typesWithin(ruling, set, claimed) {
		rules := ruling.For(name)
		if rules.Open || rules.BlackHole.Mode == policies.Off {
			continue
		}
		r := g.measure(ruling, &rules, set, kind, name)
		if r != nil && rules.BlackHole.Mode == policies.Enforce {
			return policies.Enforce, r
		}
		if observed == nil {
			observed = r
		}
	}
	return policies.Observe, observed
}

// typesWithin returns claimed, then the types below it that anything is known of.
func (g *Gate) typesWithin(ruling *ruling, set *claimSet, claimed string) []string {
	outside := func(name string) bool { return name == claimed || !event.Includes(claimed, name) }
	own := slices.DeleteFunc(slices.Collect(maps.Keys(set.byType)), outside)
	slices.Sort(own)
	below := slices.Concat(own[:min(len(own), maxSubtypeSearches)], ruling.TypeNames(), g.traffic.Types(claimed))
	below = slices.DeleteFunc(below, outside)
	slices.Sort(below)
	return append([]string{claimed}, slices.Compact(below)...)
}

func (g *Gate) measure(ruling *ruling, rules *policies.Rules, set *claimSet, kind pla.Kind, name string) *wire.Refusal {
	limit := rules.BlackHole.MaxShare
	if kind == pla.KindAdvertisement {
		if limit = rules.BlackHole.MaxAdvertisedShare; limit >= 1 {
			return nil
		}
	}
	filters := set.filtersFor(name)
	if filter.CatchAll(filters...) {
		return blackHole(kind, len(filters), "every event of "+name)
	}
	share, known := g.traffic.Share(name, set.matcher())
	of := "recent traffic"
	if !known && rules.Schema != nil {
		share, of = ruling.domain(rules.Schema).Share(name, set.matcher()), "declared values"
	}
	if share <= limit {
		return nil
	}
	return blackHole(kind, len(filters), fmt.Sprintf("%.1f%% of the %s of %s, and the limit is %.4g%%", 100*share, of, name, 100*limit))
}

func blackHole(kind pla.Kind, filters int, what string) *wire.Refusal {
	subject := "the " + nounOf(kind) + " takes in"
	if filters > 1 {
		subject = fmt.Sprintf("together, this identity's %d %ss take in", filters, nounOf(kind))
	}
	fix := "use a narrower filter"
	if kind == pla.KindAdvertisement {
		fix = "advertise a narrower filter (pub --advertise)"
	}
	return wire.Refuse(wire.BlackHole, "%s %s; %s, or ask the operator for a wide grant (weir issue --wide)", subject, what, fix)
}

func (r *ruling) domain(s *event.Schema) *floodwatch.Domain {
	d, ok := r.domains.Load(s)
	if !ok {
		d, _ = r.domains.LoadOrStore(s, floodwatch.NewDomain(s))
	}
	return d.(*floodwatch.Domain)
}

// Review judges standing claims by the traffic and policy of now. After each
// identity it calls pause, and stops if that returns false.
func (g *Gate) Review(pause func() bool) {
	for _, p := range g.roster.allParties() {
		if g.reviewParty(p) && !pause() {
			return
		}
	}
}

// reviewParty reports whether there was anything to judge.
func (g *Gate) reviewParty(p *party) (worked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kind := range []pla.Kind{pla.KindSubscription, pla.KindAdvertisement} {
		set := p.claimsOf(kind)
		for name := range set.byType {
			worked = true
			g.reviewType(set, kind, name)
		}
	}
	return worked
}

func (g *Gate) reviewType(set *claimSet, kind pla.Kind, name string) {
	mode, r := g.checkBlackHole(set, kind, name)
	if r == nil {
		delete(set.reported, name)
		return
	}
	// In an incident a fair filter can match nearly everything, so cutting is a choice.
	cut := mode == policies.Enforce && g.Policy().For(name).BlackHole.Standing == policies.Cut
	for c := range set.byType[name] {
		if cut {
			c.peer.release(c)
			c.peer.out.Result(wire.Result{Subject: c.Subject, Seq: c.seq, Refusal: c.peer.judge(mode, r, name, 0)})
		} else if !set.reported[name] {
			set.reported[name] = true
			c.peer.note(policies.Observe, r, name, 0)
		}
	}
}
