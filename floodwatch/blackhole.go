package floodwatch

import (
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
	// Publisher is the id of an advertisement's publisher. Its own events are not held against it.
	Publisher string
	// Local leaves out other relays' digests, so that no neighbour can silence a publisher here.
	Local bool
	// Standing says that the filters were in force before the latest traffic came.
	Standing bool
	// Spared, if not nil, says of a type that a finding there is only to be reported.
	Spared func(eventType string) bool
}

// A Breadth is the outcome of [Union.CheckBlackHole].
type Breadth struct {
	// Refusal is the gravest finding, or nil. Type is where it was made, and Mode is that type's.
	Refusal *wire.Refusal
	Type    string
	Mode    policies.Mode
	// Fair are the types on which the filters have passed.
	Fair []string
}

// Schemas are the types' declared attributes.
type Schemas interface {
	// Declared returns a type's schema, from the policy or from its owner, or nil.
	Declared(eventType string) *event.Schema
}

// CheckBlackHole judges the filters for a type. Subtypes are judged too, or a feed could be read
// through its parent; and so are parents, or it could be read through all its subtypes.
func (u *Union[K]) CheckBlackHole(c Claim) (b Breadth) {
	if u.gaps == nil {
		u.gaps, u.shares = map[string]*gapMemo{}, map[shareKey]*shareMemo{}
	}
	defer u.trimMemos()
	subtypes := u.below(c.Type)
	subtypes = subtypes[:min(len(subtypes), maxSubtypeSearches)]
	for _, name := range c.judgedTypes(subtypes) {
		r, fair := u.measure(&c, name, subtypes)
		if fair {
			b.Fair = append(b.Fair, name)
		}
		switch {
		case r == nil:
		case !fair && c.Policy.For(name).BlackHole.Mode == policies.Enforce && (c.Spared == nil || !c.Spared(name)):
			return Breadth{Refusal: r, Type: name, Mode: policies.Enforce}
		case b.Refusal == nil:
			b.Refusal, b.Type, b.Mode = r, name, policies.Observe
		}
	}
	return b
}

// judgedTypes returns the claimed type, its known subtypes and its parents, but for the free ones.
func (c *Claim) judgedTypes(subtypes []string) []string {
	names := slices.Concat(subtypes, c.Policy.TypeNames(), c.Traffic.Types(c.Type), []string{c.Type})
	names = slices.DeleteFunc(names, func(name string) bool { return !event.Includes(c.Type, name) })
	slices.Sort(names)
	names = slices.Compact(names)
	if dot := strings.LastIndexByte(c.Type, '.'); dot > 0 && !c.Free(c.Type) {
		names = slices.AppendSeq(names, event.Lineage(c.Type[:dot]))
	}
	return slices.DeleteFunc(names, c.Free)
}

// Free reports whether all of a type may be taken in.
func (c *Claim) Free(name string) bool {
	rules := c.Policy.For(name)
	return rules.Open || rules.BlackHole.Mode == policies.Off || c.Kind == pla.KindAdvertisement && rules.BlackHole.MaxAdvertisedShare >= 1
}

// measure judges the filters as they bear on one type. With too little to go by, it neither
// refuses them nor finds them fair. It does both if they may only have met an incident.
func (u *Union[K]) measure(c *Claim, name string, subtypes []string) (_ *wire.Refusal, fair bool) {
	limit := c.Policy.For(name).BlackHole.MaxShare
	if c.Kind == pla.KindAdvertisement {
		limit = c.Policy.For(name).BlackHole.MaxAdvertisedShare
	}
	nearest := c.Type // of the types with filters, at or above name
	for _, subtype := range subtypes {
		if event.Includes(subtype, name) {
			nearest = subtype
		}
	}
	within := event.Includes(c.Type, name)
	if within && u.takesAll(nearest) {
		return c.refuse(u.count(name, nil), name, "every event of "+name), false
	}
	tooMuch := func(share float64, of string) *wire.Refusal {
		return c.refuse(u.count(name, u.below(name)), name, fmt.Sprintf("%.1f%% of the %s of %s, and the limit is %.4g%%", 100*share, of, name, 100*limit))
	}
	sample := c.Traffic.recent(name)
	if c.Local {
		sample = sample.ownPart()
	}
	ample := sample != nil && sample.seen >= matureEvents && sample.varied()
	if within && !ample {
		if declared := c.Traffic.declared(c.Schemas.Declared(name)); declared != nil {
			if share := u.judgedShare(name, declared, limit, c); share > limit {
				return tooMuch(share, "declared values"), false
			}
		}
	}
	if sample == nil || !ample && c.invented(name) {
		return nil, false
	}
	if c.Publisher != "" {
		own := sample.where(func(p *point) bool { return p.by.ID == c.Publisher })
		known := own
		if len(own) == 0 && !sample.varied() {
			known = sample.where(func(*point) bool { return true })
		}
		switch {
		case len(known) == 0:
		case sample.seen < CondemnEvents:
			return nil, false
		case within && u.vague(known):
			return c.refuse(u.count(name, nil), name, "values of "+name+" far beyond all that is sent"), false
		case !sample.varied(): // else one rival could crowd a publisher out, or keep it out
			return nil, len(own) > 0
		}
	}
	share := u.judgedShare(name, sample, limit, c)
	young := sample.seen < matureEvents
	// An operator who has chosen to cut in an incident does so once the sample is ample.
	lenient := young || c.Standing && (!ample || c.Policy.For(name).BlackHole.Standing != policies.Cut)
	switch {
	case !sample.settles(share, limit):
		return nil, false
	case share <= limit:
		return nil, true
	case lenient && u.isAlarm(sample):
		return tooMuch(share, "recent traffic"), true
	case young && u.watchesZero(sample):
		return nil, false
	default:
		return tooMuch(share, "recent traffic"), false
	}
}

// invented reports whether a type is a subtype of the claimed one that any publisher could have made up.
// A fair filter may well match all of one station's subtype, or all of a spammer's.
func (c *Claim) invented(name string) bool {
	return name != c.Type && name != event.Family(name) && event.Includes(c.Type, name) && !slices.Contains(c.Policy.TypeNames(), name)
}

func (c *Claim) refuse(filters int, eventType, what string) *wire.Refusal {
	noun, fix := "subscription", "use a narrower filter"
	if c.Kind == pla.KindAdvertisement {
		noun, fix = "advertisement", "advertise a narrower filter (--advertise of weir pub or weir proxy)"
	}
	subject := "the " + noun + " takes in"
	if filters > 1 {
		subject = fmt.Sprintf("together, this identity's %d %ss take in", filters, noun)
	}
	return wire.Refuse(wire.BlackHole, "%s %s; %s, or ask the operator for a wide grant (--wide of weir grant or weir issue), or for open = true in the policy's [[type]] for %s",
		subject, what, fix, eventType)
}
