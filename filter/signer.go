package filter

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// NamesSigner reports whether f depends on $publisher, $issuer or $custodian.
func (f *Filter) NamesSigner() bool { return hasTerm(f.conjunctions(), region.Axis.ReadsSigner) }

func hasTerm(f form, on func(region.Axis) bool) bool {
	return slices.ContainsFunc(f, func(c conjunction) bool {
		return slices.ContainsFunc(c, func(t term) bool { return on(t.dim.Value()) })
	})
}

// For returns f as it applies to the events of one signer, which goes by each of the given names.
// The result has the text of f, and ignores the signer that it is matched with.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) For(names ...*Signer) *Filter {
	if !f.NamesSigner() {
		return f
	}
	var out form
	for _, c := range f.conjunctions() {
		terms, holds := make([]term, 0, len(c)), true
		for _, t := range c {
			switch a := t.dim.Value(); {
			case a.Source != region.Event:
				holds = holds && slices.ContainsFunc(names, t.holdsOf)
			case a.View == region.Signer && names[0].field(a.Party).Kind() == event.KindNone:
				holds = false // nothing equals a missing custodian, or differs from it
			case a.View == region.Signer:
				terms = append(terms, newTerm(region.Axis{Attribute: a.Attribute}.Dimension(), stringsOf(names, a.Party, t.base)))
			default:
				terms = append(terms, t)
			}
		}
		if c, ok := conjoin(terms, new(bounded.Work)); ok && holds {
			out = append(out, c)
		}
	}
	assignSlots(out)
	return withForm(f.text, out)
}

// holdsOf reports whether t, which is on a part of the signer, is true of by.
func (t *term) holdsOf(by *Signer) bool {
	var p region.Point
	t.dim.Project(&p, by.field(t.dim.Value().Source))
	return t.set().Has(&p)
}

// stringsOf returns those for which [Signer.is] has one of the outcomes, under any of the names.
func stringsOf(names []*Signer, party region.Source, outcomes region.Kinds) region.Set {
	if outcomes == region.AnyBool {
		return region.Set{Base: region.AnyString}
	}
	var sets []region.Set
	for _, by := range names {
		var name, id region.Point
		name.SetValue(by.field(party))
		id.SetValue(by.field(party + 1))
		sets = append(sets, only(name), only(id))
	}
	return complementIf(outcomes == region.False, region.Unite(sets...), region.AnyString)
}
