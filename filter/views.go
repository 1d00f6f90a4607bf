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
	for _, t := range c.derived() {
		a := t.dim.Value()
		values := region.Axis{Attribute: a.Attribute}
		s := c.stated(values)
		if !work.Spend(len(c) + len(s.Cuts)) {
			break
		}
		if t.base&region.Missing == 0 {
			s = region.Intersect(s, t.strings())
		}
		if s.IsFinite() {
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

// strings returns a set that holds every value of which the derived term t is true.
func (t *term) strings() region.Set {
	if a := t.dim.Value(); a.View == region.Like && t.base == region.True {
		s, _ := a.Pattern.Bounds()
		return s
	}
	return region.Set{Base: region.AnyString}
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
	s := c.stated(a)
	if a.View == region.Value {
		return s
	}
	values := c.stated(region.Axis{Attribute: a.Attribute})
	work.Spend(16 + len(c) + len(s.Cuts) + len(values.Cuts))
	if values.IsFinite() {
		var images []region.Set
		for p := range values.Members {
			images = append(images, only(projectPoint(dim, p, work)))
		}
		return region.Intersect(s, region.Unite(images...))
	}
	allowed := a.Possible()
	if a.View != region.Instant && values.Within(region.Set{Base: region.AnyString}) {
		allowed &^= region.Missing
	}
	if a.View == region.Like {
		allowed &^= c.ruledOut(a, values, work)
	}
	return region.Intersect(s, region.Set{Base: allowed})
}

// ruledOut returns the outcomes that a's pattern cannot have in c.
func (c conjunction) ruledOut(a region.Axis, values region.Set, work *bounded.Work) region.Kinds {
	var out region.Kinds
	if bounds, _ := a.Pattern.Bounds(); !bounds.Overlaps(values) {
		out |= region.True
	}
	// The strings that start a certain way are a range, not a pattern.
	if len(values.Cuts) == 2 && values.Base == 0 && region.IsPrefix(values.Cuts[0].Text, &values.Cuts[1]) &&
		region.PrefixPattern(values.Cuts[0].Text).Implies(a.Pattern) {
		out |= region.False
	}
	for _, t := range c.derived() {
		other := t.dim.Value()
		if other.View != region.Like || other.Attribute != a.Attribute ||
			!work.Spend(4+(len(a.Pattern)+len(other.Pattern))/16) {
			continue
		}
		if t.base == region.True && other.Pattern.Implies(a.Pattern) {
			out |= region.False
		} else if t.base == region.False && a.Pattern.Implies(other.Pattern) {
			out |= region.True
		}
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
