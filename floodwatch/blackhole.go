package floodwatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// maxSubtypeSearches bounds the catch-all searches for one claim. Past it, a
// tiling that spans a type and its subtypes is left to the measured share.
const maxSubtypeSearches = 4

// A Claim names the subscriptions to one type, or its advertisements, and what they are judged by.
type Claim struct {
	Kind    pla.Kind
	Type    string
	Policy  *policies.Policy
	Traffic *Traffic
	Schemas Schemas
}

// Schemas are the types' declared attributes.
type Schemas interface {
	// Declared returns a type's schema, from the policy or from its owner, or nil.
	Declared(eventType string) *event.Schema
}

// CheckBlackHole returns the gravest finding, with the mode of the type where it
// was made. Subtypes are judged too, or a feed could be read through its parent;
// and so are parents, or it could be read through all its subtypes.
func (u *Union[K]) CheckBlackHole(c Claim) (policies.Mode, *wire.Refusal) {
	if u.gaps == nil {
		u.gaps, u.shares = map[string]*gapMemo{}, map[string]*shareMemo{}
	}
	defer u.trimMemos()
	subtypes := u.below(c.Type)
	subtypes = subtypes[:min(len(subtypes), maxSubtypeSearches)]
	var observed *wire.Refusal
	for _, name := range c.judgedTypes(subtypes) {
		rules := c.Policy.For(name).BlackHole
		r := u.measure(&c, name, subtypes, rules)
		if r != nil && rules.Mode == policies.Enforce {
			return policies.Enforce, r
		}
		observed = cmp.Or(observed, r)
	}
	return policies.Observe, observed
}

// judgedTypes returns the claimed type, its known subtypes and its parents, but for the free ones.
func (c *Claim) judgedTypes(subtypes []string) []string {
	names := slices.Concat(subtypes, c.Policy.TypeNames(), c.Traffic.Types(c.Type), []string{c.Type})
	names = slices.DeleteFunc(names, func(name string) bool { return !event.Includes(c.Type, name) })
	slices.Sort(names)
	names = slices.Compact(names)
	if dot := strings.LastIndexByte(c.Type, '.'); dot > 0 && !c.free(c.Type) {
		names = slices.AppendSeq(names, event.Lineage(c.Type[:dot]))
	}
	return slices.DeleteFunc(names, c.free)
}

// free reports whether all of a type may be taken in.
func (c *Claim) free(name string) bool {
	rules := c.Policy.For(name)
	return rules.Open || rules.BlackHole.Mode == policies.Off
}

// measure judges the filters as they bear on one type.
func (u *Union[K]) measure(c *Claim, name string, subtypes []string, rules policies.BlackHole) *wire.Refusal {
	limit := rules.MaxShare
	if c.Kind == pla.KindAdvertisement {
		limit = rules.MaxAdvertisedShare
		if limit >= 1 {
			return nil
		}
	}
	nearest := c.Type // of the types with filters, at or above name
	for _, subtype := range subtypes {
		if event.Includes(subtype, name) {
			nearest = subtype
		}
	}
	within := event.Includes(c.Type, name)
	if within && u.takesAll(nearest) {
		return c.refuse(u.count(name, nil), "every event of "+name)
	}
	sample, of := c.Traffic.recent(name), "recent traffic"
	if sample == nil && within {
		sample, of = c.Traffic.declared(c.Schemas.Declared(name)), "declared values"
	}
	if sample == nil {
		return nil
	}
	share := u.share(name, sample, limit, c.free)
	if share <= limit {
		return nil
	}
	return c.refuse(u.count(name, u.below(name)), fmt.Sprintf("%.1f%% of the %s of %s, and the limit is %.4g%%", 100*share, of, name, 100*limit))
}

func (c *Claim) refuse(filters int, what string) *wire.Refusal {
	noun, fix := "subscription", "use a narrower filter"
	if c.Kind == pla.KindAdvertisement {
		noun, fix = "advertisement", "advertise a narrower filter (pub --advertise)"
	}
	subject := "the " + noun + " takes in"
	if filters > 1 {
		subject = fmt.Sprintf("together, this identity's %d %ss take in", filters, noun)
	}
	return wire.Refuse(wire.BlackHole, "%s %s; %s, or ask the operator for a wide grant (weir issue --wide)", subject, what, fix)
}
