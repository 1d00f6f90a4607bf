package schema

import (
	"cmp"
	"slices"

	"github.com/weir-relay/weir/event"
)

// overlapping reports a oneOf of which two branches may take a value that just one of the old
// branches took. A wider branch can so shut events out.
func (c *comparison) overlapping(branches, old []node, around *shape) *violation {
	for i, branch := range old {
		was, takers := intersect(&c.work, c.shapeOf(branch), around), 0
		for place, now := range branches {
			if c.work < 0 {
				return nil
			}
			if forms := c.shared(c.shapeOf(now), was); forms != 0 && !c.withinOther(now, forms, old, i, place) {
				takers++
			}
		}
		if takers > 1 {
			return &violation{what: "has oneOf branches that may come to overlap, which would shut out events that fit two (anyOf would take those)"}
		}
	}
	return nil
}

// withinOther reports whether an old branch other than old[except] took all that n takes of some
// forms. What n shares with old[except] then fitted two branches before. It tries n's own place first.
func (c *comparison) withinOther(n node, forms formSet, old []node, except, place int) bool {
	part := new(*c.shapeOf(n))
	part.Not |= ^forms
	for step := range old {
		if i := (place + step) % len(old); i != except && c.work.Spend(1) && c.exact.covers(old[i], n, part) == nil {
			return true
		}
	}
	return false
}

// shared returns the forms of which a value may be in both shapes. Old values are taken to have no new attribute.
func (c *comparison) shared(now, was *shape) formSet {
	forms := ^(now.Not | was.Not)
	if forms == 0 || c.work < 0 || !c.work.Spend(1+len(now.Required)+len(was.Required)+len(now.Prefix)+len(was.Prefix)) {
		return forms
	}
	for _, listable := range []formSet{numbers, texts} {
		list := now.list(listable)
		if len(list) == 0 {
			list = was.list(listable)
		}
		none := len(list) > 0 && c.work.Spend(len(list))
		for _, v := range list {
			none = none && cmp.Or(now.valueFault(v), was.valueFault(v)) != ""
		}
		if none {
			forms &^= listable
		}
	}
	if allBelow(now, was) || allBelow(was, now) {
		forms &^= numbers
	}
	if length := intersectLengths(now.Length, was.Length); !length.holds(length.Least) {
		forms &^= texts
	}
	size := intersectLengths(now.Size, was.Size)
	elementsDiffer := func(i int) bool { return i < size.Least && c.shared(now.element(i), was.element(i)) == 0 }
	if forms&arrays != 0 && (!size.holds(size.Least) || slices.ContainsFunc(union(keysOfBoth(now.Prefix, was.Prefix), []int{0}), elementsDiffer)) {
		forms &^= arrays
	}
	membersDiffer := func(key string) bool { return c.isNew(key, was) || c.shared(now.member(key), was.member(key)) == 0 }
	if forms&objects != 0 && slices.ContainsFunc(union(now.Required, was.Required), membersDiffer) {
		forms &^= objects
	}
	return forms
}

// allBelow reports whether the bounds put every number of x below those of y.
func allBelow(x, y *shape) bool {
	order, bounded := event.Compare(x.Max, y.Min)
	return bounded && (order < 0 || order == 0 && (x.BelowMax || y.AboveMin))
}
