package filter

import (
	"slices"

	"github.com/weir-relay/weir/event"
)

// A box is a conjunction taken as a region of events. The views of an attribute
// are not independent, and a box carries what each says about the others as far
// as it can: whatever it misses only makes it larger.
type box conjunction

// newBox reports false if it finds that no event satisfies c.
func newBox(c conjunction, work *budget) (box, bool) {
	b := box(c)
	for _, t := range b.derived() {
		a := t.dim.Value()
		values := axis{attribute: a.attribute}
		s := b.stated(values)
		if !work.spend(len(b) + len(s.cuts)) {
			break
		}
		if t.base&kindMissing == 0 {
			s = intersect(s, t.strings())
		}
		if s.isFinite() {
			var kept []set
			for p := range s.members {
				if at := t.dim.projectPoint(p, work); t.set().has(&at) {
					kept = append(kept, only(p))
				}
			}
			s = unite(kept...)
		}
		if s.isEmpty() {
			return nil, false
		}
		b = b.with(values.dimension(), s)
	}
	return b, true
}

// strings returns a set that holds every value of which the derived term t is true.
func (t *term) strings() set {
	if a := t.dim.Value(); a.view == viewPattern && t.base == kindTrue {
		s, _ := a.pattern.bounds()
		return s
	}
	return set{base: anyString}
}

// derived returns the terms on views other than the value.
func (b box) derived() []term {
	i := len(b)
	for i > 0 && b[i-1].dim.Value().view != viewValue {
		i--
	}
	return b[i:]
}

// with returns a copy of b in which dim is confined to s.
func (b box) with(dim dimension, s set) box {
	i, found := conjunction(b).find(dim.Value())
	return slices.Concat(b[:i], box{newTerm(dim, s)}, b[i+int(oneIf(found)):])
}

// stated returns what b's own term allows along a.
func (b box) stated(a axis) set {
	if i, ok := conjunction(b).find(a); ok {
		return b[i].set()
	}
	return set{base: a.possible()}
}

// extent returns a set that holds the point in dim of every event in b.
func (b box) extent(dim dimension, work *budget) set {
	a := dim.Value()
	s := b.stated(a)
	if a.view == viewValue {
		return s
	}
	values := b.stated(axis{attribute: a.attribute})
	work.spend(16 + len(b) + len(s.cuts) + len(values.cuts))
	if values.isFinite() {
		var images []set
		for p := range values.members {
			images = append(images, only(dim.projectPoint(p, work)))
		}
		return intersect(s, unite(images...))
	}
	allowed := a.possible()
	if a.view != viewInstant && values.within(set{base: anyString}) {
		allowed &^= kindMissing
	}
	if a.view == viewPattern {
		allowed &^= b.ruledOut(a, values, work)
	}
	return intersect(s, set{base: allowed})
}

// ruledOut returns the outcomes that a's pattern cannot have in b.
func (b box) ruledOut(a axis, values set, work *budget) kinds {
	var out kinds
	if bounds, _ := a.pattern.bounds(); !bounds.meets(values) {
		out |= kindTrue
	}
	// The strings that start a certain way are a range, not a pattern.
	if len(values.cuts) == 2 && values.base == 0 && isPrefix(values.cuts[0].text, &values.cuts[1]) &&
		pattern(values.cuts[0].text+anyRun).implies(a.pattern) {
		out |= kindFalse
	}
	for _, t := range b.derived() {
		other := t.dim.Value()
		if other.view != viewPattern || other.attribute != a.attribute ||
			!work.spend(4+(len(a.pattern)+len(other.pattern))/16) {
			continue
		}
		if t.base == kindTrue && other.pattern.implies(a.pattern) {
			out |= kindFalse
		} else if t.base == kindFalse && a.pattern.implies(other.pattern) {
			out |= kindTrue
		}
	}
	return out
}

// isPrefix reports whether a range from lo up to the last cut of a set is the
// strings that start with lo.
func isPrefix(lo string, hi *point) bool {
	last := len(lo) - 1
	return last >= 0 && !hi.at && !hi.above && len(hi.text) == len(lo) &&
		hi.text[:last] == lo[:last] && hi.text[last] == lo[last]+1
}

// projectPoint returns the place in the derived dimension d of the value p.
func (d dimension) projectPoint(p point, work *budget) point {
	at := point{kind: kindMissing}
	if work.spend(8 + (len(p.text)+len(d.Value().pattern))/16); p.kind&anyString != 0 {
		d.project(&at, event.String(p.text))
	}
	return at
}

func only(p point) set { return compared(equal, p) }
