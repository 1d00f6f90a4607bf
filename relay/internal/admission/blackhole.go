package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// maxSubtypeSearches bounds the catch-all searches for one claim. Past it, a
// tiling that spans a type and its subtypes is left to the measured share.
const maxSubtypeSearches = 4

// rememberedDomains is how many schemas keep the events that stand in for their traffic.
const rememberedDomains = 128

// An inquiry judges the union of an identity's claims of one kind, as they bear on
// one claimed type. The party's lock must be held.
type inquiry struct {
	gate     *Gate
	policy   *policies.Policy
	set      *claimSet
	kind     pla.Kind
	claimed  string
	subtypes []string        // with claims of their own
	catchAll map[string]bool // by claimed or a subtype, since each search is costly
}

// checkBlackHole returns the gravest finding, with the mode of the type where it
// was made. Subtypes are judged too, or a feed could be read through its parent;
// and so are parents, or it could be read through all its subtypes.
func (g *Gate) checkBlackHole(set *claimSet, kind pla.Kind, claimed string) (policies.Mode, *wire.Refusal) {
	q := inquiry{gate: g, policy: g.Policy(), set: set, kind: kind, claimed: claimed, catchAll: map[string]bool{}}
	q.subtypes = q.below(slices.Collect(maps.Keys(set.byType)))
	q.subtypes = q.subtypes[:min(len(q.subtypes), maxSubtypeSearches)]
	names := append([]string{claimed}, q.below(slices.Concat(q.subtypes, q.policy.TypeNames(), g.traffic.Types(claimed)))...)
	if dot := strings.LastIndexByte(claimed, '.'); dot > 0 && !q.free(claimed) {
		names = slices.AppendSeq(names, event.Lineage(claimed[:dot]))
	}
	var observed *wire.Refusal
	for _, name := range slices.DeleteFunc(names, q.free) {
		rules, _, _ := g.rulesFor(q.policy, name)
		r := q.measure(name, &rules)
		if r != nil && rules.BlackHole.Mode == policies.Enforce {
			return policies.Enforce, r
		}
		observed = cmp.Or(observed, r)
	}
	return policies.Observe, observed
}

// below returns the distinct names that lie under the claimed type, in order.
func (q *inquiry) below(names []string) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return name == q.claimed || !event.Includes(q.claimed, name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// free reports whether all of a type may be taken in.
func (q *inquiry) free(name string) bool {
	rules := q.policy.For(name)
	return rules.Open || rules.BlackHole.Mode == policies.Off
}

func (q *inquiry) measure(name string, rules *policies.Rules) *wire.Refusal {
	limit := rules.BlackHole.MaxShare
	if q.kind == pla.KindAdvertisement {
		if limit = rules.BlackHole.MaxAdvertisedShare; limit >= 1 {
			return nil
		}
	}
	within := event.Includes(q.claimed, name)
	if within && q.takesAll(name) {
		return blackHole(q.kind, len(q.set.filtersFor(name)), "every event of "+name)
	}
	share, known := q.gate.traffic.Share(name, q.matcher())
	of := "recent traffic"
	if !known && within && rules.Schema != nil {
		share, of = q.gate.domain(rules.Schema).Share(name, q.matcher()), "declared values"
	}
	if share <= limit {
		return nil
	}
	return blackHole(q.kind, q.set.bearingOn(name), fmt.Sprintf("%.1f%% of the %s of %s, and the limit is %.4g%%", 100*share, of, name, 100*limit))
}

// takesAll searches the filters of the nearest type, at or above name, that has claims.
func (q *inquiry) takesAll(name string) bool {
	nearest := q.claimed
	for _, subtype := range q.subtypes {
		if event.Includes(subtype, name) {
			nearest = subtype
		}
	}
	all, known := q.catchAll[nearest]
	if !known {
		all = filter.CatchAll(q.set.filtersFor(nearest)...)
		q.catchAll[nearest] = all
	}
	return all
}

// matcher leaves out the events of subtypes that anyone may read in full.
func (q *inquiry) matcher() floodwatch.Matcher {
	selected, free := "", false
	return func(eventType string, e event.Event, by *filter.Signer) bool {
		if eventType != selected {
			selected, free = eventType, q.free(eventType)
			q.set.selectType(eventType)
		}
		return !free && q.set.match(e, by)
	}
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

func (g *Gate) domain(s *event.Schema) *floodwatch.Domain {
	d, ok := g.domains.Get(s)
	if !ok {
		d = floodwatch.NewDomain(s)
		g.domains.Add(s, d)
	}
	return d
}
