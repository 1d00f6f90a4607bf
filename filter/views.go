package filter

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// tighten carries what each view of an attribute says about its value into the term on
// the value, as far as it can: whatever it misses only leaves the region larger. It
// reports false if it finds that no event satisfies c.
func (c conjunction) tighten(work *bounded.Work) (conjunction, bool) {
	c, some := c.tightenLevels(work)
	if !some {
		return nil, false
	}
	for _, t := range c.derived() {
		a := t.dim.Value()
		values := region.Axis{Attribute: a.Attribute}
		s := c.stated(values)
		if !work.Spend(len(c) + len(s.Cuts)) {
			break
		}
		if t.base&region.Missing == 0 {
			s = region.Intersect(s, t.values())
		}
		if s.IsFinite() && followsFromValue(a.View) {
			var kept []region.Set
			for p := range s.Members {
				if at := projectPoint(t.dim, p, work); t.set().Has(&at) {
					kept = append(kept, only(p))
				}
			}
			s = region.Unite(kept...)
		}
		if s.IsEmpty() {
			return nil, false
		}
		c = c.with(values.Dimension(), s)
	}
	return c, true
}

// followsFromValue reports whether an attribute's value decides its point in v.
func followsFromValue(v region.View) bool { return v != region.Signer && v != region.Has }

// values returns a set that holds every value of which the derived term t is true. An array has none.
func (t *term) values() region.Set {
	switch a := t.dim.Value(); {
	case a.View == region.Has:
		return region.Set{Base: region.Missing}
	case a.View == region.Like && t.base == region.True:
		s, _ := a.Pattern.Bounds()
		return s
	default:
		return region.Set{Base: region.AnyString}
	}
}

// derived returns the terms on views other than the value.
func (c conjunction) derived() []term {
	i := len(c)
	for i > 0 && c[i-1].dim.Value().View != region.Value {
		i--
	}
	return c[i:]
}

// with returns a copy of c in which dim is confined to s.
func (c conjunction) with(dim region.Dimension, s region.Set) conjunction {
	i, found := c.find(dim.Value())
	return slices.Concat(c[:i], conjunction{newTerm(dim, s)}, c[i+oneIf(found):])
}

// stated returns what c's own term allows along a.
func (c conjunction) stated(a region.Axis) region.Set {
	if i, ok := c.find(a); ok {
		return c[i].set()
	}
	return region.Set{Base: a.Possible()}
}

// extent returns a set that holds the point in dim of every event in c.
func (c conjunction) extent(dim region.Dimension, work *bounded.Work) region.Set {
	a := dim.Value()
	values := c.valuesOf(a.Attribute, work)
	if a.View == region.Value {
		return values
	}
	s := c.stated(a)
	work.Spend(16 + len(c) + len(s.Cuts) + len(values.Cuts))
	if values.IsFinite() && followsFromValue(a.View) {
		var images []region.Set
		for p := range values.Members {
			images = append(images, only(projectPoint(dim, p, work)))
		}
		return region.Intersect(s, region.Unite(images...))
	}
	return region.Intersect(s, region.Set{Base: a.Possible() &^ c.ruledOut(a, values, work)})
}

// ruledOut returns the kinds that a point on the derived axis a cannot have in c.
func (c conjunction) ruledOut(a region.Axis, values region.Set, work *bounded.Work) (out region.Kinds) {
	strings := region.Set{Base: region.AnyString}
	switch {
	case a.View == region.Has && !values.Overlaps(region.Set{Base: region.Missing}), a.View == region.Signer && !values.Overlaps(strings):
		return region.AnyBool
	case (a.View == region.Hashed || a.View == region.Like) && values.Within(strings):
		out = region.Missing
	}
	if a.View == region.Like {
		if bounds, _ := a.Pattern.Bounds(); !bounds.Overlaps(values) {
			out |= region.True
		}
		// The strings that start a certain way are a range, not a pattern.
		if len(values.Cuts) == 2 && values.Base == 0 && region.IsPrefix(values.Cuts[0].Text, &values.Cuts[1]) {
			out |= ruledOutBy(region.Axis{View: region.Like, Pattern: region.PrefixPattern(values.Cuts[0].Text)}, region.True, a)
		}
	} else if a.View != region.Has {
		return out
	}
	for _, t := range c.derived() {
		other := t.dim.Value()
		if other.View == a.View && other.Attribute == a.Attribute && work.Spend(4+(len(a.Pattern)+len(other.Pattern))/16) {
			out |= ruledOutBy(other, t.base, a)
		}
	}
	return out
}

// ruledOutBy returns the outcomes that the test a cannot have, given those of another
// test in the same view of the same attribute.
func ruledOutBy(other region.Axis, outcomes region.Kinds, a region.Axis) (out region.Kinds) {
	implies := func(a, b region.Axis) bool {
		if a.View == region.Has {
			return a.Element.Implies(b.Element)
		}
		return a.Pattern.Implies(b.Pattern)
	}
	if outcomes&region.Missing == 0 {
		out = region.Missing
	}
	switch {
	case outcomes == region.True && implies(other, a):
		out |= region.False
	case outcomes == region.True && other.Pattern.Excludes(a.Pattern), outcomes == region.False && implies(a, other):
		out |= region.True
	}
	return out
}

// projectPoint returns the place in the derived dimension d of the value p.
func projectPoint(d region.Dimension, p region.Point, work *bounded.Work) region.Point {
	at := region.Point{Kind: region.Missing}
	work.Spend(8 + (len(p.Text)+len(d.Value().Pattern))/16)
	if p.Kind&region.AnyString != 0 {
		d.Project(&at, event.String(p.Text))
	}
	return at
}

func only(p region.Point) region.Set { return region.Compared(region.Equal, p) }
